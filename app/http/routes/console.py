"""These routes serve the web console. It holds no data, so it needs no key."""

import asyncio

from app.access import Role
from app.http.assets import asset_response, page_response
from app.http.console import page
from app.http.request import Request
from app.http.response import Response
from app.http.routing import route


@route("GET", "/console", Role.ANYONE, listed=False)
async def console_page(request: Request) -> Response:
    return page_response(*page.page())


@route("GET", "/console/{asset:path}", Role.ANYONE, listed=False)
async def console_asset(request: Request) -> Response:
    if not request.tail:
        return await console_page(request)
    if request.tail == "outlines.json":
        return Response(await asyncio.to_thread(page.outlines))
    return asset_response(request, page.files(), "The console has no file")
