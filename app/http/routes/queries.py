"""Routes that search."""

from app.access import Role
from app.http.request import Request
from app.http.response import Response, documents_response, json_response
from app.http.routes.documents import stored_response
from app.http.routing import COLLECTION, Honours, route
from schemas.api.requests import Aggregate, Count, Distinct, Find, LookupBatch, LookupOptions
from schemas.api.responses import (
    Counted,
    Documents,
    Explanation,
    LookedUp,
    Page,
    StoredDocument,
    Values,
)
from schemas.errors import Code, Problem, answer_too_large
from schemas.networks import parse_address
from storage import budget
from storage.engine.store import Snapshot
from storage.read.distinct import distinct
from storage.read.find import Found, Search, find
from storage.read.lookup import lookup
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


@route(
    "GET",
    COLLECTION + "/lookup/{ip:path}",
    Role.READ,
    query=LookupOptions,
    answers={200: StoredDocument},
    honours=Honours.PRECONDITION,
    direct=True,
)
def look_up_address(request: Request, snapshot: Snapshot) -> Response:
    """Find the longest network that holds an address

    The collection must be keyed by a `cidr` field. An address in no network is a 404.
    """
    records = snapshot.named(request.collection)
    field = request.query(LookupOptions).field if request.query_string else None
    stored = lookup(records, field)(parse_address(request.tail))
    if stored is None:
        raise Problem(Code.DOCUMENT_NOT_FOUND, f"No network holds {request.tail}.")
    return stored_response(request, snapshot, records, stored)


@route(
    "POST",
    COLLECTION + "/lookup",
    Role.READ,
    query=LookupOptions,
    body=LookupBatch,
    answers={200: LookedUp},
    direct=True,
)
async def look_up_addresses(request: Request) -> Response:
    """Look up many addresses

    The answer has a record or null for each, in order.
    """
    body = await request.model(LookupBatch)
    max_bytes = request.service.settings.answer_bytes

    def look_up(snapshot: Snapshot) -> list[bytes]:
        records = snapshot.named(request.collection)
        search = lookup(records, request.query(LookupOptions).field)
        found, size = [], 0
        for index, ip in enumerate(body.ips):
            budget.check()
            try:
                stored = search(parse_address(ip))
            except Problem as problem:
                raise problem.at(index=index) from None
            found.append(b"null" if stored is None else records.json(stored))
            if (size := size + len(found[-1])) > max_bytes:
                raise answer_too_large(max_bytes)
        return found

    return documents_response(await request.read(look_up, body.timeout_ms))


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
