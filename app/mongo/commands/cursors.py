"""These commands continue and close the cursors that queries open."""

from bson import Int64

from app.access import Role
from app.mongo.call import Call
from app.mongo.cursors import OPEN_CURSORS, Cursor
from app.mongo.errors import Refused
from app.mongo.table import Use, command
from schemas.error_numbers import Mongo
from schemas.extjson import show
from schemas.values import Document
from storage.query.types import type_name


@command("getMore", Role.READ, "collection:text batchSize:number", Use.TRANSACTION | Use.LOCAL)
async def get_more(call: Call) -> Document:
    if not _is_long(id := call.argument):
        raise Refused(Mongo.TypeMismatch, f"{show(id)} is not a cursor's id.")
    collection, size = call.required("collection", str), call.count("batchSize") or None
    if not collection or "\0" in collection:
        raise Refused(Mongo.InvalidNamespace, "getMore takes a collection's name.")
    cursor = OPEN_CURSORS.get(id)
    if cursor is None:
        raise Refused(Mongo.CursorNotFound, f"The cursor {id} has ended, or has expired.", 404)
    if not _owns(call, cursor, collection):
        raise Refused(
            Mongo.Unauthorized, f"The cursor {id} is another user's or collection's.", 403
        )
    if cursor.transaction and cursor.transaction.txn_id.is_snapshot and not call.transaction:
        call.transaction = cursor.transaction
    if cursor.transaction is not call.transaction:
        raise Refused(Mongo.IllegalOperation, "A cursor must stay in, or out of, its transaction.")
    if cursor.busy:
        raise Refused(Mongo.CursorInUse, f"The cursor {id} is in use.", 409)
    cursor.busy = True
    try:
        return await cursor.advance(call, size)
    except Exception:
        OPEN_CURSORS.drop(id)
        raise
    finally:
        cursor.busy = False


@command("killCursors", Role.READ, "cursors:array", Use.TRANSACTION | Use.LOCAL)
async def kill_cursors(call: Call) -> Document:
    if not call.required("killCursors", str, Mongo.TypeMismatch).strip("\0"):
        raise Refused(Mongo.InvalidNamespace, "killCursors takes a collection's name.")
    killed, missing = list[Int64](), list[Int64]()
    for id in call.required("cursors", list):
        if not _is_long(id):
            raise Refused(Mongo.TypeMismatch, f"{show(id)} is not a cursor's id.")
        cursor = OPEN_CURSORS.get(id)
        if cursor and _owns(call, cursor, call.argument):
            cursor.close()
            killed.append(Int64(id))
        else:
            missing.append(Int64(id))
    if missing:
        for reply in await call.ask_other_workers():
            killed += reply.get("cursorsKilled", [])
        missing = sorted({*missing} - {*killed})
    return {
        "cursorsKilled": killed,
        "cursorsNotFound": missing,
        "cursorsAlive": [],
        "cursorsUnknown": [],
    }


def _is_long(id: object) -> bool:
    return type_name(id) == "long"


def _owns(call: Call, cursor: Cursor, collection: object) -> bool:
    return (
        cursor.owner == call.client.grant.identity
        and cursor.namespace == f"{call.database}.{collection}"
    )
