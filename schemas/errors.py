"""The catalogue of errors. Each code is stable, and has one HTTP status."""

from enum import Enum
from typing import Any, Self


class Code(Enum):
    """A kind of error, with its stable name, its HTTP status and its title."""

    MALFORMED_JSON = "malformed_json", 400, "Malformed JSON"
    MALFORMED_REQUEST = "malformed_request", 400, "Malformed request"
    BAD_PARAMETER = "bad_parameter", 400, "Bad parameter"
    BAD_DEFINITION = "bad_definition", 400, "Bad definition"
    BAD_FILTER = "bad_filter", 400, "Bad filter"
    BAD_SORT = "bad_sort", 400, "Bad sort"
    BAD_PROJECTION = "bad_projection", 400, "Bad projection"
    BAD_UPDATE = "bad_update", 400, "Bad update"
    BAD_CURSOR = "bad_cursor", 400, "Bad cursor"
    BAD_HINT = "bad_hint", 400, "Bad hint"
    BAD_PIPELINE = "bad_pipeline", 400, "Bad pipeline"
    BAD_SQL = "bad_sql", 400, "Bad SQL"
    UNAUTHENTICATED = "unauthenticated", 401, "No valid key"
    FORBIDDEN = "forbidden", 403, "Not allowed"
    FOREIGN_ORIGIN = "foreign_origin", 403, "Foreign origin"
    ROUTE_NOT_FOUND = "route_not_found", 404, "No such route"
    COLLECTION_NOT_FOUND = "collection_not_found", 404, "No such collection"
    DOCUMENT_NOT_FOUND = "document_not_found", 404, "No such document"
    INDEX_NOT_FOUND = "index_not_found", 404, "No such index"
    KEY_NOT_FOUND = "key_not_found", 404, "No such key"
    GROUP_NOT_FOUND = "group_not_found", 404, "No such group"
    METHOD_NOT_ALLOWED = "method_not_allowed", 405, "Method not allowed"
    REQUEST_TIMEOUT = "request_timeout", 408, "Request timeout"
    DUPLICATE_KEY = "duplicate_key", 409, "Duplicate key"
    AMBIGUOUS_ID = "ambiguous_id", 409, "Ambiguous id"
    COLLECTION_EXISTS = "collection_exists", 409, "Collection exists"
    KEY_EXISTS = "key_exists", 409, "Key exists"
    COLLECTION_CHANGED = "collection_changed", 409, "Collection changed"
    IS_A_VIEW = "is_a_view", 409, "Not possible on a view"
    INDEX_CONFLICT = "index_conflict", 409, "Index conflict"
    EXPECTATION_FAILED = "expectation_failed", 409, "Expectation failed"
    TOKEN_EXPIRED = "token_expired", 410, "Token expired"
    ANSWER_EXPIRED = "answer_expired", 410, "Answer expired"
    PRECONDITION_FAILED = "precondition_failed", 412, "Precondition failed"
    TOO_LARGE = "too_large", 413, "Too large"
    INVALID_DOCUMENT = "invalid_document", 422, "Invalid document"
    INVALID_NETWORK = "invalid_network", 422, "Invalid network"
    INVALID_ROW = "invalid_row", 422, "Invalid row"
    UNREADABLE_FILE = "unreadable_file", 422, "Unreadable file"
    WOULD_SHRINK = "would_shrink", 422, "Too few records"
    UPDATE_FAILED = "update_failed", 422, "Update cannot apply"
    EXPRESSION_FAILED = "expression_failed", 422, "Expression cannot be evaluated"
    LIMIT_EXCEEDED = "limit_exceeded", 422, "Limit exceeded"
    IDEMPOTENCY_MISMATCH = "idempotency_mismatch", 422, "Idempotency key reused"
    HEADERS_TOO_LARGE = "headers_too_large", 431, "Headers too large"
    INTERNAL = "internal", 500, "Internal error"
    DAMAGED = "damaged", 500, "Damaged data"
    OVERLOADED = "overloaded", 503, "Overloaded"
    TIMEOUT = "timeout", 503, "Timeout"
    NO_QUORUM = "no_quorum", 503, "No quorum"
    OUTCOME_UNKNOWN = "outcome_unknown", 503, "Outcome unknown"
    DISK_FULL = "disk_full", 507, "Disk full"

    _value_: str
    status: int
    title: str

    def __new__(cls, value: str, status: int = 0, title: str = "") -> Self:
        member = object.__new__(cls)
        member._value_, member.status, member.title = value, status, title
        return member


class Problem(Exception):
    """An error that a client is told about. `where` may hold `path`, `index` and `line`."""

    def __init__(self, code: Code, detail: str, **where: Any) -> None:
        super().__init__(detail)
        self.code = code
        self.detail = detail
        self.where = where
        #: Details that let a front end choose an error code of its own that is finer than `code`.
        self.facts: dict[str, Any] = {}

    def at(self, **where: Any) -> Self:
        self.where.update(where)
        return self

    def because(self, **facts: Any) -> Self:
        self.facts.update(facts)
        return self

    def numbered(self, number: int) -> Self:
        """Note the number that MongoDB gives this error."""
        return self.because(number=int(number))


def answer_too_large(max_bytes: int) -> Problem:
    detail = (
        f"An answer may take {max_bytes} bytes (the answer_bytes setting), and this takes more."
    )
    return Problem(Code.LIMIT_EXCEEDED, detail)


class Failure(Exception):
    """An error for the operator: one plain sentence, printed before a command exits."""
