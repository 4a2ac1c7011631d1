"""What the names in a statement mean.

A document collection declares no columns. So when a bare name could belong to several things, the data
decides: a collection has the column if any of its documents has the field.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from sqlglot import exp

from schemas.definitions import split_name
from schemas.extjson import show
from storage.budget import check
from storage.query.sql.plan import (
    NULL,
    Column,
    Constant,
    Expression,
    Output,
    Plan,
    call,
    sources_in,
)
from storage.query.sql.translation.syntax import Fault


class Database(Protocol):
    """What a translation may ask about the collections, and about the values of parameters."""

    def fields(self, table: str) -> list[str] | None:
        """Return a typed collection's columns, or else None. Refuse a name that cannot be read."""

    def has_field(self, table: str, name: str) -> bool: ...

    def size(self, table: str, source: int, conditions: tuple[Expression, ...]) -> float:
        """Estimate how many rows meet some conditions."""

    def indexed(self, table: str) -> dict[str, bool]:
        """Return the paths that an index can seek, each with whether its values are unique."""

    def value(self, constant: Expression) -> Any: ...


class Relation(NamedTuple):
    plan: Plan
    outputs: list[Output]


@dataclass
class Source:
    """One item of a `FROM`."""

    alias: str | None
    outputs: list[Output]
    #: This is a collection's name. In a query, the names that its schema lacks are NULL.
    table: str | None = None
    #: Whether its columns hide others of the same name, as those of a bare `UNNEST` do.
    hides: bool = False
    #: `USING` has merged these columns into those of an earlier source.
    merged: frozenset[str] = frozenset()

    def star(self, is_qualified: bool) -> list[Output]:
        merged = frozenset() if is_qualified else self.merged
        if not merged:
            return self.outputs
        kept = (it for it in self.outputs if it.name not in merged)
        return [it._replace(without=it.without | merged) for it in kept]


def inside(value: Expression, *path: str | int) -> Expression:
    if type(value) is Column:
        return Column(value.source, (*value.path, *path))
    return call("at", value, *map(Constant.of, path)) if path else value


def as_source(number: int, outputs: list[Output]) -> list[Output]:
    """Return a query's outputs as the columns of the source that its rows become."""
    return [it._replace(value=Column(number, (place,))) for place, it in enumerate(outputs)]


@dataclass
class Scope:
    """The names that one query can see."""

    database: Database
    outer: "Scope | None" = None
    #: These are the subqueries that `WITH` has named, each with the scope that it was written in.
    named: "dict[str, tuple[exp.Expr, Scope]]" = field(default_factory=dict)
    sources: list[Source] = field(default_factory=list)
    #: These are the names that `AS` gives in the query's `SELECT`.
    aliases: dict[str, Expression] = field(default_factory=dict)
    windows: dict[str, exp.Expr] = field(default_factory=dict)
    #: In a write, a name that a schema lacks is a fault, since a slip there would change the wrong rows.
    is_strict: bool = False

    def inner(self) -> "Scope":
        return Scope(self.database, self, self.named, is_strict=self.is_strict)

    def sibling(self) -> "Scope":
        """Return the scope of a subquery in `FROM` or `WITH`, which cannot see this query's tables."""
        return Scope(self.database, self.outer, self.named, is_strict=self.is_strict)

    def own_sources(self) -> set[int]:
        """Return the numbers of this query's sources, and none of an enclosing query's."""
        return sources_in(tuple(it.value for source in self.sources for it in source.outputs))

    def source(self, alias: str) -> Source | None:
        own = next((it for it in self.sources if it.alias == alias), None)
        return own or (self.outer.source(alias) if self.outer else None)

    def column(self, node: exp.Expr, names: list[str]) -> Expression:
        if len(names) > 1 and not self.source(names[0]):
            for it in self.sources:
                database, name = split_name(it.table or "")
                if names[2:] and names[:2] == [database, name] == [database, it.alias]:
                    return self.column(node, names[1:])
                if names[0] == name:
                    raise Fault(node, f"The table {show(name)} goes by {show(it.alias)} here")
        if len(names) > 1 and (source := self.source(names[0])):
            found = self.find(node, names[1], [source], is_qualified=True, is_last=True)
            return inside(self._required(node, names[1], found, [source]), *names[2:])
        return inside(self._bare(node, names[0]), *names[1:])

    def find(
        self, node: exp.Expr, name: str, sources: list[Source], is_qualified: bool, is_last: bool
    ) -> Expression | None:
        """Return the column of a name. `is_last` says that the name can mean nothing else."""
        check()
        outputs = [it for source in sources for it in source.star(is_qualified)]
        found = [it.value for it in outputs if it.name == name]
        stars = [it for it in outputs if it.name is None and name not in it.without]
        # The name of an `UNNEST` often repeats that of its array, which it then hides.
        unnamed = (it for source in sources if source.hides for it in source.outputs)
        if len(hiding := [it.value for it in unnamed if it.name == name]) == 1:
            return hiding[0]
        if found and len(sources) == 1:
            stars = []
        if found or len(stars) > 1 or not is_last:
            stars = [it for it in stars if any(self.database.has_field(t, name) for t in it.tables)]
        found += [inside(it.value, name) for it in stars]
        if len(found) > 1:
            raise Fault(
                node, f"Several columns are named {show(name)}, so this needs a table's name"
            )
        return found[0] if found else None

    def _bare(self, node: exp.Expr, name: str) -> Expression:
        scope: Scope | None = self
        seen = list[Source]()
        while scope:
            alias = self.aliases.get(name) if scope is self else None
            is_last = not (alias or seen or (scope.outer and scope.outer.has_sources))
            if found := self.find(node, name, scope.sources, False, is_last) or alias:
                return self._unless_doubtful(node, name, found, seen)
            seen += scope.sources
            scope = scope.outer
        return self._required(node, name, None, seen)

    def _unless_doubtful(
        self, node: exp.Expr, name: str, found: Expression, passed: list[Source]
    ) -> Expression:
        """A field that a subquery's own documents happen to lack is not taken from an enclosing query."""
        tables = [table for source in passed for it in source.outputs for table in it.tables]
        if any(self.database.has_field(table, "_id") for table in tables):
            reason = (
                f"Only an enclosing query has the field {show(name)}, so this needs a table's name"
            )
            raise Fault(node, reason)
        return NULL if tables else found

    @property
    def has_sources(self) -> bool:
        return bool(self.sources or (self.outer and self.outer.has_sources))

    def _required(
        self, node: exp.Expr, name: str, found: Expression | None, sources: list[Source]
    ) -> Expression:
        is_open = any(
            (it.table and not self.is_strict) or any(o.name is None for o in it.outputs)
            for it in sources
        )
        if not (found or is_open):
            raise Fault(node, f"There is no column {show(name)}")
        return found or NULL
