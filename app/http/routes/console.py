"""These routes serve the web console. It holds no data, so it needs no key."""

import asyncio

from app.access import Role
from app.http.assets import asset_response, page_response
from app.http.console import page
from app.http.request import Request
from app.http.response import Response
from app.http.routing import route
from schemas.errors import Code, Problem
from schemas.extjson import show


@route("GET", "/console", Role.ANYONE, listed=False)
async def console_page(request: Request) -> Response:
    return page_response(*page.page())


@route("GET", "/console/{asset:path}", Role.ANYONE, listed=False)
async def console_asset(request: Request) -> Response:
    if not request.tail:
        return await console_page(request)
    if request.tail == "outlines.json":
        return Response(await asyncio.to_thread(page.outlines))
    if not (file := page.files().get(request.tail)):
        raise Problem(Code.ROUTE_NOT_FOUND, f"The console has no file {show(request.tail)}.")
    return asset_response(file, request.headers.get(b"if-none-match"))
