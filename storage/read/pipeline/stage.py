"""A parsed pipeline stage, the context in which it runs, and its memory limit."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

from schemas.errors import Code, Problem
from schemas.values import Casts, Document
from storage.budget import check
from storage.engine.store import Snapshot
from storage.query.expressions.accumulators import size_of

Documents: TypeAlias = Iterator[Document]


@dataclass(frozen=True, slots=True)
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


@dataclass(frozen=True, slots=True)
class Context:
    """The snapshot, limits and helpers that the stages of one pipeline share."""

    snapshot: Snapshot
    #: The database in which a `$lookup` finds its `from` collection.
    database: str
    stage_bytes: int
    #: The collection's operand casts. They are empty after any stage that may change fields.
    casts: Casts
    #: With these two functions, `$lookup` and `$facet` parse and run their nested pipelines.
    parse: "Callable[[Context, Any], list[Stage]]"
    select: "Callable[[Context, str, list[Stage]], Documents]"


class Memory:
    """Counts the memory that one stage holds, and raises when it exceeds the limit."""

    def __init__(self, context: Context, stage: str) -> None:
        self._limit = self._left = context.stage_bytes
        self._stage = stage

    def take(self, size: int) -> None:
        self._left -= size
        if self._left < 0:
            raise Problem(
                Code.LIMIT_EXCEEDED,
                f"{self._stage} needs more than the {self._limit} bytes of memory that a stage may "
                "use (the stage_bytes setting). Narrow its input, or give it an index.",
            )

    def hold(self, stream: Documents) -> list[Document]:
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


def bad(reason: str) -> Problem:
    return Problem(Code.BAD_PIPELINE, f"{reason}.")
