"""An answer, in the one form that both sides give it.

It is the body of Lodestore's response, or `{"refused": True}`. The answer to a write also has
`documents`, the collection afterwards, in which an upserted document comes last.
"""

import re
import time

from bson import Code, ObjectId, Timestamp
from bson.datetime_ms import DatetimeMS

from schemas.extjson import dumps
from schemas.values import JavaScript

REFUSED = {"refused": True}


def has_effect(case, answer):
    """Tell whether a read found something, or a write changed something."""
    if "refused" in answer:
        return False
    if case.writes:
        return answer.get("modified") or len(answer["documents"]) != len(case.documents)
    return any(answer.values())


def with_documents(case, answer, documents):
    """Complete the answer to a write."""
    if len(documents) > len(case.documents):
        new_id = dumps(answer["upserted_id"])
        *old, new = sorted(documents, key=lambda document: dumps(document["_id"]) == new_id)
        # MongoDB copies a filter's fields in the order of a hash table, which varies by the request.
        documents = [*old, _by_name(new) if _count_paths(case.body["filter"]) > 1 else new]
        answer = answer | {"upserted_id": documents[-1]["_id"]}
    return settled(answer | {"documents": documents})


def settled(value):
    """Use Lodestore's class for code, and a placeholder for what a server took from its clock."""
    match value:
        case dict():
            return {name: settled(child) for name, child in value.items()}
        case list():
            return [settled(child) for child in value]
        case Code():
            return JavaScript(str(value))
        case DatetimeMS() if _is_now(int(value) / 1000):
            return "<the date now>"
        case Timestamp() if _is_now(value.time):
            return "<the timestamp now>"
        case ObjectId() if _is_now(value.generation_time.timestamp()):
            return "<a new id>"
        case str() if re.fullmatch("[0-9a-f]{30}", value):
            return "<a new id>"
    return value


def _is_now(seconds):
    return abs(time.time() - seconds) < 3600


def _count_paths(filter):
    return sum(
        sum(map(_count_paths, operand)) if name in ("$and", "$or") else 1
        for name, operand in filter.items()
    )


def _by_name(value):
    if not isinstance(value, dict):
        return value
    return {name: _by_name(value[name]) for name in sorted(value)}
