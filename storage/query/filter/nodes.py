"""The tree that a filter is parsed into. It knows nothing of storage.

Every leaf is positive: it holds when *some* value at its path passes. MongoDB's negative operators
mean "no value passes", so they are `Not` over a leaf, and evaluators need no rule of their own for
them.
"""

import math
from collections.abc import Callable
from operator import itemgetter
from typing import Any, Literal, TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from native.kernels import Network
from schemas.values import Document
from storage.query.collation import Collation, holds_text
from storage.query.geo.geometry import Geometry, geometries_at
from storage.query.geo.regions import Cap, Circle, Region
from storage.query.geo.sphere import EARTH_METRES, Place
from storage.query.paths import split
from storage.query.patterns import Pattern
from storage.query.text import TextSearch

Comparison: TypeAlias = Literal["$eq", "$gt", "$gte", "$lt", "$lte"]
BitRelation: TypeAlias = Literal["$bitsAllSet", "$bitsAllClear", "$bitsAnySet", "$bitsAnyClear"]
NetworkRelation: TypeAlias = Literal["$contains", "$within", "$overlaps"]


class And(Struct, frozen=True):
    children: "tuple[Filter, ...]"


class Or(Struct, frozen=True):
    children: "tuple[Filter, ...]"


class Not(Struct, frozen=True):
    child: "Filter"


class Compare(Struct, frozen=True):
    path: str
    op: Comparison
    value: Any
    #: A leaf has a collation only if its operand holds text.
    collation: Collation | None = None


class In(Struct, frozen=True):
    path: str
    values: tuple[Any, ...]
    collation: Collation | None = None


class Exists(Struct, frozen=True):
    path: str


class HasType(Struct, frozen=True):
    path: str
    names: frozenset[str]


class Matches(Struct, frozen=True):
    path: str
    pattern: Pattern


class Mod(Struct, frozen=True):
    path: str
    divisor: int
    remainder: int


class Bits(Struct, frozen=True):
    path: str
    op: BitRelation
    #: The bits to test, as (shift, mask) pairs, so that a high bit does not need a huge integer.
    masks: tuple[tuple[int, int], ...]


class NetworkTest(Struct, frozen=True):
    """The network at `path` contains, is within or overlaps `network`."""

    path: str
    op: NetworkRelation
    network: Network


class Size(Struct, frozen=True):
    path: str
    size: int


class ElemMatch(Struct, frozen=True):
    """One element of the array at `path` meets all of `child`."""

    path: str
    child: "Filter"
    #: If true, `child` tests the element itself, and its leaves have the path "". If false, `child`
    #: tests the element's fields.
    on_values: bool


class GeoTest(Struct, frozen=True):
    path: str
    region: Region


class Near(Struct, frozen=True):
    """Some place or shape at `path` is from `least` to `most` away. It also orders the answer."""

    path: str
    centre: Place
    least: float
    most: float
    #: Distances are in the units of a plane if this is true, and otherwise in metres on the sphere.
    is_flat: bool = False

    @property
    def region(self) -> Cap | Circle:
        return (
            Circle(self.centre, self.most)
            if self.is_flat
            else Cap(self.centre, self.most / EARTH_METRES)
        )

    def distance_to(self, it: Geometry) -> float:
        """Return the distance to a place or a shape if that is in range, and otherwise infinity."""
        if not isinstance(it, Place):
            far = math.inf if self.is_flat else it.angle(self.centre) * EARTH_METRES
        elif self.is_flat:
            far = math.dist(self.centre, it)
        else:
            far = self.centre.angle(it) * EARTH_METRES if it.is_on_earth else math.inf
        return far if self.least <= far <= self.most else math.inf

    def nearest(self, document: Document) -> tuple[float, Any]:
        """Return the least `distance_to` in a document, and the value that is so far away."""
        found = (
            (self.distance_to(it), value) for it, value in geometries_at(document, split(self.path))
        )
        return min(found, key=itemgetter(0), default=(math.inf, None))

    def distance(self, document: Document) -> float:
        return self.nearest(document)[0]


class Expr(Struct, frozen=True):
    """An aggregation expression or another test, which is evaluated against the whole document."""

    evaluate: Callable[[Document], Any]
    paths: frozenset[str] | None
    #: Whether it reads a variable of an enclosing `let`.
    correlated: bool
    #: A `$text` has this. It can be evaluated only once it has been given its index.
    text: TextSearch | None = None


#: These leaves test an array as a whole. Other leaves are also applied to each of its elements.
ArrayLeaf: TypeAlias = Size | ElemMatch
Leaf: TypeAlias = (
    Compare
    | In
    | Exists
    | HasType
    | Matches
    | Mod
    | Bits
    | NetworkTest
    | GeoTest
    | Near
    | ArrayLeaf
)
Filter: TypeAlias = And | Or | Not | Leaf | Expr


def leaves_of(filter: Filter) -> list[Leaf | Expr]:
    if isinstance(filter, Not):
        return leaves_of(filter.child)
    if not isinstance(filter, (And, Or)):
        return [filter]
    leaves = []
    for child in filter.children:
        leaves += leaves_of(child)
    return leaves


def seen_in(filter: Filter, collation: Collation | None) -> Filter:
    """Return a filter as an index of some collation can use it. It is only for finding ranges.

    A leaf that compares text in another order is replaced by one that no index understands.
    """
    match filter:
        case And(children) | Or(children):
            return type(filter)(tuple(seen_in(child, collation) for child in children))
        case Not(child) | ElemMatch(child=child):
            return replace(filter, child=seen_in(child, collation))
        case Compare(value=operand) | In(values=operand) if filter.collation != collation:
            return _OPAQUE if holds_text(operand) else filter
        case Matches() if collation:
            return _OPAQUE
    return filter


_OPAQUE = Expr(bool, None, False)


def paths_of(filter: Filter) -> frozenset[str] | None:
    """Return the dotted paths that a filter reads, or None if it may read any path.

    A path stands for its whole value, including the fields nested in it.
    """
    paths: set[str] = set()
    for leaf in leaves_of(filter):
        if not isinstance(leaf, Expr):
            paths.add(leaf.path)
        elif leaf.paths is None:
            return None
        else:
            paths |= leaf.paths
    return frozenset(paths)
