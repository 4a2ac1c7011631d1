"""Translating expressions. Many forms become a few operators: `BETWEEN`, for one, is two comparisons."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from sqlglot import exp

from schemas.values import INT64
from storage.query.sql.plan import (
    FALSE,
    NOW,
    NULL,
    Call,
    Column,
    Constant,
    Expression,
    Key,
    Parameter,
    Subquery,
    call,
    is_constant,
)
from storage.query.sql.translation.names import Relation, Scope, inside
from storage.query.sql.translation.syntax import Fault, members, name_of, unsupported

_OPERATORS: dict[type, str] = {
    exp.EQ: "=", exp.LT: "<", exp.LTE: "<=", exp.GT: ">", exp.GTE: ">=", exp.Add: "+", exp.Sub: "-",
    exp.Mul: "*", exp.Div: "/", exp.Mod: "%", exp.DPipe: "||", exp.RegexpLike: "regexp_like",
}  # fmt: skip
_TYPES = {
    **dict.fromkeys(("INT", "BIGINT", "SMALLINT"), "integer"),
    **dict.fromkeys(("FLOAT", "DOUBLE"), "double"),
    **dict.fromkeys(("TEXT", "VARCHAR"), "text"),
    **dict.fromkeys(("TIMESTAMP", "TIMESTAMPTZ", "DATETIME", "DATE"), "timestamp"),
    **{it.upper(): it for it in ("decimal", "boolean", "objectid")},
}
_TESTS = exp.Is, exp.Not, exp.In, exp.Between, exp.Like, exp.ILike
_TRIMS = {"LEADING": "ltrim", "TRAILING": "rtrim"}


class Expressions(ABC):
    """Translates the expressions of one statement."""

    def __init__(self, marks: dict[int, int]) -> None:
        self._marks = marks
        #: This is where each column last stands.
        self.places: dict[Expression, exp.Expr] = {}

    @abstractmethod
    def query(self, node: exp.Expr, scope: Scope) -> Relation: ...

    @abstractmethod
    def function(self, node: exp.Expr, scope: Scope) -> Expression: ...

    def expression(self, node: exp.Expr | None, scope: Scope) -> Expression:
        def parts(*names: str) -> list[Expression]:
            assert node is not None
            return [self.expression(it, scope) for it in members(node, *names) if it is not None]

        match node:
            case None | exp.Null():
                return NULL
            case exp.Literal() | exp.Neg(this=exp.Literal(is_string=False)):
                return _literal(node)
            case exp.Boolean():
                return Constant.of(node.this)
            case exp.Placeholder():
                return Parameter(node.this or self._marks[node.meta["start"]])
            case exp.Column() | exp.Dot() | exp.Bracket():
                return self._placed(self._path(node, scope), node)
            case exp.Paren():
                return parts("this")[0]
            case exp.Neg():
                return call("*", Constant.of(-1), *parts("this"))
            case exp.Not():
                return call("not", *parts("this"))
            case exp.And() | exp.Or():
                terms = node.flatten(unnest=False)
                return call(node.key, *(self.expression(it, scope) for it in terms))
            case exp.Add() | exp.Sub() if exp.Interval in map(type, node.args.values()):
                return self._moved(node, scope)
            case exp.EQ(expression=exp.Any()) | exp.NEQ(expression=exp.All()):
                array = self._array(members(node.expression, "this")[0], scope)
                test = call("in", self.expression(node.this, scope), array)
                return test if type(node) is exp.EQ else call("not", test)
            case exp.EQ() | exp.NEQ() | exp.LT() | exp.LTE() | exp.GT() | exp.GTE() if (
                _is_bare_test(node.expression)
            ):
                raise Fault(
                    node.expression, "Dialects read this in different ways, so it needs parentheses"
                )
            case exp.NEQ():
                return call("not", call("=", *parts("this", "expression")))
            case exp.Binary() if type(node) in _OPERATORS:
                left, right, _ = members(node, "this", "expression", "safe")
                return call(
                    _OPERATORS[type(node)], *(self.expression(it, scope) for it in (left, right))
                )
            case exp.Is() | exp.NullSafeEQ() | exp.NullSafeNEQ():
                return _identity(node, *parts("this", "expression"))
            case exp.Between():
                value, low, high = parts("this", "low", "high")
                return call("and", call(">=", value, low), call("<=", value, high))
            case exp.In():
                return self._membership(node, scope)
            case exp.Like() | exp.ILike() | exp.Escape(this=exp.Like() | exp.ILike()):
                return self._like(node, scope)
            case exp.Case():
                return self._case(node, scope)
            case exp.If():
                return call("case", *(*parts("this", "true", "false"), NULL)[:3])
            case exp.Cast():
                return self._cast(node, scope)
            case exp.Exists():
                return Subquery("exists", self.query(members(node, "this")[0], scope.inner()).plan)
            case exp.Subquery() | exp.Select() | exp.SetOperation():
                return Subquery("value", self._one_column(node, scope).plan)
            case exp.Array():
                return call("array", *self.each(members(node, "expressions")[0], scope))
            case exp.Extract():
                return call(
                    "date_part", Constant.of(node.name), self.expression(node.expression, scope)
                )
            case exp.Trim():
                *operands, side = members(node, "this", "expression", "position")
                return call(_TRIMS.get(side, "trim"), *self.each(operands, scope))
            case exp.Substring() if node.args.get("start"):
                return call("substr", *parts("this", "start", "length"))
            case exp.StrPosition():
                return call("instr", *parts("this", "substr"))
            case exp.CurrentTimestamp() | exp.CurrentDate():
                members(node)
                return NOW if type(node) is exp.CurrentTimestamp else call("date", NOW)
            case exp.Anonymous() | exp.Filter() | exp.Window():
                return self.function(node, scope)
        raise unsupported(node)

    def each(self, nodes: list[Any] | None, scope: Scope) -> tuple[Expression, ...]:
        return tuple(self.expression(it, scope) for it in nodes or () if it is not None)

    def keys(
        self, order: exp.Expr | None, translate: Callable[[exp.Expr], Expression]
    ) -> tuple[Key, ...]:
        terms = members(order, "expressions", "this")[0] if order else []
        if order and not terms:
            raise Fault(order, "ORDER BY needs something to order by")
        found = (members(it, "this", "desc", "nulls_first") for it in terms)
        return tuple(Key(translate(it), bool(desc), bool(first)) for it, desc, first in found)

    def amount(self, node: exp.Expr, scope: Scope, kinds: tuple[type, ...] = (int,)) -> Any:
        """Return the value of a number that is the same for all rows, and is not negative."""
        translated = self.expression(node, Scope(scope.database))
        value = scope.database.value(translated) if is_constant(translated) else None
        if not isinstance(value, kinds) or type(value) is bool or not 0 <= value < INT64.stop:  # type: ignore[operator]
            raise Fault(node, "This takes a constant whole number that is not negative")
        return value

    def _placed(self, expression: Expression, node: exp.Expr) -> Expression:
        if isinstance(expression, Column):
            self.places[expression] = node
        return expression

    def _path(self, node: exp.Expr, scope: Scope) -> Expression:
        if type(node) is exp.Column:
            names = members(node, "catalog", "db", "table", "this")
            if node.name.upper() in ("DEFAULT", "ALL") and not (node.table or node.this.quoted):
                raise Fault(node, f"{node.name.upper()} is not supported here")
            return scope.column(node, [name_of(it) for it in names if it])
        if type(node) is exp.Dot:
            return inside(self.expression(node.this, scope), name_of(node.expression))
        whole, given = members(node, "this", "expressions")
        if len(given) != 1:
            raise Fault(node, "Brackets take one position or name")
        value, part = self.expression(whole, scope), self.expression(given[0], scope)
        is_fixed = type(part) is Constant and type(part.value) in (int, str)
        return inside(value, part.value) if is_fixed else call("at", value, part)  # type: ignore[union-attr]

    def _moved(self, node: exp.Expr, scope: Scope) -> Expression:
        date, interval = members(node, "this", "expression")
        if type(node) is exp.Add and type(date) is exp.Interval:
            date, interval = interval, date
        if type(interval) is not exp.Interval or type(interval.args.get("unit")) is not exp.Var:
            raise Fault(node, "An interval has one unit, and is added to a date or taken from one")
        count, unit = members(interval, "this", "unit")
        amount: Expression = call("cast", self.expression(count, scope), Constant.of("double"))
        if type(node) is exp.Sub:
            amount = call("*", Constant.of(-1), amount)
        return call("date_add", Constant.of(unit.name), amount, self.expression(date, scope))

    def _one_column(self, node: exp.Expr, scope: Scope) -> Relation:
        relation = self.query(node, scope.inner())
        if [it.name is None for it in relation.outputs] != [False]:
            raise Fault(node, "This subquery must give one column")
        return relation

    def _array(self, node: exp.Expr, scope: Scope) -> Expression:
        if isinstance(node, exp.Query):
            return Subquery("array", self._one_column(node, scope).plan)
        return self.expression(node, scope)

    def _membership(self, node: exp.Expr, scope: Scope) -> Expression:
        this, listed, query, unnest, field = members(
            node, "this", "expressions", "query", "unnest", "field"
        )
        value = self.expression(this, scope)
        if unnest and len(arrays := members(unnest, "expressions")[0]) == 1:
            field = arrays[0]
        elif unnest:
            raise Fault(unnest, "UNNEST takes one array")
        if query or field:
            return call("in", value, self._array(query or field, scope))
        items = self.each(listed, scope)
        if all(map(is_constant, items)):
            return call("in", value, Call("array", items))
        return call("or", *(call("=", value, it) for it in items))

    def _like(self, node: exp.Expr, scope: Scope) -> Expression:
        like, escape = (
            members(node, "this", "expression") if type(node) is exp.Escape else (node, None)
        )
        *operands, is_negated = members(like, "this", "expression", "negate")
        test = call(like.key, *self.each([*operands, escape], scope))
        return call("not", test) if is_negated else test

    def _case(self, node: exp.Expr, scope: Scope) -> Expression:
        subject, branches, otherwise = members(node, "this", "ifs", "default")
        value, operands = subject and self.expression(subject, scope), []
        for branch in branches:
            test, result = (self.expression(it, scope) for it in members(branch, "this", "true"))
            operands += [call("=", value, test) if value else test, result]
        return call("case", *operands, self.expression(otherwise, scope))

    def _cast(self, node: exp.Expr, scope: Scope) -> Expression:
        value, to, _ = members(node, "this", "to", "safe")
        kind, sizes, own, _ = members(to, "this", "expressions", "kind", "nested")
        name = str(own or kind.name).upper()
        numbers = [self.amount(members(it, "this")[0], scope) for it in sizes or []]
        if name not in _TYPES or len(numbers) > {"DECIMAL": 2, "VARCHAR": 1}.get(name, 0):
            raise Fault(node, "This type is not supported")
        verb = "try_cast" if type(node) is exp.TryCast else "cast"
        cast = call(verb, self.expression(value, scope), Constant.of(_TYPES[name]))
        if numbers:
            size = numbers[0] if name == "VARCHAR" else [*numbers, 0][1]
            return call("left" if name == "VARCHAR" else "round", cast, Constant.of(size))
        return call("date", cast) if name == "DATE" else cast


def _literal(node: exp.Expr) -> Constant:
    if node.is_string:
        return Constant.of(node.this)
    digits = f"-{node.this.this}" if type(node) is exp.Neg else node.this
    try:
        is_integer = digits.lstrip("-").isdigit() and int(digits) in INT64
        return Constant.of(int(digits) if is_integer else float(digits))
    except ValueError:
        raise Fault(node, "This is not a number") from None


def _is_bare_test(node: exp.Expr) -> bool:
    """Parentheses that sqlglot has added by itself have no place in the text."""
    return isinstance(node, _TESTS) or (
        type(node) is exp.Paren and not node.meta and isinstance(node.this, _TESTS)
    )


def _identity(node: exp.Expr, left: Expression, right: Expression) -> Expression:
    same: Expression
    if right == NULL:
        same = call("is null", left)
    elif type(node) is exp.Is and type(node.expression) is exp.Boolean:
        is_false = call("not", left)
        same = call("coalesce", is_false if right == FALSE else call("not", is_false), FALSE)
    else:
        both = call("and", call("is null", left), call("is null", right))
        same = call("coalesce", call("=", left, right), both)
    return call("not", same) if type(node) is exp.NullSafeNEQ else same
