"""Translating a whole statement: a query, or a write with the query that finds its rows."""

from collections.abc import Callable
from itertools import islice

from sqlglot import exp

from schemas.extjson import show
from storage.query.sql.plan import (
    Aggregate,
    Change,
    Column,
    Expression,
    Select,
    Statement,
    Window,
    dotted,
    nodes_in,
)
from storage.query.sql.translation.calls import forbid
from storage.query.sql.translation.names import Database, Relation, Scope
from storage.query.sql.translation.queries import Queries
from storage.query.sql.translation.syntax import Fault, members, name_of, parse

_MAX_NODES = 200_000


def parameters_of(text: str) -> set[str | int]:
    """Return the names and the positions of a statement's parameters."""
    try:
        tree, _, marks = parse(text)
    except (Fault, RecursionError) as error:
        raise _fault(error).told(text) from None
    return {*marks.values(), *(it.this for it in tree.find_all(exp.Placeholder) if it.this)}


def translate(text: str, database_name: str, database: Database) -> Statement:
    try:
        tree, is_explained, marks = parse(text)
        queries, scope = Queries(marks, database_name), Scope(database)
        scope.is_strict = type(tree) in _TRANSLATORS
        change, relation = _TRANSLATORS.get(type(tree), _query)(queries, tree, scope)
        # Forms such as BETWEEN repeat an operand, so nesting them doubles the plan each time.
        if next(islice(nodes_in(relation.plan), _MAX_NODES, None), None):
            raise Fault(0, "The statement is too complex")
        while queries.unused:
            queries.named(*queries.unused.popitem()[1])
    except (Fault, RecursionError) as error:
        raise _fault(error).told(text) from None
    return Statement(*relation, change, is_explained, queries.labels)


def _fault(error: Exception) -> Fault:
    return error if isinstance(error, Fault) else Fault(0, "The statement is nested too deeply")


def _query(queries: Queries, node: exp.Expr, scope: Scope) -> tuple[Change | None, Relation]:
    return None, queries.query(node, scope)


def _insert(queries: Queries, node: exp.Expr, scope: Scope) -> tuple[Change | None, Relation]:
    target, source, named = members(node, "this", "expression", "with_")
    table, listed = (
        members(target, "this", "expressions") if type(target) is exp.Schema else (target, [])
    )
    if type(table) is not exp.Table or source is None:
        raise Fault(node, "INSERT takes a collection, and then VALUES or a query")
    queries.declare(named, scope)
    relation = queries.query(source, scope.inner())
    fields: list[str | None] = [name_of(it) for it in listed] or [
        it.name for it in relation.outputs
    ]
    if not listed and type(source) is exp.Values:
        if len(fields) > 1:
            raise Fault(table, "INSERT needs the columns' names, unless each row is one object")
        fields = [None]
    if listed and [it.name is None for it in relation.outputs] != [False] * len(listed):
        raise Fault(source, "Each of the listed columns needs one value")
    _require_unique(node, [it for it in fields if it is not None])
    return Change("insert", queries.table_name(table), tuple(fields)), relation


def _matching(queries: Queries, node: exp.Expr, scope: Scope) -> tuple[Change | None, Relation]:
    """Translate an `UPDATE` or a `DELETE`."""
    is_update = type(node) is exp.Update
    table, named, *_ = members(node, "this", "with_", "where", *["expressions"] * is_update)
    if type(table) is not exp.Table or (is_update and not node.expressions):
        raise Fault(node, "This needs a collection" + " and SET" * is_update)
    queries.declare(named, scope)
    item, fields, values = queries.collection(table, scope), [], list[Expression]()
    for each in node.expressions:
        if type(each) is not exp.EQ or not (path := _field(each.this, item.source, scope)):
            raise Fault(each, "SET takes a field's name or dotted path, then = and a value")
        fields.append(path)
        values.append(queries.expression(each.expression, scope))
    _require_unique(node, fields)
    forbid(tuple(values), node, "SET", Aggregate, Window)
    start = queries.filtered(node, scope, [item], [])
    select = Select((Column(item.source, ("_id",)), *values))
    change = Change("update" if is_update else "delete", queries.table_name(table), tuple(fields))
    return change, Relation(start.then(select), [])


def _field(node: exp.Expr, source: int, scope: Scope) -> str | None:
    if not isinstance(node, exp.Column | exp.Dot):
        return None
    names = [name_of(it) for it in node.parts]
    return dotted(
        Column(source, tuple(names[bool(names[1:] and scope.source(names[0])) :])), source
    )


def _require_unique(node: exp.Expr, fields: list[str]) -> None:
    seen = set()
    for name in fields:
        if name in seen:
            raise Fault(node, f"The column {show(name)} is given twice")
        seen.add(name)


_TRANSLATORS: dict[type, Callable[..., tuple[Change | None, Relation]]] = {
    exp.Insert: _insert,
    exp.Update: _matching,
    exp.Delete: _matching,
}
