"""`$lookup` and `$graphLookup`. They read the pipeline's snapshot, and never scan per document.

A join on equality, given as `localField` and `foreignField` or in a leading `$match` with `$expr`,
finds the matching foreign documents through an index if there is one. Otherwise it uses a hash
table that one scan builds. Without an equality, the leading stages that use no variable run once,
and the other stages run over their output for each local document.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from itertools import takewhile
from typing import Any

from bson import Int64, Regex

from schemas.error_numbers import Mongo
from schemas.ordering import order_key
from schemas.values import Document
from storage.budget import check
from storage.codec.documents import pack, unpack
from storage.engine.records import Records
from storage.query.arguments import ABSENT, ANY, Form, Unfit, an_object, array, int64, numeric, text
from storage.query.collation import collated_key, collation_of, current
from storage.query.expressions import Compiler, Evaluate, bind
from storage.query.expressions.values import or_null
from storage.query.numbers import clamped
from storage.query.paths import reach, values_at
from storage.query.projection.reshape import with_value
from storage.read.pipeline.stage import (
    Context,
    Documents,
    Memory,
    Stage,
    casts_of,
    checked,
    collection_in,
    joined_reads,
    path_of,
    through,
)
from storage.read.selection import select

_ENTRY_BYTES = 120
#: Asking other groups for one partner costs about as much as fetching this many documents from them.
_FAR_PROBES = 50
#: A document takes up to this many times its stored size once it is decoded.
_HELD_FACTOR = 8
_NAME = text(Mongo.FailedToParse).strict
_FIELD = _NAME.that(len, Mongo.FailedToParse, "a path")
_LOOKUP = Form(
    Mongo.FailedToParse,
    Mongo.FailedToParse,
    from_=_NAME,
    localField=_FIELD,
    foreignField=_FIELD,
    let=an_object(Mongo.FailedToParse).strict.optional({}),
    pipeline=array().strict,
    as_=_FIELD.needed(Mongo.FailedToParse),
)
_PATH = ANY.that(lambda it: type(it) is not dict, 13111, "a path").then(text(40103).read)
_GRAPH_LOOKUP = Form(
    Mongo.FailedToParse,
    40104,
    from_=_NAME.needed(Mongo.FailedToParse),
    startWith=ANY.needed(40105),
    connectFromField=_PATH.that(len, 40105, "a path").needed(40105),
    connectToField=_PATH.that(len, 40105, "a path").needed(40105),
    as_=_PATH.that(len, 40105, "a path").needed(40105),
    maxDepth=numeric(40100)
    .that(lambda it: (clamped(it) or 0) >= 0, 40101, "no negative depth")
    .then(int64(40102).read)
    .strict.optional(math.inf),
    depthField=_PATH.then(path_of).optional(()),
    restrictSearchWithMatch=an_object(40185).strict.optional({}),
)


def lookup(context: Context, name: str, spec: Any) -> Stage:
    compiler = Compiler()
    source, local_field, foreign_field, let, pipeline, field = _LOOKUP.read(spec).values()
    joins = local_field is not ABSENT
    if joins != (foreign_field is not ABSENT) or (pipeline is ABSENT and not joins):
        raise Unfit(Mongo.FailedToParse, "needs localField with foreignField, or a pipeline")
    variables = {compiler.variable_name(key): compiler.compile(raw) for key, raw in let.items()}
    target, local = path_of(field), path_of(local_field) if joins else ()
    with bind(dict.fromkeys(variables)):
        foreign = Foreign(
            context,
            source,
            [] if pipeline is ABSENT else pipeline,
            foreign_field if joins else None,
        )

    def join(document: Document) -> Document:
        with bind({key: variable(document) for key, variable in variables.items()}):
            partners = foreign.partners(
                (list(values_at(document, local, padded=False)) or [None]) if joins else None
            )
            return with_value(document, target, Memory(context, name).hold(partners))

    reads, correlated = (
        joined_reads(compiler, [*local[:1], field]),
        compiler.correlated or foreign.is_correlated,
    )
    return Stage(name, spec, lambda stream: map(join, stream), reads, correlated=correlated)


def graph_lookup(context: Context, name: str, spec: Any) -> Stage:
    compiler = Compiler()
    source, raw, onward, field, output, most, depth_field, filter = _GRAPH_LOOKUP.read(
        spec
    ).values()
    start, links, target = compiler.compile(raw), path_of(onward), path_of(output)
    foreign = Foreign(
        context, source, [{"$match": filter}, {"$match": {field: {"$exists": True}}}], field
    )

    def reached(first: Any) -> Documents:
        """Search breadth first, and give each document once."""
        frontier = first if type(first) is list else [first]
        seen, depth = set[bytes](), 0
        while frontier and depth <= most:
            partners, frontier = foreign.partners(frontier), []
            for partner in partners:
                if (key := order_key(partner.get("_id", partner))) not in seen:
                    seen.add(key)
                    frontier += values_at(partner, links, padded=False)
                    yield with_value(partner, depth_field, Int64(depth)) if depth_field else partner
            depth += 1

    def join(document: Document) -> Document:
        return with_value(
            document, target, Memory(context, name).hold(reached(or_null(start(document))))
        )

    reads, correlated = (
        joined_reads(compiler, [output]),
        compiler.correlated or foreign.is_correlated,
    )
    return Stage(name, spec, lambda stream: map(join, stream), reads, correlated=correlated)


class Foreign:
    """Another collection, and the pipeline to run on it. A pipeline with a source needs no collection."""

    def __init__(
        self, context: Context, name: str, pipeline: Any, field: str | None = None
    ) -> None:
        self._name = "" if name is ABSENT else collection_in(context, name)
        self._records: Records | None = None
        self._probes = 0
        self._is_view = context.snapshot.catalog.is_view(self._name)
        context.entering(self._name)  # This only refuses a view that is being defined or read.
        if self._name and not self._is_view:
            records = context.snapshot.named_or_empty(self._name)
            self._records = records if records.collection.id else None
            if records.read_set is not None and self._records is None:
                records.read_set.whole = True
        self._context = replace(context, casts=casts_of(context.snapshot, self._name))
        self.stages = context.parse(self._context, pipeline)
        if self.stages and self.stages[0].is_source:
            self._records, self._is_view = None, False
            if field is not None:
                raise Unfit(Mongo.FailedToParse, "cannot join $documents on a foreignField")
        elif name is ABSENT:
            raise Unfit(
                Mongo.FailedToParse, "needs a collection, or a pipeline that starts with $documents"
            )
        self._field: str | None
        self._operand: Evaluate | None
        self._field, self._operand = (field, None) if field is not None else _equality(self.stages)
        if self._field is not None:
            self._parts = path_of(self._field)
        self._fixed = list(takewhile(lambda stage: not stage.correlated, self.stages))
        self.is_correlated = len(self._fixed) < len(self.stages)

    def everything(self) -> Documents:
        if self._records is None and not self._is_view:
            return through(self.stages, iter(()))
        return self._context.select(self._context, self._name, self.stages)

    def partners(self, values: list[Any] | None) -> Documents:
        if self._records is None and not self._is_view:
            return through(self.stages, iter(()))
        if self._operand is not None:
            value = or_null(self._operand({}))
            # An expression makes an array of a dotted path's values, which no filter can ask for.
            values = None if type(value) is list and len(self._parts) > 1 else [value]
        if values is None and not self._fixed and self.stages and self.stages[0].name == "$geoNear":
            return self.everything()
        if values is None:
            return through(self.stages[len(self._fixed) :], checked(self._unjoined))
        if self._records is None or self._is_better_held(self._records):
            if self._records:
                values = list(map(self._cast(self._records), unpack(pack({"": values}))[""]))
            places = {
                at for value in values for at in self._view_table.get(collated_key(value), ())
            }
            return through(self.stages, checked(self._view[at] for at in sorted(places)))
        return through(self.stages, self._equal_to(self._records, unpack(pack({"": values}))[""]))

    def _equal_to(self, records: Records, values: list[Any]) -> Documents:
        assert self._field is not None
        if self._is_indexed(records) and None not in values:
            is_by_id = self._field == "_id" and {Regex, dict}.isdisjoint(map(type, values))
            tests = [{self._field: {"$eq": value}} for value in values]
            selection = select(
                records, {self._field: {"$in": values}} if is_by_id else {"$or": tests}
            )
            keys = {selection.key(match) for match in selection.unordered()}
        else:
            cast = self._cast(records)
            keys = {
                key for value in values for key in self._table.get(collated_key(cast(value)), ())
            }
        return checked(records.decode(records.require(key)) for key in sorted(keys))

    def _cast(self, records: Records) -> Callable[[Any], Any]:
        return records.collection.codec.casts.get(self._field or "", lambda value: value)

    def _is_better_held(self, records: Records) -> bool:
        """Whether to fetch all of a collection from other groups, and not each partner by itself."""
        self._probes += 1
        if not records.selection_class or (
            self._probes < _FAR_PROBES and self._is_indexed(records)
        ):
            return False
        totals = records.totals
        fits = (
            _HELD_FACTOR * (totals.bytes + _ENTRY_BYTES * totals.count)
            < self._context.room.stage_bytes
        )
        return fits and (totals.count < _FAR_PROBES * self._probes or not self._is_indexed(records))

    def _is_indexed(self, records: Records) -> bool:
        return (self._field == "_id" and not current()) or any(
            index.keys[0] in ((self._field, 1), (self._field, -1), (self._field, "hashed"))
            and not (index.partial_filter or index.hidden)
            and collation_of(index.collation or b"") == current()
            for index in records.collection.definition.live_indexes
        )

    @cached_property
    def _view(self) -> list[Document]:
        return Memory(self._context, "$lookup").hold(
            self._context.select(self._context, self._name, [])
        )

    @cached_property
    def _view_table(self) -> dict[bytes, list[int]]:
        table = dict[bytes, list[int]]()
        for at, document in enumerate(checked(self._view)):
            for value in reach(document, self._parts):
                table.setdefault(collated_key(or_null(value)), []).append(at)
        return table

    @cached_property
    def _table(self) -> dict[bytes, list[bytes]]:
        """The hash table of the join, from each value's order key to the keys of its records."""
        assert self._records is not None and self._field is not None
        memory, table = Memory(self._context, "$lookup"), dict[bytes, list[bytes]]()
        selection = select(self._records, {}, fields=frozenset([self._field]))
        for match in selection.unordered():
            id = selection.key(match)
            for value in reach(selection.document(match), self._parts):
                memory.take(len(key := collated_key(or_null(value))) + len(id) + _ENTRY_BYTES)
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
