"""What a stage is, and what it runs in."""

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
    name: str
    spec: Any
    #: It changes no document that it is given, since `$facet` and `$lookup` share them.
    run: Callable[[Documents], Documents]
    #: The paths that it reads, or None for any.
    reads: frozenset[str] | None = frozenset()
    #: Whether fields that it does not read reach the next stage.
    keeps_rest: bool = True
    #: True if the order of its input matters, False if it makes its own, None if it passes it on.
    needs_order: bool | None = None
    #: Whether it reads a variable of an enclosing `$lookup`.
    correlated: bool = False


@dataclass(frozen=True, slots=True)
class Context:
    snapshot: Snapshot
    #: Where a `$lookup`'s bare name is looked for.
    database: str
    stage_bytes: int
    #: The collection's, for as long as the stages leave its fields as they are.
    casts: Casts
    #: How stages that hold pipelines parse them, and run them on a collection.
    parse: "Callable[[Context, Any], list[Stage]]"
    select: "Callable[[Context, str, list[Stage]], Documents]"


class Memory:
    """What one stage holds."""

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
    """Return the paths of their input that the stages' output rests on."""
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
