"""Plans, as plain data, and the query that they answer."""

from dataclasses import dataclass
from typing import NamedTuple

from msgspec import Struct

from schemas.indexes import PRIMARY
from schemas.values import Document
from storage.query.collation import Collation
from storage.query.filter.bounds import Ranges
from storage.query.filter.nodes import And, Filter, Near, paths_of

#: The filter that matches every document. It is a singleton, so callers compare it with `is`.
EVERYTHING = And(())
#: A plan that reads only what it returns is chosen without costing, if at most this many matches
#: are wanted.
PAGE = 1001
#: As a hint, this asks for the order in which a collection keeps its documents, and for no index.
NATURAL = "$natural"


class Query(Struct):
    """A parsed query, with what the planner needs to know about how its matches will be used."""

    filter: Filter
    #: The sort's paths, each with 1 for ascending or -1 for descending.
    sort: tuple[tuple[str, int], ...]
    #: The filter's `$near`, which orders the matches when there is no sort.
    near: Near | None
    #: The paths that the caller will read, or None for whole documents.
    fields: frozenset[str] | None
    #: How many matches the caller will take, if it knows.
    wanted: int | None = None
    #: False when the caller takes matches in any order.
    ordered: bool = True
    collation: Collation | None = None

    @property
    def is_sorted(self) -> bool:
        return bool(self.sort or self.near)

    @property
    def reads(self) -> frozenset[str] | None:
        """The paths that are tested, sorted by or returned; None if that may be any."""
        if self.fields is None or (tested := paths_of(self.filter)) is None:
            return None
        return self.fields.union(tested, (path for path, _ in self.sort))


class KeyStream(NamedTuple):
    """Ranges of an index whose entries all start with `prefix`, and are in order after it."""

    prefix: bytes
    ranges: Ranges


class IndexScan(Struct):
    """Read ranges of an index or of the primary key, merging the streams."""

    index: str
    streams: list[KeyStream]
    #: The part of the filter that the ranges do not enforce, which is tested on each record.
    residual: Filter
    #: How many of the index's fields the ranges narrow.
    bounded: int
    reverse: bool = False
    #: How many of the index's fields are in the streams' prefixes.
    skips: int = 0
    #: The parts of the sort order that the scan provides, as indexes into the list of the sort's
    #: fields followed by `_id`.
    gives: tuple[int, ...] = ()
    #: Whether the scan gives the whole order. If not, matches that tie on `gives` are sorted in
    #: memory.
    complete: bool = True
    #: Whether the entries hold every field that `residual` tests, and (for `covers_fields`) every
    #: field that the caller reads.
    covers_residual: bool = False
    covers_fields: bool = False
    #: Whether one document may have several entries in the ranges.
    repeats: bool = False

    @property
    def ranges(self) -> Ranges:
        if len(self.streams) == 1:
            return self.streams[0].ranges
        return [one for stream in self.streams for one in stream.ranges]

    def describe(self) -> Document:
        sort = "none" if self.complete else "ties" if self.gives else "memory"
        return {
            "access": "index" if index_of(self) else "collection scan",
            "ranges": len(self.ranges),
            "direction": "backward" if self.reverse else "forward",
            "filter": self.residual is not EVERYTHING,
            "covered": self.covers_fields and self.covers_residual,
            "sort": sort,
        }


@dataclass(slots=True)
class RowScan:
    """Test all of a typed collection's rows in a kernel."""

    def describe(self) -> Document:
        return {"access": "vectorised scan"}


@dataclass(slots=True)
class Union:
    """Gather the ids that some scans find, such as those of an `$or`, and fetch them in order."""

    branches: list[IndexScan]

    def describe(self) -> Document:
        branches = [{"index": scan.index, **scan.describe()} for scan in self.branches]
        return {"access": "union", "branches": branches}


@dataclass(slots=True)
class Rings:
    """Read a 2dsphere or 2d index in widening circles, which gives the nearest first."""

    index: str
    #: The keys of the index's leading fields, which come before the cell in the entries to read.
    prefixes: list[bytes]

    def describe(self) -> Document:
        return {"access": "nearest first"}


@dataclass(slots=True)
class Insertions:
    """Read a capped collection in the order in which its documents were inserted, or against it."""

    reverse: bool = False

    def describe(self) -> Document:
        return {"access": "collection scan", "direction": "backward" if self.reverse else "forward"}


@dataclass(slots=True)
class TextScan:
    """Add up the scores that a text index has for some terms, and fetch the documents in order."""

    index: str
    #: What the entries of each term start with.
    heads: list[bytes]
    residual: Filter

    def describe(self) -> Document:
        return {
            "access": "text",
            "terms": len(self.heads),
            "filter": self.residual is not EVERYTHING,
        }


Plan = IndexScan | RowScan | Union | Rings | Insertions | TextScan


def index_of(plan: Plan) -> str | None:
    """Return the index that a plan uses, or None for a full scan. A union gives its first."""
    match plan:
        case IndexScan():
            return plan.index if plan.index != PRIMARY or plan.bounded or plan.gives else None
        case Union():
            return plan.branches[0].index
        case Rings() | TextScan():
            return plan.index
    return None
