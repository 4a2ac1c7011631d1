"""`$lookup`. It reads the same snapshot as the rest of the pipeline, and never scans per document.

A join on equality, given as `localField` and `foreignField` or in a leading `$match` with `$expr`,
finds the matching foreign documents through an index if there is one. Otherwise it uses a hash
table that one scan builds. Without an equality, the leading stages that use no variable run once,
and the other stages run over their output for each local document.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from itertools import takewhile
from typing import Any

from schemas.definitions import collection_name
from schemas.errors import Code
from schemas.extjson import show
from schemas.ordering import order_key
from schemas.values import Document
from storage.budget import check
from storage.codec.documents import pack, unpack
from storage.engine.records import Records
from storage.query.expressions import Compiler, Evaluate, bind
from storage.query.expressions.values import or_null
from storage.query.paths import reach, split_strictly, values_at
from storage.query.projection.reshape import with_value
from storage.read.pipeline.stage import Context, Documents, Memory, Stage, bad, checked, through
from storage.read.selection import Selection

_ENTRY_BYTES = 120


def lookup(context: Context, name: str, spec: Any) -> Stage:
    compiler = Compiler()
    members = compiler.members(
        name, spec, ("from", "as"), ("localField", "foreignField", "let", "pipeline")
    )
    paths = {key: value for key, value in members.items() if key not in ("let", "pipeline")}
    joins = "localField" in paths
    if (
        not all(type(value) is str for value in paths.values())
        or joins != ("foreignField" in paths)
        or not (joins or "pipeline" in members)
        or type(let := members.get("let", {})) is not dict
    ):
        raise bad(f"$lookup needs localField with foreignField, or a pipeline, unlike {show(spec)}")
    variables = {compiler.variable_name(key): compiler.compile(raw) for key, raw in let.items()}
    target = split_strictly(paths["as"], Code.BAD_PIPELINE)
    local = split_strictly(paths["localField"], Code.BAD_PIPELINE) if joins else ()
    with bind(dict.fromkeys(variables)):
        foreign = _Foreign(
            context, paths["from"], members.get("pipeline", []), paths.get("foreignField")
        )

    def join(document: Document) -> Document:
        with bind({key: variable(document) for key, variable in variables.items()}):
            partners = foreign.partners(
                (list(values_at(document, local, padded=False)) or [None]) if joins else None
            )
            return with_value(document, target, Memory(context, name).hold(partners))

    reads = None if compiler.paths is None else compiler.paths.union(local[:1], target[:1])
    correlated = compiler.correlated or any(stage.correlated for stage in foreign.stages)
    return Stage(name, spec, lambda stream: map(join, stream), reads, correlated=correlated)


class _Foreign:
    """The other collection, and the pipeline to run on it."""

    def __init__(self, context: Context, name: str, pipeline: Any, field: str | None) -> None:
        self._name = collection_name(f"{context.database}.{name}")
        records = context.snapshot.named_or_empty(self._name)
        self._records = records if records.collection.id else None
        if records.read_set is not None and self._records is None:
            records.read_set.whole = True
        self._context = replace(context, casts=records.collection.codec.casts)
        self.stages = context.parse(self._context, pipeline)
        self._field: str | None
        self._operand: Evaluate | None
        self._field, self._operand = (field, None) if field is not None else _equality(self.stages)
        if self._field is not None:
            self._parts = split_strictly(self._field, Code.BAD_PIPELINE)
        self._fixed = list(takewhile(lambda stage: not stage.correlated, self.stages))

    def partners(self, values: list[Any] | None) -> Documents:
        if self._records is None:
            return through(self.stages, iter(()))
        if self._operand is not None:
            value = or_null(self._operand({}))
            # An expression makes an array of a dotted path's values, which no filter can ask for.
            values = None if type(value) is list and len(self._parts) > 1 else [value]
        if values is None:
            return through(self.stages[len(self._fixed) :], checked(self._unjoined))
        return through(self.stages, self._equal_to(self._records, unpack(pack({"": values}))[""]))

    def _equal_to(self, records: Records, values: list[Any]) -> Documents:
        assert self._field is not None
        if self._is_indexed(records) and None not in values:
            tests = [{self._field: {"$eq": value}} for value in values]
            selection = Selection(records, {"$or": tests})
            keys = {selection.key(match) for match in selection.unordered()}
        else:
            cast: Callable[[Any], Any] = records.collection.codec.casts.get(
                self._field, lambda v: v
            )
            keys = {key for value in values for key in self._table.get(order_key(cast(value)), ())}
        return checked(records.decode(records.require(key)) for key in sorted(keys))

    def _is_indexed(self, records: Records) -> bool:
        return self._field == "_id" or any(
            index.keys[0] in ((self._field, 1), (self._field, -1)) and not index.partial_filter
            for index in records.collection.definition.live_indexes
        )

    @cached_property
    def _table(self) -> dict[bytes, list[bytes]]:
        """The hash table of the join, from each value's order key to the keys of its records."""
        assert self._records is not None and self._field is not None
        memory, table = Memory(self._context, "$lookup"), dict[bytes, list[bytes]]()
        selection = Selection(self._records, {}, fields=frozenset([self._field]))
        for match in selection.unordered():
            id = selection.key(match)
            for value in reach(selection.document(match), self._parts):
                memory.take(len(key := order_key(or_null(value))) + len(id) + _ENTRY_BYTES)
                table.setdefault(key, []).append(id)
        return table

    @cached_property
    def _unjoined(self) -> list[Document]:
        stream = self._context.select(self._context, self._name, self._fixed)
        return Memory(self._context, "$lookup").hold(stream)


def _equality(stages: list[Stage]) -> tuple[str, Evaluate] | tuple[None, None]:
    """Find `field == variable` among the conditions of the leading `$match`es."""
    pending = [stage.spec for stage in takewhile(lambda stage: stage.name == "$match", stages)]
    while pending:
        check()
        match pending.pop():
            case {"$expr": inner}:
                pending.append(inner)
            case {"$and": list(terms)}:
                pending += terms
            case {"$eq": [left, right]}:
                for field, other in ((left, right), (right, left)):
                    compiler = Compiler()
                    operand = compiler.compile(other)
                    is_field = type(field) is str and field[:1] == "$" and field[:2] != "$$"
                    if is_field and compiler.correlated and compiler.paths == frozenset():
                        return field[1:], operand
    return None, None
