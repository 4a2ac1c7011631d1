"""A collection's *validator*: the filter that its documents must match to be written."""

from schemas import extjson
from schemas.definitions import Options
from schemas.error_numbers import Mongo
from schemas.errors import Code, Problem
from schemas.values import Casts, Document
from storage.query.collation import collating, collation_of
from storage.query.filter.json_schema import compile_schema
from storage.query.filter.matcher import compile_filter
from storage.query.filter.nodes import Near, leaves_of
from storage.query.filter.parser import parse_filter


class Validator:
    def __init__(self, options: Options, casts: Casts) -> None:
        self._collation, raw = collation_of(options.collation), extjson.loads(options.validator)
        with collating(self._collation):
            filter = parse_filter(raw, casts)
        if any(isinstance(leaf, Near) or getattr(leaf, "text", None) for leaf in leaves_of(filter)):
            raise Problem(
                Code.BAD_DEFINITION, "A validator cannot use $near or $text.", path="validator"
            ).numbered(Mongo.BadValue)
        self._matches = compile_filter(filter)
        self._fault_in = compile_schema(raw.get("$jsonSchema", {}))

    def passes(self, document: Document) -> bool:
        try:
            with collating(self._collation):
                return self._matches(document)
        except Problem as problem:
            if problem.code is not Code.EXPRESSION_FAILED:
                raise
            return False

    def problem(self, document: Document) -> Problem:
        """Return the error for a document that does not pass. Programs look for its first words."""
        detail = "Document failed validation: it does not match the collection's validator."
        where = {}
        if fault := self._fault_in(document):
            where = {"path": ".".join(fault.path)} if fault.path else {}
            what = extjson.show(where["path"]) if where else "it"
            detail = (
                f"Document failed validation: {what} breaks {fault.keyword} in the $jsonSchema."
            )
        return Problem(Code.INVALID_DOCUMENT, detail, **where)
