"""Translating calls of scalar, aggregate and window functions."""

import math
from collections.abc import Callable
from typing import Any

from sqlglot import exp

from schemas.extjson import show
from storage.query.sql.aggregates import AGGREGATES
from storage.query.sql.plan import (
    NOW,
    NULL,
    ONE,
    Aggregate,
    Call,
    Constant,
    Expression,
    Frame,
    Subquery,
    Window,
    call,
    nodes_in,
    sources_in,
)
from storage.query.sql.scalars import DATE_PARTS, FUNCTIONS, Function
from storage.query.sql.translation.expressions import Expressions
from storage.query.sql.translation.names import Scope
from storage.query.sql.translation.syntax import Fault, members, name_of, unsupported

#: These scalar functions stand for other expressions.
_SHORTHANDS = {
    "coalesce": Function(lambda *them: call("coalesce", *them), 1, math.inf),
    "ifnull": Function(lambda *them: call("coalesce", *them), 2, 2),
    "nullif": Function(lambda one, other: call("case", call("=", one, other), NULL, one), 2, 2),
    "iif": Function(lambda *them: call("case", *them), 3, 3),
    "now": Function(lambda: NOW, 0, 0),
}
_COMMA = Constant.of(",")
_JOINED = Function(lambda array, separator=_COMMA: call("array_to_string", array, separator), 1, 2)
#: Each of these is an aggregate of its first argument, and then a function of that and the others.
_DERIVED = {
    **{name: (name, Function(lambda it: it, 1, 1)) for name in AGGREGATES},
    "stddev": ("stddev_samp", Function(lambda it: it, 1, 1)),
    "variance": ("var_samp", Function(lambda it: it, 1, 1)),
    "group_concat": ("array_agg", _JOINED),
    "string_agg": ("array_agg", _JOINED),
}
#: These functions need a window. Each takes at least and at most so many arguments.
_POSITIONAL = {
    **dict.fromkeys(("row_number", "rank", "dense_rank", "percent_rank", "cume_dist"), (0, 0)),
    **dict.fromkeys(("ntile", "first_value", "last_value"), (1, 1)),
    **dict.fromkeys(("lag", "lead"), (1, 3)),
    "nth_value": (2, 2),
}


def forbid(expression: Any, node: exp.Expr, clause: str, *kinds: type) -> None:
    """Refuse an expression that holds a window, or also an aggregate."""
    for it in nodes_in(expression, Subquery):
        if type(it) in kinds:
            raise Fault(
                node, f"{clause} cannot hold {'a window' if type(it) is Window else 'an aggregate'}"
            )


class Calls(Expressions):
    def function(self, node: exp.Expr, scope: Scope) -> Expression:
        window, condition = None, None
        if type(node) is exp.Window:
            window, node = node, node.this
        if type(node) is exp.Filter:
            node, where = members(node, "this", "expression")
            condition = self.expression(where.this, scope)
        if type(node) is not exp.Anonymous:
            raise unsupported(node)
        name, given = node.name.lower(), node.expressions
        if name in _DERIVED:
            return self._aggregate(node, condition, window, scope)
        arguments = self.each(given[1:] if (unit := _bare_unit(name, given)) else given, scope)
        arguments = (unit, *arguments) if unit else arguments
        if name in _POSITIONAL and window and not condition:
            _count(node, arguments, *_POSITIONAL[name])
            return self._window(Call(name, arguments), window, scope)
        if name in _POSITIONAL or window or condition:
            raise Fault(
                node,
                f"{show(name)} {'takes no such clause' if window or condition else 'needs OVER'}",
            )
        if (
            not (name.isidentifier() and (found := _SHORTHANDS.get(name) or FUNCTIONS.get(name)))
            or "cast" in name
        ):
            raise Fault(node, f"There is no function {show(name)}")
        _count(node, arguments, found.least, found.most)
        for argument, read in zip(arguments, found.readers):  # noqa: B905
            if type(argument) is Constant and argument != NULL and read(argument.value) is None:
                raise Fault(node, f"{show(name)} cannot take {show(argument.value)} there")
        return found.apply(*arguments) if name in _SHORTHANDS else Call(name, arguments)

    def _aggregate(
        self, node: exp.Expr, condition: Expression | None, window: exp.Expr | None, scope: Scope
    ) -> Expression:
        (name, finish), given, order = _DERIVED[node.name.lower()], list(node.expressions), None
        if given and type(given[-1]) is exp.Order:
            order, given[-1] = given[-1], given[-1].this
        if is_distinct := len(given) == 1 and type(given[0]) is exp.Distinct:
            [given] = members(given[0], "expressions")
        is_all = name == "count" and not is_distinct and list(map(type, given)) == [exp.Star]
        arguments = (ONE, *members(given[0])) if is_all else self.each(given, scope)
        _count(node, arguments, finish.least, finish.most)
        value = call("case", condition, arguments[0], NULL) if condition else arguments[0]
        keys = self.keys(order, lambda it: self.expression(it, scope))
        aggregate = Aggregate(name, value, is_distinct, keys)
        if window:
            return finish.apply(self._window(aggregate, window, scope), *arguments[1:])  # type: ignore[no-any-return]
        forbid((value, keys), node, "An aggregate", Aggregate, Window)
        if (read := sources_in(aggregate)) and not read & scope.own_sources():
            raise Fault(node, "An aggregate of only an enclosing query's columns is not supported")
        return finish.apply(aggregate, *arguments[1:])  # type: ignore[no-any-return]

    def _window(self, function: Aggregate | Call, node: exp.Expr, scope: Scope) -> Window:
        partition, order, spec = _clauses(node, scope.windows)
        translate: Callable[[exp.Expr], Expression] = lambda it: self.expression(it, scope)  # noqa: E731
        parts = function, self.each(partition, scope), self.keys(order, translate)
        forbid(parts, node, "A window", Window)
        frame = self._frame(spec, scope) if spec else Frame()
        if frame.unit == "range" and (frame.start or frame.end) and len(parts[2]) != 1:
            raise Fault(spec, "A RANGE with a distance needs one thing to order by")
        return Window(*parts, frame)

    def _frame(self, node: exp.Expr, scope: Scope) -> Frame:
        unit, *bounds = members(node, "kind", "start", "start_side", "end", "end_side")
        unit = unit.lower()

        def offset(bound: Any, side: str | None) -> Any:
            if bound in (None, "CURRENT ROW") and not side:
                return 0
            if not side or bound in (None, "CURRENT ROW"):
                raise Fault(node, "A bound is CURRENT ROW, or else is PRECEDING or FOLLOWING")
            kinds = (int, float) if unit == "range" else (int,)
            distance = math.inf if bound == "UNBOUNDED" else self.amount(bound, scope, kinds)
            return -distance if side.lower() == "preceding" else distance

        start, end = offset(*bounds[:2]), offset(*bounds[2:])
        if start == math.inf or end == -math.inf or (start > end and start * end <= 0):
            raise Fault(node, "This frame starts after it ends")
        return Frame(unit, *(None if math.isinf(it) else it for it in (start, end)))


def _bare_unit(name: str, given: list[exp.Expr]) -> Constant | None:
    """Some dialects leave the unit unquoted, as in `date_trunc(month, d)`."""
    is_name = (
        name.startswith("date_") and given and type(given[0]) is exp.Column and not given[0].table
    )
    return (
        Constant.of(given[0].name)
        if is_name and given[0].name.lower().removesuffix("s") in DATE_PARTS
        else None
    )


def _clauses(node: exp.Expr, named: dict[str, exp.Expr]) -> list[Any]:
    """Return a window's partition, order and frame, with those of the window that it names."""
    *own, base, _, _ = members(node, "partition_by", "order", "spec", "alias", "this", "over")
    if not base:
        return own
    if name_of(base) not in named:
        raise Fault(base, f"There is no window {show(base.name)}")
    inherited = _clauses(
        named[base.name], {name: it for name, it in named.items() if name != base.name}
    )
    if any(one and other for one, other in zip(own, inherited, strict=True)):
        raise Fault(base, "This gives a clause that the named window already has")
    return [one or other for one, other in zip(own, inherited, strict=True)]


def _count(node: exp.Expr, arguments: tuple[Expression, ...], least: int, most: float) -> None:
    if not least <= len(arguments) <= most:
        wanted = (
            least if least == most else f"{least} or more" if most > 9 else f"{least} to {most}"
        )
        raise Fault(node, f"{show(node.name)} takes {wanted} arguments, not {len(arguments)}")
