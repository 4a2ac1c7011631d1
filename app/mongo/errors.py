"""This module puts errors in MongoDB's terms."""

from typing import Any

from schemas.error_numbers import Mongo, name_of
from schemas.errors import Code, Problem
from schemas.extjson import show
from schemas.values import Document
from storage.codec import documents

_BY_CODE = {
    Code.BAD_DEFINITION: Mongo.CannotCreateIndex,
    Code.FORBIDDEN: Mongo.Unauthorized,
    Code.COLLECTION_NOT_FOUND: Mongo.NamespaceNotFound,
    Code.INDEX_NOT_FOUND: Mongo.IndexNotFound,
    Code.DUPLICATE_KEY: Mongo.DuplicateKey,
    Code.COLLECTION_EXISTS: Mongo.NamespaceExists,
    Code.COLLECTION_CHANGED: Mongo.QueryPlanKilled,
    Code.IS_A_VIEW: Mongo.CommandNotSupportedOnView,
    Code.INDEX_CONFLICT: Mongo.IndexOptionsConflict,
    Code.EXPECTATION_FAILED: Mongo.WriteConflict,
    Code.TOKEN_EXPIRED: Mongo.ChangeStreamHistoryLost,
    Code.ANSWER_EXPIRED: Mongo.IncompleteTransactionHistory,
    Code.TOO_LARGE: Mongo.BSONObjectTooLarge,
    Code.INVALID_DOCUMENT: Mongo.DocumentValidationFailure,
    Code.LIMIT_EXCEEDED: Mongo.ExceededMemoryLimit,
    Code.IDEMPOTENCY_MISMATCH: Mongo.TransactionTooOld,
    Code.TIMEOUT: Mongo.MaxTimeMSExpired,
    Code.DISK_FULL: Mongo.OutOfDiskSpace,
}
_BY_STATUS = {500: Mongo.InternalError, 503: Mongo.ExceededTimeLimit}


class Refused(Exception):
    """An error in MongoDB's terms. The metrics count it under the HTTP status `status`."""

    def __init__(self, code: int, message: str, status: int = 400, **others: Any) -> None:
        self.code = code
        self.status = status
        self.members: Document = {"code": int(code), "codeName": name_of(code), "errmsg": message}
        self.members |= others

    @classmethod
    def of(cls, problem: Problem, namespace: str) -> "Refused":
        facts, status = problem.facts, problem.code.status
        code = (
            facts.get("number")
            or _BY_CODE.get(problem.code)
            or _BY_STATUS.get(status, Mongo.BadValue)
        )
        if "key" not in facts:
            return cls(code, problem.detail, status)
        # Programs parse the index and the values from the message, so it has MongoDB's wording.
        key = documents.unpack(facts["key"])
        values = ", ".join(f"{path}: {show(value)}" for path, value in key["values"].items())
        message = (
            f"E11000 duplicate key error collection: {namespace} index: {facts['index']} "
            f"dup key: {{ {values} }}"
        )
        return cls(code, message, status, keyPattern=key["pattern"], keyValue=key["values"])


def unsupported(what: str) -> Refused:
    return Refused(Mongo.CommandNotSupported, f"{what} is not supported by Lodestore.")
