"""A translated statement, as plain data that can be compared and sent to another process.

A *source* is anything whose rows have columns: a collection, a subquery, an `UNNEST`, or the results of
a grouping or of some window functions. Each source has a number that is unique in its statement.
"""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple, Self, TypeAlias

from msgspec import Struct
from msgspec.structs import astuple

from storage.budget import check
from storage.codec.documents import pack, unpack


class Node(Struct, frozen=True, cache_hash=True, array_like=True, tag=True):
    pass


class Constant(Node, frozen=True):
    #: The value is encoded, so that 1, 1.0 and true are different constants.
    packed: bytes

    @classmethod
    def of(cls, value: Any) -> Self:
        return cls(pack({"": value}))

    @property
    def value(self) -> Any:
        return unpack(self.packed)[""]


class Parameter(Node, frozen=True):
    #: This is the name of a `:name`, or the position of a `?` from 0.
    name: str | int


class Column(Node, frozen=True):
    source: int
    #: A number is a position in an array. The row of any source but a collection is an array.
    path: tuple[str | int, ...]


class Call(Node, frozen=True):
    """An operator, or a scalar function."""

    name: str
    arguments: "tuple[Expression, ...]"


class Key(Node, frozen=True):
    """One term of an `ORDER BY`."""

    value: "Expression"
    descends: bool
    nulls_first: bool


class Aggregate(Node, frozen=True):
    name: str
    argument: "Expression"
    is_distinct: bool = False
    order: tuple[Key, ...] = ()


class Frame(Node, frozen=True):
    """The rows of a window. A bound is negative before the current row, and None if there is none."""

    unit: Literal["rows", "range", "groups"] = "range"
    start: int | float | None = None
    end: int | float | None = 0


class Window(Node, frozen=True):
    function: Aggregate | Call
    partition: "tuple[Expression, ...]"
    order: tuple[Key, ...]
    frame: Frame


class Subquery(Node, frozen=True):
    #: It gives its one value, whether it has a row, or an array of its values.
    gives: Literal["value", "exists", "array"]
    plan: "Plan"


Expression: TypeAlias = Constant | Parameter | Column | Call | Aggregate | Window | Subquery


class Table(Node, frozen=True):
    name: str


class Values(Node, frozen=True):
    rows: tuple[tuple[Expression, ...], ...]


class Concatenation(Node, frozen=True):
    """The rows of one subquery, or of several in turn."""

    plans: "tuple[Plan, ...]"


class Where(Node, frozen=True):
    conditions: tuple[Expression, ...]


class Join(Node, frozen=True):
    """Pairs each row with those of another source.

    To *probe* is to run `right` once more, narrowed by the conditions for one row. After `probes` of
    those, all of `right` is read into a hash table. With None, that never happens.
    """

    right: "Plan"
    conditions: tuple[Expression, ...]
    is_outer: bool
    probes: int | None = 0
    #: Whether an index serves a probe, so that probing can go on if the table is too large.
    is_indexed: bool = False


class Unnest(Node, frozen=True):
    """Pairs each row with the elements of an array, each with its position from 1."""

    source: int
    array: Expression
    conditions: tuple[Expression, ...]
    is_outer: bool


class Group(Node, frozen=True):
    """After this step, only its keys and its aggregates can be read."""

    source: int
    keys: tuple[Expression, ...]
    aggregates: tuple[Aggregate, ...]


class Windows(Node, frozen=True):
    source: int
    #: They all have the same partition and order.
    windows: tuple[Window, ...]


class Order(Node, frozen=True):
    keys: tuple[Key, ...]
    #: How many rows the later steps take, if that is known.
    keep: int | None


class Select(Node, frozen=True):
    columns: tuple[Expression, ...]


class Slice(Node, frozen=True):
    skip: int
    count: int | None


Step: TypeAlias = Where | Join | Unnest | Group | Windows | Order | Select | Slice


class Plan(Node, frozen=True):
    source: int
    origin: Table | Values | Concatenation
    steps: tuple[Step, ...] = ()

    def then(self, *steps: Step) -> "Plan":
        return Plan(self.source, self.origin, (*self.steps, *steps))


class Change(Node, frozen=True):
    """What a write does with each row of its plan. But for an insert, the row starts with an `_id`."""

    verb: Literal["insert", "update", "delete"]
    table: str
    #: The field that each value is for. None stands for all the fields of an object.
    fields: tuple[str | None, ...] = ()


class Output(NamedTuple):
    """A column of a query or of a table. With no name it is a *star*: all the fields of a document."""

    name: str | None
    value: Expression
    #: A star's documents come from these collections, and it leaves out these fields.
    tables: tuple[str, ...] = ()
    without: frozenset[str] = frozenset()


class Statement(NamedTuple):
    plan: Plan
    outputs: list[Output]
    #: A query has no change.
    change: Change | None
    is_explained: bool
    #: This has a name for each source, by its number.
    labels: list[str]


#: The time at which the statement began.
NOW = Parameter(-1)
NULL, FALSE, ONE = map(Constant.of, (None, False, 1))
ONE_ROW = Values(((),))


def call(name: str, *arguments: Expression) -> Call:
    return Call(name, arguments)


def parts_of(node: Any) -> Iterator[Node]:
    """Yield the nodes that a node, or a tuple of them, holds directly."""
    check()
    for part in astuple(node) if isinstance(node, Node) else node:
        if isinstance(part, Node):
            yield part
        elif type(part) is tuple:
            yield from parts_of(part)


def nodes_in(root: Any, stops_at: type | tuple[type, ...] = ()) -> Iterator[Any]:
    """Yield a node and all that it holds, but nothing that is inside a node of some kinds."""
    waiting = list(parts_of((root,)))[::-1]
    while waiting:
        yield (node := waiting.pop())
        if not isinstance(node, stops_at):
            waiting += list(parts_of(node))[::-1]


def free_columns(root: Any) -> list[Column]:
    """Return the columns that a node reads from sources that are not within it."""
    nodes = list(nodes_in(root))
    own = {it.source for it in nodes if isinstance(it, Plan | Unnest)}
    return list(dict.fromkeys(it for it in nodes if type(it) is Column and it.source not in own))


def sources_in(root: Any) -> set[int]:
    return {column.source for column in free_columns(root)}


def is_constant(expression: Expression) -> bool:
    return all(isinstance(it, Constant | Parameter | Call) for it in nodes_in(expression))


def dotted(expression: Expression, source: int) -> str | None:
    """Return the path of a source's column as a filter spells it, if it can."""
    if type(expression) is not Column or expression.source != source:
        return None
    names = [
        it for it in expression.path if type(it) is str and it[:1] not in "$" and "." not in it
    ]
    is_plain = len(names) == len(expression.path) > 0 and not any(map(str.isdigit, names))
    return ".".join(names) if is_plain else None


def as_equality(condition: Expression, source: int) -> tuple[Expression, Expression] | None:
    """If a condition equates something of one source with something of others, return those two."""
    if type(condition) is Call and condition.name == "=":
        for own, other in (condition.arguments, condition.arguments[::-1]):
            if (
                sources_in(own) == {source}
                and source not in (others := sources_in(other))
                and others
            ):
                return own, other
    return None
