"""Routes that look IP addresses up."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import orjson

from app.access import Role
from app.http.request import Request
from app.http.response import Response, documents_response
from app.http.routes.documents import stored_response
from app.http.routing import COLLECTION, Honours, route
from native.kernels import Network
from schemas.api.requests import LayeredBatch, LayeredLookup, LookupBatch, LookupOptions
from schemas.api.responses import Layered, LayeredResults, LookedUp, StoredDocument
from schemas.errors import Code, Problem, answer_too_large
from schemas.networks import parse_address
from storage import budget
from storage.engine.store import Snapshot
from storage.read.lookup import layers_of, network_field, shape_of

T = TypeVar("T")
#: A search takes an address, and the same as the client wrote it. It returns JSON.
_Search = Callable[[Network, str], bytes]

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

    def look_up(snapshot: Snapshot) -> list[bytes]:
        records, options = snapshot.named(request.collection), request.query(LookupOptions)
        index = network_field(records.collection, options.field).index_number
        kernel, shape = records.kernel, shape_of(body.projection or options.projection)

        def search(address: Network, _: str) -> bytes:
            stored = kernel.look_up(index, address)
            return b"null" if stored is None else kernel.shaped(stored, shape)

        def unreadable(_: str, problem: Problem) -> bytes:
            if body.on_error == "abort":
                raise problem
            return b"null"

        return _each(request, body.ips, search, unreadable)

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
    search = snapshot.prepared.get(request.query_string)
    if search is None:
        options = request.query(LayeredLookup)
        search = _brief(_layered, snapshot, options)
        if options.projection:
            search = partial(_brief, search)
        snapshot.prepared[request.query_string] = search
    ip = request.tail
    return Response(search(parse_address(ip), ip))


@route(
    "POST", "/v1/lookup", Role.READ, body=LayeredBatch, answers={200: LayeredResults}, direct=True
)
async def look_up_many_in_layers(request: Request) -> Response:
    """Look many addresses up in several collections

    An address that cannot be read has an `error` in its place.
    """
    body = await request.model(LayeredBatch)

    def look_up(snapshot: Snapshot) -> list[bytes]:
        def unreadable(ip: str, problem: Problem) -> bytes:
            return orjson.dumps({"ip": ip, "error": problem.detail})

        return _each(request, body.ips, _layered(snapshot, body), unreadable)

    return Response(b'{"results":[%b]}' % b",".join(await request.read(look_up, body.timeout_ms)))


def _layered(snapshot: Snapshot, options: LayeredLookup) -> _Search:
    layers = layers_of(list(map(snapshot.named, options.collections)), options.field)
    shape = shape_of(options.projection)
    # An address that could be read has no character that JSON would escape.
    form = b'{"ip":"%b","document":%b}' if options.merge else b'{"ip":"%b","matches":%b}'
    search = layers.merged if options.merge else layers.matches
    return lambda address, ip: form % (ip.encode(), search(address, shape))


def _each(
    request: Request, ips: list[str], search: _Search, unreadable: Callable[[str, Problem], bytes]
) -> list[bytes]:
    max_bytes, check = request.service.settings.answer_bytes, budget.current().check
    found, size = [], 0
    for index, ip in enumerate(ips):
        check()
        try:
            address = parse_address(ip)
        except Problem as problem:
            found.append(unreadable(ip, problem.at(index=index)))
        else:
            found.append(search(address, ip))
        if (size := size + len(found[-1])) > max_bytes:
            raise answer_too_large(max_bytes)
    return found


def _brief(work: Callable[..., T], *arguments: Any) -> T:
    with budget.Budget(_PROJECTION_SECONDS):
        return work(*arguments)
