"""The grammar of expressions, and the table of their operators."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from types import MappingProxyType
from typing import Any, TypeAlias, TypeVar

from bson.datetime_ms import DatetimeMS

from schemas.errors import Code, Problem
from schemas.extjson import show
from schemas.values import Document, now_ms
from storage.budget import check, discard, paced
from storage.query.expressions.values import (
    ExpressionError,
    bounded,
    failure,
    gathered,
    is_null,
    or_null,
)
from storage.query.paths import MISSING, Parts, split_strictly

#: A compiled expression is a function of the current document. It may return MISSING.
Evaluate: TypeAlias = Callable[[Document], Any]
Builder: TypeAlias = Callable[["Compiler", str, Any], Evaluate]
F = TypeVar("F", bound=Callable[..., Any])

_OPERATORS: dict[str, Builder] = {}
_VARIABLE = re.compile(r"[a-z\x80-\U0010ffff][\w\x80-\U0010ffff]*", re.ASCII)
_bound: ContextVar[Mapping[str, Any]] = ContextVar("variables", default=MappingProxyType({}))
bound_variables = _bound.get


@contextmanager
def bind(variables: Mapping[str, Any]) -> Iterator[None]:
    """Make a `$lookup`'s variables visible to expressions compiled or evaluated in the block."""
    token = _bound.set({**_bound.get(), **variables})
    try:
        yield
    finally:
        _bound.reset(token)


class Compiler:
    """Compiles expressions, and notes what they read."""

    def __init__(self, code: Code = Code.BAD_PIPELINE) -> None:
        self._code = code
        self._paths: set[str] | None = set()
        #: Each variable of an enclosing `$let`, `$map` or the like has a *cell*: a one-item list
        #: that holds the variable's current value.
        self._cells: dict[str, list[Any]] = {}
        #: Whether any expression reads a variable from `bind`.
        self.correlated = False

    @property
    def paths(self) -> frozenset[str] | None:
        """The paths that the compiled expressions read, or None if they read the whole document."""
        return None if self._paths is None else frozenset(self._paths)

    def compile(self, raw: Any) -> Evaluate:
        check()
        if type(raw) is str and raw.startswith("$"):
            return self._variable(raw) if raw.startswith("$$") else self._field(raw[1:])
        if type(raw) is list:
            items = list(map(self.compile, raw))
            return lambda document: gathered(item(document) for item in items)
        if type(raw) is not dict:
            return lambda _: raw
        name = next(iter(raw), "")
        if not name.startswith("$"):
            return self._object(raw)
        if name not in _OPERATORS:
            raise self.bad(f"The expression {show(name)} is not supported")
        if len(raw) > 1:
            raise self.bad(f"{name} must be alone in its object")
        return _OPERATORS[name](self, name, raw[name])

    def arguments(self, name: str, operand: Any, least: int, most: float) -> list[Evaluate]:
        raw = operand if type(operand) is list else [operand]
        if not least <= len(raw) <= most:
            count = (
                least
                if least == most
                else f"at least {least}"
                if most > 9
                else f"{least} to {most}"
            )
            raise self.bad(f"{name} takes {count} arguments, not {len(raw)}")
        return list(map(self.compile, raw))

    def members(
        self, name: str, operand: Any, required: Sequence[str], optional: Sequence[str] = ()
    ) -> Document:
        if type(operand) is not dict or not set(required) <= operand.keys() <= {
            *required,
            *optional,
        }:
            names = ", ".join([*required, *(f"{member} (optional)" for member in optional)])
            raise self.bad(f"{name} takes an object of {names}, not {show(operand)}")
        return operand

    @contextmanager
    def scope(self, *names: Any) -> Iterator[list[list[Any]]]:
        """Declare variables for what is compiled in the block, and yield their cells."""
        outer = self._cells
        self._cells = outer | {self.variable_name(name): [MISSING] for name in names}
        yield [self._cells[name] for name in names]
        self._cells = outer

    def variable_name(self, name: Any) -> str:
        if type(name) is not str or not _VARIABLE.fullmatch(name):
            raise self.bad(
                f"A variable's name starts with a lower-case letter, unlike {show(name)}"
            )
        return name

    def bad(self, reason: str) -> Problem:
        return Problem(self._code, f"{reason}.")

    def _field(self, path: str) -> Evaluate:
        parts = split_strictly(path, self._code)
        if self._paths is not None:
            self._paths.add(path)
        if len(parts) == 1:
            return lambda document: document.get(path, MISSING)
        return lambda document: follow(document, parts)

    def _variable(self, raw: str) -> Evaluate:
        name, dot, path = raw[2:].partition(".")
        if name in ("ROOT", "CURRENT"):
            if dot:
                return self._field(path)
            self._paths = None
            return lambda document: document
        parts = split_strictly(path, self._code) if dot else ()
        if name in self._cells:
            cell = self._cells[name]
            return lambda _: follow(cell[0], parts)
        if name in _bound.get():
            self.correlated = True
            return lambda _: follow(_bound.get()[name], parts)
        constants = {"REMOVE": MISSING, "NOW": DatetimeMS(now_ms())}
        if name not in constants:
            raise self.bad(f"The variable {show(name)} is not defined")
        return lambda _: follow(constants[name], parts)

    def _object(self, raw: Document) -> Evaluate:
        for name in raw:
            if len(split_strictly(name, self._code)) > 1:
                raise self.bad(
                    f"A name in an expression's object may not hold a dot, as {show(name)} does"
                )
        fields = [(name, self.compile(value)) for name, value in raw.items()]
        return lambda document: bounded(
            {name: value for name, field in fields if (value := field(document)) is not MISSING}
        )


def follow(value: Any, parts: Parts) -> Any:
    """Return the value at a field path, by the rules of expressions.

    At an array, the rest of the path is followed in each element that is an object. A numeric part
    is always a field name, and never a position in an array.
    """
    for depth, part in enumerate(parts):
        if isinstance(value, dict):
            value = value.get(part, MISSING)
        elif type(value) is list:
            check()
            found = (follow(e, parts[depth:]) for e in paced(value) if isinstance(e, dict))
            return [element for element in found if element is not MISSING]
        else:
            return MISSING
    return value


def syntax(*names: str) -> Callable[[Builder], Builder]:
    """Declare an operator that parses its own operand, or evaluates only part of it."""

    def declare(builder: Builder) -> Builder:
        _OPERATORS.update(dict.fromkeys(names, builder))
        return builder

    return declare


def function(
    name: str, least: int, most: float | None = None, nulls: bool = False
) -> Callable[[F], F]:
    """Declare an operator whose arguments are all evaluated before it is called.

    A null or missing argument makes the result null, unless `nulls` is true.
    """

    def declare(apply: F) -> F:
        def build(compiler: Compiler, name: str, operand: Any) -> Evaluate:
            return call(name, apply, compiler.arguments(name, operand, least, most or least), nulls)

        _OPERATORS[name] = build
        return apply

    return declare


def named(name: str, required: Sequence[str], optional: Sequence[str] = ()) -> Callable[[F], F]:
    """Declare an operator whose operand is an object of named arguments.

    The function receives the arguments in the declared order, with ABSENT for any that is left out.
    """

    def declare(apply: F) -> F:
        def build(compiler: Compiler, name: str, operand: Any) -> Evaluate:
            members = compiler.members(name, operand, required, optional)
            arguments = [
                compiler.compile(members.get(key, ABSENT)) for key in (*required, *optional)
            ]
            return call(name, apply, arguments, nulls=True)

        _OPERATORS[name] = build
        return apply

    return declare


ABSENT: Any = object()


def call(name: str, apply: Callable[..., Any], arguments: list[Evaluate], nulls: bool) -> Evaluate:
    def evaluate(document: Document) -> Any:
        values = []
        try:
            for argument in arguments:
                values.append(argument(document))
        except Problem:
            discard(values)
            raise
        if not nulls and any(map(is_null, values)):
            return None
        check()
        try:
            return apply(*values)
        except ExpressionError as fault:
            raise failure(name, fault) from None
        except (ArithmeticError, ValueError):
            given = [or_null(value) for value in values if value is not ABSENT]
            raise failure(name, f"is out of range for {show(given)}") from None
        except RecursionError:
            raise failure(name, "was given a value that is nested too deeply") from None

    return evaluate
