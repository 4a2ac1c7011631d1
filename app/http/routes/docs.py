"""These routes serve the API's docs. Their first use is slow, so they do their work in a thread."""

import asyncio

from app.access import Role
from app.http.assets import asset_response, page_response
from app.http.openapi import document, page
from app.http.request import Request
from app.http.response import Response
from app.http.routing import route


@route("GET", "/", Role.ANYONE, listed=False)
async def home(request: Request) -> Response:
    return Response(status=307).with_header(b"location", "/docs")


@route("GET", "/docs", Role.ANYONE, listed=False)
async def docs_page(request: Request) -> Response:
    return page_response(*await asyncio.to_thread(page.page))


@route("GET", "/docs/{asset}", Role.ANYONE, listed=False)
async def docs_asset(request: Request) -> Response:
    return asset_response(request, page.files(), "The docs have no asset")


@route("GET", "/openapi.json", Role.ANYONE, listed=False)
async def openapi_document(request: Request) -> Response:
    with request.service.store.snapshot() as snapshot:
        catalog = snapshot.catalog if request.grant.role >= Role.READ else None
    text = await asyncio.to_thread(document.render, catalog)
    return Response(text).with_header(b"cache-control", "no-store")
