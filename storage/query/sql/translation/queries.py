"""Translating queries: `SELECT`, `VALUES`, and the operations on sets."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

from sqlglot import exp

from schemas.definitions import collection_name
from schemas.errors import Problem
from schemas.extjson import show
from storage.query.sql import plan
from storage.query.sql.plan import (
    NULL,
    Aggregate,
    Column,
    Concatenation,
    Constant,
    Expression,
    Group,
    Output,
    Plan,
    Step,
    Subquery,
    Table,
    Values,
    Window,
    call,
    free_columns,
    nodes_in,
    parts_of,
)
from storage.query.sql.translation.calls import Calls, forbid
from storage.query.sql.translation.joins import Item, Joins, conjuncts, where
from storage.query.sql.translation.names import Relation, Scope, Source, as_source
from storage.query.sql.translation.syntax import Fault, alias_of, members, name_of, unsupported

_MAX_SOURCES, _MAX_JOINED = 2000, 32
_JOINS = (("", ""), ("", "INNER"), ("", "CROSS"), ("LEFT", ""), ("LEFT", "OUTER"))
_ENDINGS = ("with_", "order", "limit", "offset")


class Queries(Calls):
    def __init__(self, marks: dict[int, int], database: str) -> None:
        super().__init__(marks)
        self._database = database
        #: This has a name for each source, by its number.
        self.labels: list[str] = []
        #: These subqueries of a `WITH` have not been translated, and so not been checked.
        self.unused: dict[int, tuple[exp.Expr, Scope]] = {}

    def query(self, node: exp.Expr, scope: Scope) -> Relation:
        """Translate a query in a scope of its own."""
        self.declare(node.args.get("with_"), scope)
        if type(node) is exp.Select:
            return self._select(node, scope)
        if type(node) is exp.Subquery:
            relation = self.query(members(node, "this", "alias", *_ENDINGS)[0], scope.inner())
        elif isinstance(node, exp.SetOperation):
            relation = self._combined(node, scope)
        elif type(node) is exp.Values:
            relation = self._values(node, scope)
        else:
            raise unsupported(node)
        if not any(map(node.args.get, _ENDINGS[1:])):
            return relation
        start, outputs = self._nested(node, [relation])
        scope.sources = [Source(None, outputs)]
        return self._finished(node, scope, start, outputs)

    def declare(self, node: exp.Expr | None, scope: Scope) -> None:
        """Take in a `WITH`. Its subqueries are translated wherever they are used."""
        own = set()
        for each in members(node, "expressions")[0] if node else []:
            if (name := alias_of(members(each, "alias", "this")[0])[0]) is None or name in own:
                raise Fault(each, "Each subquery of a WITH needs a name of its own")
            own.add(name)
            before = scope.sibling()
            scope.named = scope.named | {name: (each, before)}
            self.unused[id(each)] = each, before

    def table_name(self, node: exp.Expr) -> str:
        *parts, _ = members(node, "catalog", "db", "this", "alias")
        name = ".".join(name_of(it) for it in parts if it)
        try:
            return collection_name(name if "." in name else f"{self._database}.{name}")
        except Problem as problem:
            raise Fault(node, problem.detail.removesuffix(".")) from None

    def collection(self, node: exp.Expr, scope: Scope) -> Item:
        name, (alias, columns) = self.table_name(node), alias_of(node.args.get("alias"))
        if columns:
            raise Fault(node, "A collection's columns cannot be renamed")
        number, fields = self._number(node, alias or node.name), scope.database.fields(name)
        outputs = [Output(it, Column(number, (it,))) for it in fields or ()]
        whole = Output(None, Column(number, ()), (name,))
        self._add(node, scope, Source(alias or node.name, outputs or [whole], name))
        return Item(number, Table(name))

    def filtered(
        self, node: exp.Expr, scope: Scope, items: list[Item], conditions: list[Expression]
    ) -> Plan:
        """Return the plan that joins some items, and applies the node's `WHERE`."""
        if clause := node.args.get("where"):
            conditions += self._conditions(clause.this, scope, "WHERE")
        return Joins(scope.database, items, conditions).plan(self._number(node, ""))

    def _number(self, node: exp.Expr, label: str) -> int:
        if len(self.labels) == _MAX_SOURCES:
            raise Fault(node, "The statement has too many tables and subqueries")
        self.labels.append(label)
        return len(self.labels) - 1

    def _add(self, node: exp.Expr, scope: Scope, source: Source) -> None:
        if source.alias and any(it.alias == source.alias for it in scope.sources):
            raise Fault(node, f"Two tables are named {show(source.alias)}, so one needs an alias")
        if len(scope.sources) == _MAX_JOINED:
            raise Fault(node, f"A query joins at most {_MAX_JOINED} tables")
        scope.sources.append(source)

    def _conditions(self, node: exp.Expr, scope: Scope, clause: str) -> list[Expression]:
        forbid(condition := self.expression(node, scope), node, clause, Aggregate, Window)
        return conjuncts(condition)

    # The items of a FROM.

    def _from(self, node: exp.Expr, scope: Scope) -> tuple[list[Item], list[Expression]]:
        first, joins = node.args.get("from_"), node.args.get("joins") or []
        if not first and joins:
            raise Fault(joins[0], "A join needs a FROM")
        items, conditions = [self._item(first.this, scope)] if first else [], []
        for join in joins:
            this, side, kind, on, using = members(join, "this", "side", "kind", "on", "using")
            if (side or "", kind or "") not in _JOINS:
                raise Fault(join, f"A {side or kind} join is not supported")
            item = self._item(this, scope)
            own = self._conditions(on, scope, "ON") if on else []
            own += [self._using(it, scope) for it in using or []]
            items.append(item._replace(outer=tuple(own)) if side else item)
            conditions += [] if side else own
        return items, conditions

    def _using(self, node: exp.Expr, scope: Scope) -> Expression:
        name, (*earlier, last) = name_of(node), scope.sources
        sides = [scope.find(node, name, it, False, True) for it in (earlier, [last])]
        if None in sides:
            raise Fault(node, f"Both sides of the join need the column {show(name)}")
        last.merged |= {name}
        return call("=", *filter(None, sides))

    def _item(self, node: exp.Expr, scope: Scope) -> Item:
        alias, columns = alias_of(node.args.get("alias"))
        if type(node) is exp.Unnest:
            return self._unnest(node, scope, alias, columns)
        if type(node) is not exp.Table:
            relation = self.query(node, scope.sibling())
        elif node.db or node.name not in scope.named:
            return self.collection(node, scope)
        else:
            relation, alias = (
                self.named(*scope.named[members(node, "this", "alias")[0].name]),
                alias or node.name,
            )
        start, outputs = self._nested(node, [_renamed(node, relation, columns)], alias or "")
        self._add(node, scope, Source(alias, outputs))
        return Item(start.source, start.origin)

    def named(self, node: exp.Expr, scope: Scope) -> Relation:
        self.unused.pop(id(node), None)
        return _renamed(node, self.query(node.this, scope.inner()), alias_of(node.args["alias"])[1])

    def _unnest(self, node: exp.Expr, scope: Scope, alias: str | None, columns: list[str]) -> Item:
        arrays, position, _, _ = members(node, "expressions", "offset", "alias", "offset_base")
        if len(arrays) != 1 or len(columns) > 1 or node.args.get("offset_base") is not None:
            raise Fault(node, "UNNEST takes one array, and may be WITH ORDINALITY")
        forbid(array := self.expression(arrays[0], scope), node, "UNNEST", Aggregate, Window)
        names = [columns[0] if columns else alias or "unnest"]
        names += ["ordinality" if position is True else name_of(position)] if position else []
        number = self._number(node, alias or "unnest")
        outputs = as_source(number, [Output(name, NULL) for name in names])
        self._add(node, scope, Source(alias if columns else None, outputs, hides=not columns))
        return Item(number, array)

    def _nested(
        self, node: exp.Expr, relations: list[Relation], label: str = ""
    ) -> tuple[Plan, list[Output]]:
        """Return the plan that reads the rows of some queries in turn, and its columns."""
        number = self._number(node, label)
        shapes = {tuple(it.name is None for it in relation.outputs) for relation in relations}
        if len(shapes) > 1:
            raise Fault(node, "Both sides must have as many columns; name them in place of *")
        outputs = [
            them[0]._replace(tables=tuple(table for it in them for table in it.tables))
            for them in zip(*(it.outputs for it in relations), strict=True)
        ]
        origin = Concatenation(tuple(it.plan for it in relations))
        return Plan(number, origin), as_source(number, outputs)

    # Queries.

    def _values(self, node: exp.Expr, scope: Scope) -> Relation:
        listed = members(node, "expressions", "alias", *_ENDINGS)[0]
        rows = tuple(self.each(members(it, "expressions")[0], scope) for it in listed)
        forbid(rows, node, "VALUES", Aggregate, Window)
        for row, place in zip(rows, listed, strict=True):
            if not row or len(row) != len(rows[0]):
                raise Fault(place, "Each row of VALUES needs as many values")
        number = self._number(node, "")
        names = [Output(f"column{n}", NULL) for n in range(1, len(rows[0]) + 1)]
        return Relation(Plan(number, Values(rows)), names)

    def _combined(self, node: exp.Expr, scope: Scope) -> Relation:
        *sides, is_distinct = members(node, "this", "expression", "distinct", *_ENDINGS)[:3]
        relations, is_union = (
            [self.query(it, scope.inner()) for it in sides],
            type(node) is exp.Union,
        )
        if not is_union and not is_distinct:
            raise Fault(sides[1], f"{node.key.upper()} ALL is not supported")
        if not is_union:  # Each row is marked with its side, and then equal rows are grouped.
            relations = [self._marked(node, it, side) for side, it in enumerate(relations)]
        start, outputs = self._nested(sides[1], relations)
        if not is_distinct:
            return Relation(start, outputs)
        tests: dict[Aggregate, int] = {}
        if not is_union:
            mark = outputs.pop().value
            tests = {
                Aggregate("min", mark): 0,
                Aggregate("max", mark): int(type(node) is exp.Intersect),
            }
        columns = tuple(it.value for it in outputs)
        kept = where([call("=", it, Constant.of(side)) for it, side in tests.items()])
        group = Group(self._number(node, ""), columns, tuple(tests))
        return Relation(start.then(group, *kept, plan.Select(columns)), outputs)

    def _marked(self, node: exp.Expr, relation: Relation, side: int) -> Relation:
        start, outputs = self._nested(node, [relation])
        outputs.append(Output("", Constant.of(side)))
        return Relation(start.then(plan.Select(tuple(it.value for it in outputs))), outputs)

    def _select(self, node: exp.Expr, scope: Scope) -> Relation:
        clauses = ("distinct", "from_", "joins", "where", "group", "having", *_ENDINGS)
        listed, windows, *_ = members(node, "expressions", "windows", *clauses)
        if not listed:
            raise Fault(node, "SELECT needs something to select")
        scope.windows = {name_of(it.this): it for it in windows or []}
        items, conditions = self._from(node, scope)
        outputs, aliases = [], dict[str, Expression]()
        for each in listed:
            outputs += self._outputs(each, scope)
            if type(each) is exp.Alias:
                aliases.setdefault(each.alias, outputs[-1].value)
        scope.aliases = aliases
        return self._finished(node, scope, self.filtered(node, scope, items, conditions), outputs)

    def _outputs(self, node: exp.Expr, scope: Scope) -> list[Output]:
        if type(node) is exp.Star and scope.sources:
            members(node)
            return [it for source in scope.sources for it in source.star(False)]
        if type(node) is exp.Column and type(node.this) is exp.Star:
            members(members(node, "this", "table")[0])
            if not (source := scope.source(node.table)):
                raise Fault(node, f"There is no table {show(node.table)}")
            return source.star(True)
        if type(node) is exp.Alias:
            value, name = members(node, "this", "alias")
            return [Output(name_of(name), self.expression(value, scope))]
        value = self.expression(node, scope)
        is_named = isinstance(node, exp.Column | exp.Dot)
        return [
            Output(
                node.name if is_named else node.sql(normalize_functions=False, comments=False),
                value,
            )
        ]

    def _finished(
        self, node: exp.Expr, scope: Scope, start: Plan, outputs: list[Output]
    ) -> Relation:
        """Add the steps from `GROUP BY` to `LIMIT`."""
        columns = tuple(it.value for it in outputs)
        keys = self.keys(node.args.get("order"), lambda it: self._term(it, scope, outputs, True))
        steps = [*self._grouped(node, scope, outputs, (columns, keys))]
        windows = dict.fromkeys(
            it for it in nodes_in((columns, keys), Subquery) if type(it) is Window
        )
        for _, alike in groupby(windows, lambda it: (it.partition, it.order)):
            steps.append(plan.Windows(self._number(node, ""), tuple(alike)))
        if distinct := node.args.get("distinct") if type(node) is exp.Select else None:
            members(distinct)
            if any(it.value not in columns for it in keys):
                raise Fault(
                    node.args["order"], "With DISTINCT, ORDER BY takes only what is selected"
                )
            steps.append(Group(self._number(node, ""), tuple(dict.fromkeys(columns)), ()))
        skip, count = self._extent(node, scope)
        if keys:
            steps.append(
                plan.Order(keys, None if count is None else min(skip + count, 1 << 62) or 1)
            )
        steps.append(plan.Select(columns))
        if skip or count is not None:
            steps.append(plan.Slice(skip, count))
        return Relation(start.then(*steps), outputs)

    def _term(
        self, node: exp.Expr, scope: Scope, outputs: list[Output], is_order: bool
    ) -> Expression:
        """Translate a term of `GROUP BY` or `ORDER BY`, which may be an output's position or name."""
        if isinstance(node, exp.Literal | exp.Neg) and node.is_int:
            place = int(node.to_py())
            if not 0 < place <= len(outputs) or any(it.name is None for it in outputs[:place]):
                raise Fault(node, "No column is known to be at this position")
            return outputs[place - 1].value
        if is_order and type(node) is exp.Column and not node.table:
            if len(named := {it.value for it in outputs if it.name == node.name}) > 1:
                raise Fault(node, f"Several columns are named {show(node.name)}")
            if named:
                return named.pop()
        return self.expression(node, scope)

    def _grouped(
        self, node: exp.Expr, scope: Scope, outputs: list[Output], used: Any
    ) -> Iterator[Step]:
        clause, having = node.args.get("group"), node.args.get("having")
        conditions = conjuncts(self.expression(having.this, scope)) if having else []
        forbid(tuple(conditions), having or node, "HAVING", Window)
        used = (used, tuple(conditions))
        aggregates = tuple(dict.fromkeys(_aggregates(used)))
        if not (clause or having or aggregates):
            return
        terms = members(clause, "expressions")[0] if clause else []
        if clause and not terms:
            raise Fault(clause, "GROUP BY needs something to group by")
        keys = dict.fromkeys(self._term(it, scope, outputs, False) for it in terms)
        forbid(tuple(keys), clause or node, "GROUP BY", Aggregate, Window)
        own = scope.own_sources()
        for column in list(_ungrouped(used, keys)):
            # An `_id` decides all its document's fields.
            if Column(column.source, ("_id",)) in keys:
                keys[column] = None
            elif column.source in own:
                reason = "This must be in the GROUP BY, or inside an aggregate"
                raise Fault(self.places.get(column, node), reason)
        yield Group(self._number(node, ""), tuple(keys), aggregates)
        yield from where(conditions)

    def _extent(self, node: exp.Expr, scope: Scope) -> tuple[int, int | None]:
        offset, limit, count = node.args.get("offset"), node.args.get("limit"), None
        if type(limit) is exp.Fetch:
            given, options, _ = members(limit, "count", "limit_options", "direction")
            members(options or exp.LimitOptions(), "rows")
            count = self.amount(given, scope) if given else 1
        elif limit:
            count = self.amount(members(limit, "expression")[0], scope)
        return self.amount(members(offset, "expression")[0], scope) if offset else 0, count


def _renamed(node: exp.Expr, relation: Relation, names: list[str]) -> Relation:
    if not names:
        return relation
    if len(names) != len(relation.outputs) or any(it.name is None for it in relation.outputs):
        raise Fault(node, "This needs one name for each column of its query")
    return Relation(relation.plan, [Output(name, NULL) for name in names])


def _is_of_grouping(part: Any, parent: Any) -> bool:
    """Whether a node is a grouping's aggregate. One that a window applies belongs to that window."""
    return type(part) is Aggregate and not (type(parent) is Window and part is parent.function)


def _aggregates(root: Any) -> Iterator[Any]:
    for part in parts_of(root):
        if _is_of_grouping(part, root):
            yield part
        elif type(part) is not Subquery:
            yield from _aggregates(part)


def _ungrouped(root: Any, keys: dict[Expression, None]) -> Iterator[Column]:
    for part in parts_of(root):
        if part in keys or _is_of_grouping(part, root):
            continue
        if isinstance(part, Column | Subquery):
            yield from (it for it in free_columns(part) if it not in keys)
        else:
            yield from _ungrouped(part, keys)
