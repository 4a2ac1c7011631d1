"""The encoded form in which a document travels to the writer and is kept in the journal."""

from msgspec import Struct

from schemas.errors import Code, Problem
from schemas.extjson import show
from schemas.ordering import order_key
from schemas.values import MAX_ID_BYTES


class Record(Struct, array_like=True, gc=False):
    """A validated document, encoded so that it does not depend on any one replica's state."""

    #: The `_id`'s order key.
    key: bytes
    #: An encoded document, or a row without its revision and checksum.
    body: bytes
    #: The texts of a row's `symbol` fields. In `body`, each such field holds a position in this
    #: list, counted from 1.
    symbols: list[str] = []
    #: The encoded `_id` of a row whose schema has no key field.
    id: bytes = b""


def id_key(id: object) -> bytes:
    """Return the key of a new document's `_id`."""
    key = order_key(id)
    if len(key) > MAX_ID_BYTES + 2:  # A string's key adds a tag and a terminator.
        detail = f"The _id {show(id, 40)} is too long: an id is at most {MAX_ID_BYTES} bytes."
        raise Problem(Code.INVALID_DOCUMENT, detail, path="_id")
    return key
