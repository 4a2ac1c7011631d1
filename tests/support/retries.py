"""Retryable writes in MongoDB's protocol, and the parts of a reply that a retry must repeat."""

from bson import Int64

INCREMENT = {"q": {"_id": 0}, "u": {"$inc": {"n": 1}}}
WRITES = {
    "insert": {"documents": [{"_id": 7}, {"_id": 8}]},
    "update": {"updates": [INCREMENT, {"q": {"_id": 9}, "u": {"$inc": {"n": 1}}, "upsert": True}]},
    "delete": {"deletes": [{"q": {"n": 0}, "limit": 1}]},
    "findAndModify": {"query": {"_id": 0}, "update": {"$inc": {"n": 1}}, "new": True},
}


def retryable(session, number=1):
    return {"lsid": session, "txnNumber": Int64(number)}


def outcome(reply):
    return [reply.get(key) for key in ("n", "nModified", "upserted", "value", "lastErrorObject")]
