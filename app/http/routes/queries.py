"""Routes that search."""

from app.access import Role
from app.http.request import Request
from app.http.response import Response, documents_response, json_response
from app.http.routing import COLLECTION, route
from schemas.api.requests import Aggregate, Count, Distinct, Find
from schemas.api.responses import (
    Counted,
    Documents,
    Explanation,
    Page,
    Values,
)
from storage.engine.store import Snapshot
from storage.read.distinct import distinct
from storage.read.find import Found, Search, find
from storage.read.pipeline import aggregate
from storage.read.selection import Selection


@route("GET", COLLECTION + "/documents", Role.READ, query=Find, answers={200: Page}, direct=True)
async def list_documents(request: Request) -> Response:
    """List documents

    The same as `/find`, with its members as query parameters.
    """
    return await _find(request, request.query(Find))


@route("POST", COLLECTION + "/find", Role.READ, body=Find, answers={200: Page}, direct=True)
async def find_documents(request: Request) -> Response:
    """Find documents

    For the next page, send the same request with `cursor` set to the answer's `next`.
    """
    return await _find(request, await request.model(Find))


@route("POST", COLLECTION + "/explain", Role.READ, body=Find, answers={200: Explanation})
async def explain_find(request: Request) -> Response:
    """Explain a query

    It is run as `/find` would run it, so the counts are true.
    """
    query = await request.model(Find)
    page = await _page(request, query)
    return json_response(page.selection.explain() | {"returned": len(page.documents)})


@route("POST", COLLECTION + "/count", Role.READ, body=Count, answers={200: Counted}, direct=True)
async def count_documents(request: Request) -> Response:
    """Count documents

    The count is exact, and is of one snapshot.
    """
    body = await request.model(Count)
    count = await request.read(
        lambda snapshot: Selection(
            snapshot.named(request.collection), body.filter, fields=frozenset()
        ).count(),
        body.timeout_ms,
    )
    return json_response({"count": count})


@route("POST", COLLECTION + "/aggregate", Role.READ, body=Aggregate, answers={200: Documents})
async def run_pipeline(request: Request) -> Response:
    """Run an aggregation pipeline

    All of it, joins included, sees one snapshot.
    """
    body, settings = await request.model(Aggregate), request.service.settings
    limits = settings.stage_bytes, settings.answer_bytes

    def run(snapshot: Snapshot) -> list[bytes]:
        name = snapshot.catalog.named(request.collection).name
        return aggregate(snapshot, name, body.pipeline, *limits)

    return documents_response(await request.read(run, body.timeout_ms))


@route("POST", COLLECTION + "/distinct", Role.READ, body=Distinct, answers={200: Values})
async def distinct_values(request: Request) -> Response:
    """List a field's distinct values

    An array gives its elements.
    """
    body = await request.model(Distinct)
    max_bytes = request.service.settings.answer_bytes
    values = await request.read(
        lambda snapshot: distinct(
            snapshot.named(request.collection), body.field, body.filter, max_bytes
        ),
        body.timeout_ms,
    )
    return json_response({"values": values})


async def _find(request: Request, query: Find) -> Response:
    page = await _page(request, query)
    return documents_response(page.documents, next=page.next)


async def _page(request: Request, query: Find) -> Found:
    max_bytes = request.service.settings.answer_bytes
    search = Search(query.filter, query.sort, query.projection, query.hint)
    extent = query.cursor, query.skip, query.limit, max_bytes
    return await request.read(
        lambda snapshot: find(snapshot.named(request.collection), search, *extent),
        query.timeout_ms,
    )
