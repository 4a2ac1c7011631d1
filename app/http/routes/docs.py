"""These routes serve the API's docs. Their first use is slow, so they do their work in a thread."""

import asyncio

from app.access import Role
from app.http.openapi import document, page
from app.http.request import Request
from app.http.response import Response
from app.http.routing import route
from schemas.errors import Code, Problem
from schemas.extjson import show


@route("GET", "/", Role.ANYONE, listed=False)
async def home(request: Request) -> Response:
    return Response(status=307).with_header(b"location", "/docs")


@route("GET", "/docs", Role.ANYONE, listed=False)
async def docs_page(request: Request) -> Response:
    html, policy = await asyncio.to_thread(page.page)
    response = Response(html, media_type=b"text/html; charset=utf-8")
    return response.with_header(b"content-security-policy", policy)


@route("GET", "/docs/{asset}", Role.ANYONE, listed=False)
async def docs_asset(request: Request) -> Response:
    if request.tail not in page.ASSETS:
        raise Problem(Code.ROUTE_NOT_FOUND, f"The docs have no asset {show(request.tail)}.")
    content, media_type = await asyncio.to_thread(page.asset, request.tail)
    return Response(content, media_type=media_type).with_header(b"cache-control", "max-age=3600")


@route("GET", "/openapi.json", Role.ANYONE, listed=False)
async def openapi_document(request: Request) -> Response:
    with request.service.store.snapshot() as snapshot:
        catalog = snapshot.catalog if request.role >= Role.READ else None
    text = await asyncio.to_thread(document.render, catalog)
    return Response(text).with_header(b"cache-control", "no-store")
