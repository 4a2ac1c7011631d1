"""This module maps errors to MongoDB's codes, by which drivers choose an exception or a retry."""

from enum import IntEnum
from typing import Any

from schemas.errors import Code, Problem
from schemas.extjson import show
from schemas.values import Document
from storage.codec import documents


class Mongo(IntEnum):
    """MongoDB's error codes. They keep MongoDB's names, because a reply holds the name too."""

    InternalError = 1
    BadValue = 2
    FailedToParse = 9
    Unauthorized = 13
    TypeMismatch = 14
    InvalidLength = 16
    AuthenticationFailed = 18
    IllegalOperation = 20
    NamespaceNotFound = 26
    IndexNotFound = 27
    PathNotViable = 28
    ConflictingUpdateOperators = 40
    CursorNotFound = 43
    NamespaceExists = 48
    MaxTimeMSExpired = 50
    InvalidIdField = 53
    CommandNotFound = 59
    ImmutableField = 66
    CannotCreateIndex = 67
    InvalidOptions = 72
    InvalidNamespace = 73
    UnknownReplWriteConcern = 79
    IndexOptionsConflict = 85
    IndexKeySpecsConflict = 86
    UnsatisfiableWriteConcern = 100
    WriteConflict = 112
    CommandNotSupported = 115
    DocumentValidationFailure = 121
    ExceededMemoryLimit = 146
    QueryPlanKilled = 175
    IncompleteTransactionHistory = 217
    TransactionTooOld = 225
    NoSuchTransaction = 251
    TransactionCommitted = 256
    #: Drivers retry after this error, and do not close their connections.
    ExceededTimeLimit = 262
    OperationNotSupportedInTransaction = 263
    ChangeStreamFatalError = 280
    ChangeStreamHistoryLost = 286
    CursorInUse = 292
    MechanismUnavailable = 334
    UnsupportedOpQueryCommand = 352
    BSONObjectTooLarge = 10334
    DuplicateKey = 11000
    OutOfDiskSpace = 14031


_BY_CODE = {
    Code.BAD_DEFINITION: Mongo.CannotCreateIndex,
    Code.COLLECTION_NOT_FOUND: Mongo.NamespaceNotFound,
    Code.INDEX_NOT_FOUND: Mongo.IndexNotFound,
    Code.DUPLICATE_KEY: Mongo.DuplicateKey,
    Code.COLLECTION_EXISTS: Mongo.NamespaceExists,
    Code.COLLECTION_CHANGED: Mongo.QueryPlanKilled,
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
_BY_CAUSE = {
    "type": Mongo.TypeMismatch,
    "path": Mongo.PathNotViable,
    "conflict": Mongo.ConflictingUpdateOperators,
    "immutable": Mongo.ImmutableField,
    "syntax": Mongo.FailedToParse,
    "id": Mongo.InvalidIdField,
    "keys": Mongo.IndexKeySpecsConflict,
}


class Refused(Exception):
    """An error in MongoDB's terms. The metrics count it under the HTTP status `status`."""

    def __init__(self, code: Mongo, message: str, status: int = 400, **others: Any) -> None:
        self.code = code
        self.status = status
        self.members: Document = {"code": int(code), "codeName": code.name, "errmsg": message}
        self.members |= others

    @classmethod
    def of(cls, problem: Problem, namespace: str) -> "Refused":
        facts, status = problem.facts, problem.code.status
        code = (
            _BY_CAUSE.get(facts.get("cause", ""))
            or _BY_CODE.get(problem.code)
            or _BY_STATUS.get(status, Mongo.BadValue)
        )
        if "key" not in facts:
            return cls(code, problem.detail, status)
        # The message follows MongoDB's wording, because programs parse the index and values from
        # it.
        key = documents.unpack(facts["key"])
        values = ", ".join(f"{path}: {show(value)}" for path, value in key["values"].items())
        message = (
            f"E11000 duplicate key error collection: {namespace} index: {facts['index']} "
            f"dup key: {{ {values} }}"
        )
        return cls(code, message, status, keyPattern=key["pattern"], keyValue=key["values"])


def unsupported(what: str) -> Refused:
    return Refused(Mongo.CommandNotSupported, f"{what} is not supported by Lodestore.")
