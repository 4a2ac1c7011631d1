"""This module reads and writes the ids in paths. One id can mean a string, integer or ObjectId."""

import re
from functools import lru_cache
from typing import Any
from urllib.parse import quote

from bson import ObjectId

from app.http.request import Request
from native.kernels import NearMiss, NetworkError, network_id_key, read_network
from schemas.api.requests import IdOptions
from schemas.errors import Code, Problem
from schemas.extjson import show
from schemas.ordering import NETWORK_TEXT, order_key
from schemas.placement import slot_of
from schemas.values import INT64, CidrText, new_id
from storage.engine.catalog import Codec
from storage.engine.records import Records

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")
#: A word or a network needs no escapes in a path.
_AS_IT_IS = re.compile(r"[0-9A-Za-z_-]+|[0-9a-f:][0-9a-f.:]*/[0-9]+")
_OBJECT_ID = re.compile(r"[0-9a-fA-F]{24}")
_NOT_ONLY_TEXT = re.compile(f"{_INTEGER.pattern}|{_OBJECT_ID.pattern}")


def meanings(codec: Codec, request: Request) -> dict[bytes, Any]:
    """Return the ids that a request's path may mean, keyed by their stored keys, string first."""
    text = request.tail
    id_type = request.query(IdOptions).id_type
    if codec.keyed_by_network and id_type in (None, "string"):
        try:
            return {NETWORK_TEXT + read_network(text).key: text}
        except NearMiss as error:
            raise Problem(Code.INVALID_NETWORK, str(error)) from None
        except NetworkError:
            pass
    ids: dict[str, Any] = {"string": text}
    if _INTEGER.fullmatch(text) and int(text) in INT64:
        ids["int"] = int(text)
    if _OBJECT_ID.fullmatch(text):
        ids["objectid"] = ObjectId(text)
    if id_type is not None:
        if id_type not in ids:
            raise Problem(Code.BAD_PARAMETER, f"{show(text)} does not spell an {id_type} id.")
        ids = {id_type: ids[id_type]}
    return {order_key(id): id for id in map(codec.cast_id, ids.values())}


def plain_key(codec: Codec, request: Request) -> bytes | None:
    """Return the key that a request's path names, if it is plain that the path can mean no other."""
    if request.query_string:
        return None
    if codec.keyed_by_network:
        return network_id_key(request.parameters[-1])
    return (
        None if codec.keyed or _NOT_ONLY_TEXT.fullmatch(text := request.tail) else order_key(text)
    )


def resolve(records: Records | None, ids: dict[bytes, Any]) -> bytes:
    """Return the key of whichever of `ids` exists, or the first key if none exists."""
    if records is None or len(ids) == 1:
        return next(iter(ids))
    records.expect(ids)
    existing = [key for key in ids if records.has(key)]
    if len(existing) > 1:
        found = " and ".join(show(ids[key]) for key in existing)
        detail = f"The ids {found} both exist; choose with ?id_type=string, int or objectid."
        raise Problem(Code.AMBIGUOUS_ID, detail)
    return existing[0] if existing else next(iter(ids))


def for_retries(idempotency_key: bytes) -> str:
    """Return a new id in a slot that the key picks, so that a retry reaches the same group."""
    slot = slot_of(order_key(idempotency_key))
    return next(id for id in iter(new_id, None) if slot_of(order_key(id)) == slot)


def location_header(collection: str, id: Any) -> bytes:
    """Return the header line that gives a document's path, or nothing if no path spells its id."""
    if type(id) is CidrText or (type(id) is str and _AS_IT_IS.fullmatch(id)):
        spelling: str = id
    elif isinstance(id, str | int | ObjectId) and not isinstance(id, bool):
        spelling = quote(str(int(id) if isinstance(id, int) else id), safe="")
        if not spelling.strip("."):  # Clients would take "." or ".." for a relative path.
            spelling = spelling.replace(".", "%2E")
    else:
        return b""
    return b"location: %b%b\r\n" % (_documents_path(collection), spelling.encode())


@lru_cache(maxsize=1024)
def _documents_path(collection: str) -> bytes:
    return f"/v1/collections/{quote(collection, safe='')}/documents/".encode()
