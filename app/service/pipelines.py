"""The stages that write a pipeline's documents into a collection.

`$out` and `$merge` first take all the documents from one snapshot, so a pipeline may write to the
collection that it reads. `$out` then replaces its collection at once. `$merge` writes in parts.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

from app.access import Role
from app.service.core import Service, destination
from app.service.staging import staged
from schemas.definitions import collection_name, is_database_name, split_name
from schemas.error_numbers import Mongo
from schemas.errors import Code, Problem
from schemas.extjson import show
from schemas.values import Document
from storage.budget import check
from storage.engine.store import Snapshot
from storage.query.arguments import ABSENT, ANY, Form, Unfit, an_object, expected, one_of, text
from storage.query.expressions import Compiler, bind, bound_variables
from storage.query.expressions.values import or_null
from storage.query.paths import split_strictly
from storage.query.update import parse_update
from storage.spill import Spool, spooled
from storage.write.commands.collections import Publish, StageCollection
from storage.write.commands.merging import Merge
from storage.write.commands.target import Target, pack_request

_PART_ITEMS, _PART_BYTES = 500, 1 << 20
_OUT = Form(16990, db=text().needed(), coll=text().needed())
_INTO = Form(51178, db=text(), coll=text().that(len, 5786801, "a name").needed(5786801))
_MERGE = Form(
    Mongo.TypeMismatch,
    into=ANY.needed(),
    on=ANY.optional("_id"),
    let=an_object().optional(None),
    whenMatched=ANY.optional("merge"),
    whenNotMatched=one_of(("insert", "discard", "fail")).optional("insert"),
)


class Sink(NamedTuple):
    """A pipeline's last stage, if that writes."""

    collection: str
    #: Whether it is `$out`, which replaces the whole collection.
    replaces: bool
    on: list[str]
    let: Document
    when_matched: Any
    when_not_matched: Any

    @property
    def role(self) -> Role:
        return Role.ADMIN if self.replaces else Role.WRITE

    def take(
        self, service: Service, documents: Iterable[Document], new_id: Callable[[], Any]
    ) -> Spool[bytes]:
        """Spool a pipeline's documents, as the items of `Merge`."""
        compiler = Compiler()
        variables = {
            compiler.variable_name(name): compiler.compile(raw) for name, raw in self.let.items()
        }
        outer = {name: or_null(value) for name, value in bound_variables().items()}
        if type(self.when_matched) is list:
            with bind(dict.fromkeys(["new", *variables])):
                parse_update(self.when_matched)

        def item(document: Document) -> bytes:
            values = {name: or_null(variable(document)) for name, variable in variables.items()}
            return pack_request([document, None if "_id" in document else new_id(), outer | values])

        return spooled(service.room(), map(item, documents))

    async def write(self, service: Service, items: Spool[bytes], validates: bool = True) -> None:
        if service.is_grouped:
            await service.consistency.catch_up()
        with service.store.snapshot() as snapshot:
            self._require_possible(snapshot)
            target = destination(snapshot, self.collection)[0]
        if not self.replaces:
            await self._merge(service, Target(target.name, target.id, False, validates), items)
            return
        async with staged(service, StageCollection(target)) as copy:
            await self._merge(service, Target(copy.name, copy.id, False, validates), items)
            await service.submit(Publish(copy))

    async def _merge(self, service: Service, target: Target, items: Spool[bytes]) -> None:
        parts, action = _parts(items), pack_request(self.when_matched)
        while part := await service.compute(partial(next, parts, [])):
            await service.submit(Merge(target, part, self.on, action, self.when_not_matched))

    def _require_possible(self, snapshot: Snapshot) -> None:
        definition = snapshot.named_or_empty(self.collection).collection.definition
        if self.replaces and definition.options.cap_bytes:
            raise Problem(Code.BAD_PIPELINE, "$out cannot replace a capped collection.").numbered(
                17152
            )
        unique = [
            {*dict(it.keys)}
            for it in definition.live_indexes
            if it.unique and not it.partial_filter
        ]
        if not self.replaces and set(self.on) not in [{"_id"}, *unique]:
            detail = f"$merge needs a unique index on exactly {show(self.on)} in {show(self.collection)}."
            raise Problem(Code.BAD_PIPELINE, detail).numbered(51183)


def split_sink(name: str, pipeline: list[Any]) -> tuple[list[Any], Sink | None]:
    """Take a stage that writes off the end of a pipeline over the collection `name`."""
    last = pipeline[-1] if pipeline and type(pipeline[-1]) is dict else {}
    if list(last) not in (["$out"], ["$merge"]):
        return pipeline, None
    [(stage, spec)], database = last.items(), split_name(name)[0]
    try:
        return pipeline[:-1], (_out if stage == "$out" else _merging)(database, spec)
    except Unfit as unfit:
        raise unfit.told(Code.BAD_PIPELINE, stage) from None


def _out(database: str, spec: Any) -> Sink:
    name = _named(*(database, spec) if type(spec) is str else _OUT.read(spec).values())
    return Sink(name, True, [], {}, "fail", "insert")


def _merging(database: str, spec: Any) -> Sink:
    into, on, let, matched, unmatched = _MERGE.read(
        {"into": {"coll": spec or "$"}} if type(spec) is str else spec
    ).values()
    other, collection = (ABSENT, into) if type(into) is str else _INTO.read(into).values()
    if not collection:
        raise expected(5786800, "a collection's name", into)
    if type(on) not in (str, list) or on == []:
        raise expected(51187 if on == [] else 51186, "one or more fields to match on", on)
    fields = list(map(text(51134).read, on if type(on) is list else [on]))
    for path in fields:
        split_strictly(path, Code.BAD_PIPELINE)
    if type(matched) is not list:
        one_of(("merge", "replace", "keepExisting", "fail"), 51191).read(matched)
        if let is not None:
            raise Unfit(51199, "takes a let only if whenMatched is a pipeline")
        if matched in ("keepExisting", "fail") and unmatched != "insert":
            raise Unfit(51181, f"takes {matched} only if whenNotMatched is insert")
    name = _named(other if other is not ABSENT and other else database, collection)
    return Sink(name, False, fields, let or {}, matched, unmatched)


def _named(database: str, collection: str) -> str:
    try:
        return collection_name(f"{database}.{collection}" if is_database_name(database) else "")
    except Problem:
        raise expected(
            Mongo.InvalidNamespace, "a collection's name", f"{database}.{collection}"
        ) from None


def _parts(items: Iterable[bytes]) -> Iterator[list[bytes]]:
    part, size = list[bytes](), 0
    for item in items:
        check()
        part.append(item)
        if (size := size + len(item)) > _PART_BYTES or len(part) == _PART_ITEMS:
            yield part
            part, size = [], 0
    yield part
