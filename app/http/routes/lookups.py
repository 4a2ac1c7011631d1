"""Routes that look IP addresses up."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import orjson

from app.access import Role
from app.http.request import Request
from app.http.response import Response, documents_response
from app.http.routes.documents import stored_response
from app.http.routing import COLLECTION, Honours, route
from native.kernels import Layers
from schemas.api.requests import LayeredBatch, LayeredLookup, LookupBatch, LookupOptions
from schemas.api.responses import Layered, LayeredResults, LookedUp, StoredDocument
from schemas.errors import Code, Problem, answer_too_large
from schemas.networks import parse_address
from storage import budget
from storage.engine.store import Snapshot
from storage.read.lookup import layers_of, network_field, shape_of

T = TypeVar("T")

#: A point read cannot pause, so its projection must be done in this time.
_PROJECTION_SECONDS = 0.25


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

    The collection needs a key or an index on its networks. An address in no network is a 404.
    """
    records, index, shape = snapshot.named(request.collection), None, None
    if request.query_string or not records.collection.codec.keyed_by_network:
        options = request.query(LookupOptions)
        index = network_field(records.collection, options.field).index_number
        shape = _brief(shape_of, options.projection)
    if records.selection_class:
        records = records.around(index, [request.tail])
    stored = records.kernel.look_up(index, parse_address(request.tail))
    if stored is None:
        raise Problem(Code.DOCUMENT_NOT_FOUND, f"No network holds {request.tail}.")
    response = stored_response(request, snapshot, records, stored)
    if shape and response.body:
        response.body = _brief(records.kernel.shaped, stored, shape)
    return response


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
        records, options = snapshot.named(request.collection), request.query(LookupOptions)
        index = network_field(records.collection, options.field).index_number
        shape = shape_of(body.projection or options.projection)
        kernel = records.around(index, body.ips).kernel

        found, size = [], 0
        for place, ip in enumerate(body.ips):
            budget.check()
            try:
                address = parse_address(ip)
            except Problem as problem:
                if body.on_error == "abort":
                    raise problem.at(index=place) from None
                stored = None
            else:
                stored = kernel.look_up(index, address)
            found.append(b"null" if stored is None else kernel.shaped(stored, shape))
            if (size := size + len(found[-1])) > max_bytes:
                raise answer_too_large(max_bytes)
        return found

    return documents_response(await request.read(look_up, body.timeout_ms))


@route(
    "GET",
    "/v1/lookup/{ip:path}",
    Role.READ,
    query=LayeredLookup,
    answers={200: Layered},
    direct=True,
)
def look_up_in_layers(request: Request, snapshot: Snapshot) -> Response:
    """Look an address up in several collections

    All are read from one snapshot. With `merge`, each field comes from the first collection whose
    match has it.
    """
    prepared = snapshot.prepared.get(request.query_string)
    if prepared is None:
        options = request.query(LayeredLookup)
        # A snapshot that reaches other groups serves only this request.
        prepared = (
            _layers(snapshot, options, [request.tail]),
            options.merge,
            _brief(shape_of, options.projection),
        )
        snapshot.prepared[request.query_string] = prepared
    (layers, merges, shape), ip = prepared, request.tail
    answer = _brief(layers.answer, ip, merges, shape) if shape else layers.answer(ip, merges, None)
    if answer is None:
        raise _unreadable(ip)
    return Response(answer)


@route(
    "POST", "/v1/lookup", Role.READ, body=LayeredBatch, answers={200: LayeredResults}, direct=True
)
async def look_up_many_in_layers(request: Request) -> Response:
    """Look many addresses up in several collections

    An address that cannot be read has an `error` in its place.
    """
    body = await request.model(LayeredBatch)
    max_bytes = request.service.settings.answer_bytes

    def look_up(snapshot: Snapshot) -> list[bytes]:
        layers, shape = _layers(snapshot, body, body.ips), shape_of(body.projection)
        answers = layers.answers(body.ips, body.merge, shape, max_bytes, budget.check)
        if answers is None:
            raise answer_too_large(max_bytes)
        if all(answers):
            return cast(list[bytes], answers)
        return [
            answer or orjson.dumps({"ip": ip, "error": _unreadable(ip).detail})
            for answer, ip in zip(answers, budget.paced(body.ips), strict=True)
        ]

    return Response(b'{"results":[%b]}' % b",".join(await request.read(look_up, body.timeout_ms)))


def _layers(snapshot: Snapshot, options: LayeredLookup, ips: list[str]) -> Layers:
    return layers_of(list(map(snapshot.named, options.collections)), options.field, ips)


def _unreadable(ip: str) -> Problem:
    try:
        parse_address(ip)
    except Problem as problem:
        return problem
    raise AssertionError("The kernel refused an address that can be read.")


def _brief(work: Callable[..., T], *arguments: Any) -> T:
    with budget.Budget(_PROJECTION_SECONDS):
        return work(*arguments)
