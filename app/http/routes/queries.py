"""Routes that search."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from app.access import Role
from app.http.guard import denial
from app.http.request import Request
from app.http.response import (
    Response,
    StreamedResponse,
    documents_response,
    in_parts,
    json_response,
)
from app.http.routing import COLLECTION, Media, route
from app.service.pipelines import split_sink
from schemas import extjson
from schemas.api.requests import Aggregate, Count, Distinct, Find, Query
from schemas.api.responses import (
    Counted,
    Documents,
    Explanation,
    Page,
    Values,
)
from schemas.errors import answer_too_large
from schemas.values import Document, new_id
from storage.engine.store import Snapshot
from storage.query.terms import NO_TERMS, Terms
from storage.read import views
from storage.read.find import Search, count, find
from storage.read.pipeline import aggregation, encoded
from storage.spill import spooled

T = TypeVar("T")

_NDJSON = b"application/x-ndjson"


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
    extent = query.cursor, query.skip, query.limit, request.service.settings.answer_bytes
    page = await request.read(
        lambda snapshot: find(snapshot.named(request.collection), _search(query), *extent),
        query.timeout_ms,
    )
    return json_response(page.selection.explain() | {"returned": len(page.documents)})


@route("POST", COLLECTION + "/count", Role.READ, body=Count, answers={200: Counted}, direct=True)
async def count_documents(request: Request) -> Response:
    """Count documents

    The count is exact, and is of one snapshot.
    """
    body = await request.model(Count)
    name, search = request.collection, Search(body.filter, terms=_terms(body))

    def run(snapshot: Snapshot) -> int:
        if snapshot.catalog.named(name).is_view:
            return views.count(snapshot, name, search, request.service.room())
        return count(snapshot.named(name), search)

    return Response(b'{"count":%d}' % await request.read(run, body.timeout_ms))


@route(
    "POST",
    COLLECTION + "/aggregate",
    Role.READ,
    body=Aggregate,
    answers={200: Documents},
    alternative=Media(_NDJSON.decode()),
)
async def run_pipeline(request: Request) -> Response:
    """Run an aggregation pipeline

    All of it, joins included, sees one snapshot. With `Accept: application/x-ndjson`, the answer is a
    document on each line, and may be of any size.
    """
    body, service, name = await request.model(Aggregate), request.service, request.collection
    pipeline, sink = split_sink(name, body.pipeline)
    if sink and request.grant.role < sink.role:
        raise denial(request.grant.role, sink.role)

    async def run(take: Callable[[Iterator[Document]], T]) -> T:
        def read(snapshot: Snapshot) -> T:
            snapshot.catalog.named(name)
            with aggregation(
                snapshot, name, pipeline, service.room(), None, _terms(body)
            ) as documents:
                return take(documents)

        return await request.read(read, body.timeout_ms)

    is_streamed = _NDJSON in request.headers.get(b"accept", b"")
    if sink:
        await sink.write(service, await run(lambda it: sink.take(service, it, new_id)))
        return Response(media_type=_NDJSON) if is_streamed else documents_response([])
    if is_streamed:
        spool = await run(lambda it: spooled(service.room(), encoded(it, extjson.dumps)))
        return StreamedResponse(parts=in_parts(it + b"\n" for it in spool), media_type=_NDJSON)
    max_bytes = service.settings.answer_bytes
    return documents_response(await run(lambda it: _whole(encoded(it, extjson.dumps), max_bytes)))


def _whole(documents: Iterable[bytes], max_bytes: int) -> list[bytes]:
    answer, size = [], 0
    for document in documents:
        answer.append(document)
        if (size := size + len(document) + 1) > max_bytes:
            raise answer_too_large(max_bytes)
    return answer


@route("POST", COLLECTION + "/distinct", Role.READ, body=Distinct, answers={200: Values})
async def distinct_values(request: Request) -> Response:
    """List a field's distinct values

    An array gives its elements.
    """
    body = await request.model(Distinct)
    name, search = request.collection, Search(body.filter, terms=_terms(body))
    max_bytes = request.service.settings.answer_bytes

    def run(snapshot: Snapshot) -> list[Any]:
        snapshot.catalog.named(name)
        return views.distinct(snapshot, name, body.field, search, request.service.room(), max_bytes)

    return json_response({"values": await request.read(run, body.timeout_ms)})


async def _find(request: Request, query: Find) -> Response:
    name, search = request.collection, _search(query)
    extent = query.cursor, query.skip, query.limit, request.service.settings.answer_bytes

    def run(snapshot: Snapshot) -> tuple[list[bytes], str | None]:
        if snapshot.catalog.is_view(name):
            return views.find(snapshot, name, search, request.service.room(), *extent)
        return find(snapshot.named(name), search, *extent)[:2]

    documents, following = await request.read(run, query.timeout_ms)
    return documents_response(documents, next=following)


def _search(query: Find) -> Search:
    return Search(query.filter, query.sort, query.projection, query.hint, _terms(query))


def _terms(query: Query) -> Terms:
    return Terms(query.collation, query.let) if query.collation or query.let else NO_TERMS
