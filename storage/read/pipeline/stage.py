"""A parsed pipeline stage, the context in which it runs, and its memory limit."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias, TypeVar

from msgspec import Struct

from schemas.definitions import collection_name
from schemas.error_numbers import Mongo
from schemas.errors import Code, Problem
from schemas.extjson import show
from schemas.values import Casts, Document
from storage.budget import check
from storage.engine.records import Records
from storage.engine.store import Snapshot
from storage.query.expressions import Compiler
from storage.query.expressions.accumulators import size_of
from storage.query.paths import Parts, split_strictly
from storage.spill import Room

Documents: TypeAlias = Iterator[Document]

T = TypeVar("T")

MAX_VIEWS = 20


class Split(Struct):
    """The part of a stage that the planner can take for one collection, and the rest."""

    filter: Document | None = None
    sort: Document | None = None
    rest: "Sequence[Stage]" = ()


@dataclass(slots=True)
class Stage:
    """One parsed stage: a function over a stream of documents, and the facts used to plan it."""

    name: str
    spec: Any
    #: `run` must not modify its input documents, since `$facet` and `$lookup` share them.
    run: Callable[[Documents], Documents]
    #: The paths that the stage reads, or None if it may read any.
    reads: frozenset[str] | None = frozenset()
    #: Whether the fields that the stage does not read reach the next stage.
    keeps_rest: bool = True
    #: True if the stage depends on the order of its input, False if it discards that order, and
    #: None if it only passes the order on to the next stage.
    needs_order: bool | None = None
    #: Whether the stage reads a variable of an enclosing `$lookup`.
    correlated: bool = False
    #: Whether the stage makes the pipeline's documents, in place of a collection.
    is_source: bool = False
    split: Callable[[Records], Split] | None = None
    #: If another group can run the stage on its own documents, this makes the stage there.
    recipe: "Callable[[Context], Stage] | None" = None
    #: The stage has this if it groups its input. It is a `grouping.Grouper`.
    grouper: Any = None
    #: Whether the stage keeps only its first few, so that it may run on parts and then on their outputs.
    is_top: bool = False
    #: If the stage only counts its input, this makes its output from that count.
    from_count: Callable[[int], Document] | None = None


@dataclass(slots=True)
class Context:
    """The snapshot, limits and helpers that the stages of one pipeline share."""

    snapshot: Snapshot
    #: The database in which a `$lookup` finds its `from` collection.
    database: str
    room: Room
    #: The collection's operand casts. They are empty after any stage that may change fields.
    casts: Casts
    #: With these two functions, `$lookup` and `$facet` parse and run their nested pipelines.
    parse: "Callable[[Context, Any], list[Stage]]"
    select: "Callable[[Context, str, list[Stage]], Documents]"
    #: The views whose pipelines are being parsed, from the outermost.
    views: tuple[str, ...] = ()

    def entering(self, name: str) -> Self:
        """Return the context for what a collection is made of, which is nothing unless it is a view."""
        if name in self.views:
            raise bad(f"The view {show(name)} would read itself", Mongo.GraphContainsCycle)
        if len(self.views) > MAX_VIEWS:
            raise bad(f"Views may read one another {MAX_VIEWS} deep", Mongo.ViewDepthLimitExceeded)
        return (
            replace(self, views=(*self.views, name))
            if self.snapshot.catalog.is_view(name)
            else self
        )


class Memory:
    """Counts the memory that one stage holds, and raises when it exceeds the limit."""

    def __init__(self, context: Context, stage: str) -> None:
        self._limit = self._left = context.room.stage_bytes
        self._stage = stage

    def take(self, size: int) -> None:
        if not self.try_take(size):
            raise Problem(
                Code.LIMIT_EXCEEDED,
                f"{self._stage} needs more than the {self._limit} bytes of memory that a stage may "
                "use (the stage_bytes setting). Narrow its input, or give it an index.",
            )

    def try_take(self, size: int) -> bool:
        """Take memory, and return whether the stage is still within its limit."""
        self._left -= size
        return self._left >= 0

    def hold(self, stream: Iterable[T]) -> list[T]:
        held = []
        for document in stream:
            self.take(size_of(document))
            held.append(document)
        return held


def checked(documents: Iterable[Document]) -> Documents:
    for document in documents:
        check()
        yield document


def through(stages: list[Stage], documents: Documents) -> Documents:
    for stage in stages:
        documents = stage.run(documents)
    return documents


def paths_read(stages: list[Stage]) -> frozenset[str] | None:
    """Return the input paths that the stages' output depends on, or None if that may be any."""
    paths: frozenset[str] = frozenset()
    for stage in stages:
        if stage.reads is None:
            return None
        paths |= stage.reads
        if not stage.keeps_rest:
            return paths
    return None


def bad(reason: str, number: int) -> Problem:
    return Problem(Code.BAD_PIPELINE, f"{reason}.").numbered(number)


def path_of(raw: str) -> Parts:
    return split_strictly(raw, Code.BAD_PIPELINE)


def joined_reads(compiler: Compiler, paths: Iterable[str]) -> frozenset[str] | None:
    """Return what a compiler's expressions read, with the top-level fields of some other paths."""
    reads = compiler.paths
    return None if reads is None else reads.union(path.partition(".")[0] for path in paths)


def casts_of(snapshot: Snapshot, name: str) -> Casts:
    collection = snapshot.catalog.live.get(name)
    return collection.codec.casts if collection else {}


def collection_in(context: Context, name: str) -> str:
    """Return the full name of a collection in the pipeline's database."""
    try:
        return collection_name(f"{context.database}.{name}")
    except Problem as problem:
        raise problem.numbered(Mongo.InvalidNamespace) from None
