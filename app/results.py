"""This module builds the JSON answers to an update and to a transaction."""

from collections.abc import Iterable

from schemas import extjson
from schemas.values import Document
from storage.write.commands.updates import upserted_id
from storage.write.outcomes import Result


def updated(result: Result) -> Document:
    id = upserted_id(result.ids) if result.ids else None
    return {"matched": result.count, "modified": result.modified, "upserted_id": id}


def transaction_answer(kinds: Iterable[str], result: Result) -> bytes:
    """Return a transaction's answer, which has a result for each operation.

    Each result is what the operation's own route would answer. `kinds` holds each operation's `op`.
    """
    return result.answer or b'{"results":[%b]}' % b",".join(map(_step, kinds, result.steps))


def _step(kind: str, result: Result) -> bytes:
    match kind:
        case "find":
            return extjson.documents_answer(result.documents, next=result.next)
        case "update":
            return extjson.dumps(updated(result))
        case "delete":
            return extjson.dumps({"deleted": result.count})
    return result.documents[0] if result.documents else b"null"
