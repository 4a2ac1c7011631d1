"""An update, parsed once and applied to any number of documents."""

from functools import reduce
from itertools import repeat
from types import MappingProxyType
from typing import Any

from msgspec import Struct

from schemas.error_numbers import Mongo
from schemas.errors import Code, Problem
from schemas.extjson import dumps_exact, show
from schemas.ordering import order_key
from schemas.values import Casts, Document
from storage.query.expressions import Compiler
from storage.query.filter.nodes import Filter
from storage.query.filter.position import matched_position
from storage.query.projection.reshape import RESHAPES, Reshape
from storage.query.update.array_filters import parse_array_filters
from storage.query.update.changes import between
from storage.query.update.context import Run, UpdateError
from storage.query.update.operators import parse_operators
from storage.query.update.seed import seed
from storage.query.update.tree import FieldsBranch


class Update(Struct):
    """A parsed update, which is a set of operators, a replacement document or a pipeline."""

    #: The tree of operators, the replacement, or the stages of a pipeline.
    _body: FieldsBranch | Document | list[Reshape]
    _casts: Casts
    _positional: bool = False
    #: The top-level fields that the operators name, or None for a replacement or a pipeline.
    fields: list[str] | None = None
    is_replacement: bool = False

    def apply(
        self, document: Document, filter: Filter, now: int
    ) -> tuple[Document, list[list[str]] | None]:
        """Return the new form of a document that `filter` matched, and the paths that have changed.

        The paths are None for a replacement. `now` is in milliseconds. The document given may be
        altered, even by an update that fails. The caller checks the result's size and depth.
        """
        position = matched_position(filter, document) if self._positional else None
        new = self._run(run := Run(document, now, position=position))
        if isinstance(self._body, FieldsBranch):
            return new, run.changed + run.moved
        return new, None if self.is_replacement else between(document, new)

    def insert(self, raw_filter: Document, now: int) -> Document:
        """Return the document of an upsert. It has an `_id` if the filter or update gives one."""
        run = Run({}, now, inserting=True)
        seed(raw_filter, self._casts, run, only_id=self.is_replacement)
        return _id_of(document := self._run(run)) | document

    def _run(self, run: Run) -> Document:
        if isinstance(self._body, FieldsBranch):
            return _modify(self._body, run)
        if isinstance(self._body, list):
            reshaped = reduce(
                lambda document, stage: stage.apply(document), self._body, run.document
            )
            return _replace(reshaped, run, self._casts)
        return _replace(self._body, run, self._casts)


def parse_update(
    raw: Document | list[Any],
    array_filters: list[Document] | None = None,
    casts: Casts = MappingProxyType({}),
) -> Update:
    """Parse operators, a pipeline, or a replacement, which is an object with no operators."""
    if type(raw) is list and not array_filters:
        return Update(list(map(_stage, raw)), casts)
    if not isinstance(raw, dict):
        raise Problem(
            Code.BAD_UPDATE,
            f"An update is an object, or a pipeline with no array_filters, not {show(raw)}.",
        ).numbered(Mongo.FailedToParse)
    tests = parse_array_filters(array_filters) if array_filters else {}
    if not has_operators(raw):
        return Update(raw, casts, is_replacement=True)
    root, positionals = parse_operators(raw, tests, casts)
    for part in tests:
        if part not in positionals:
            detail = f"There is an array filter for {part}, but no path of the update uses it."
            raise Problem(Code.BAD_UPDATE, detail).numbered(Mongo.FailedToParse)
    return Update(root, casts, "$" in positionals, [*root.children])


def has_operators(raw: Document) -> bool:
    return any(map(str.startswith, raw, repeat("$")))


def _stage(raw: Any) -> Reshape:
    if type(raw) is not dict or len(raw) != 1 or next(iter(raw)) not in RESHAPES:
        detail = f"An update's pipeline takes the stages {', '.join(RESHAPES)}, not {show(raw)}."
        raise Problem(Code.BAD_UPDATE, detail).numbered(_fault_of_stage(raw))
    [(name, spec)] = raw.items()
    return RESHAPES[name](Compiler(Code.BAD_UPDATE), name, spec)


def _fault_of_stage(raw: Any) -> int:
    if type(raw) is not dict:
        return Mongo.TypeMismatch
    return 40323 if len(raw) != 1 else Mongo.InvalidOptions if next(iter(raw))[:1] == "$" else 40324


def _modify(root: FieldsBranch, run: Run) -> Document:
    document = run.document
    # The `_id` is compared as exact text, because no operator may change even its type.
    id = dumps_exact(document["_id"]) if "_id" in root.children and "_id" in document else b""
    try:
        root.apply(document, run)
    except UpdateError as fault:
        raise _failed(".".join(fault.parts), fault.reason, fault.number) from None
    if id and ("_id" not in document or dumps_exact(document["_id"]) != id):
        raise _failed("_id", f"it must stay {id.decode()}", Mongo.ImmutableField)
    for name in root.children:
        if name[0] == "$" and name in document and not run.inserting:
            raise _failed(name, "a top-level name may not start with $")
    return document


def _replace(replacement: Document, run: Run, casts: Casts) -> Document:
    kept = _id_of(run.document)
    if kept and "_id" in replacement:
        id = casts["_id"](replacement["_id"]) if "_id" in casts else replacement["_id"]
        if order_key(id) != order_key(kept["_id"]):
            raise _failed("_id", f"it must stay {show(kept['_id'])}", Mongo.ImmutableField)
    nested = {n: run.copy(v) for n, v in replacement.items() if isinstance(v, (dict, list))}
    return {**kept, **replacement, **nested}


def _id_of(document: Document) -> Document:
    return {"_id": document["_id"]} if "_id" in document else {}


def _failed(path: str, reason: str, number: int = Mongo.BadValue) -> Problem:
    detail = f"Cannot update {show(path)}: {reason}."
    return Problem(Code.UPDATE_FAILED, detail, path=path).numbered(number)
