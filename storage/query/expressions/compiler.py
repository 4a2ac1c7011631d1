"""The grammar of expressions, and the table of their operators."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from types import MappingProxyType
from typing import Any, TypeAlias

from bson.datetime_ms import DatetimeMS

from schemas.error_numbers import Mongo
from schemas.errors import Code, Problem
from schemas.extjson import show
from schemas.values import Document, now_ms
from storage.budget import check, paced
from storage.query.arguments import Unfit
from storage.query.expressions.values import bounded, gathered
from storage.query.paths import MISSING, Parts, split_strictly

#: A compiled expression is a function of the current document. It may return MISSING.
Evaluate: TypeAlias = Callable[[Document], Any]
#: This compiles an operator from its name and operand. It may raise `Unfit`.
Builder: TypeAlias = Callable[["Compiler", str, Any], Evaluate]

OPERATORS: dict[str, Builder] = {}
#: The variables that `$redact` understands. Each holds its own name in lower case.
REDACTIONS = ("KEEP", "PRUNE", "DESCEND")
_VARIABLE = re.compile(r"[a-z\x80-\U0010ffff][\w\x80-\U0010ffff]*", re.ASCII)
_bound: ContextVar[Mapping[str, Any]] = ContextVar("variables", default=MappingProxyType({}))
bound_variables = _bound.get
_now: ContextVar[int] = ContextVar("now", default=0)


def now() -> int:
    """Return what `$$NOW` stands for."""
    return _now.get() or now_ms()


@contextmanager
def at_time(time: int) -> Iterator[None]:
    """Give `$$NOW` one value in all the expressions that are compiled in the block."""
    token = _now.set(time)
    try:
        yield
    finally:
        _now.reset(token)


@contextmanager
def bind(variables: Mapping[str, Any]) -> Iterator[None]:
    """Make the variables of a `let` visible to expressions compiled or evaluated in the block."""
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
        #: This counts the uses of fields and variables, and of whatever else is not a constant.
        self.varying = 0

    @property
    def paths(self) -> frozenset[str] | None:
        """The paths that the compiled expressions read, or None if they read the whole document."""
        return None if self._paths is None else frozenset(self._paths)

    def compile(self, raw: Any) -> Evaluate:
        check()
        if type(raw) is str and raw.startswith("$"):
            self.varying += 1
            if raw == "$":
                raise self.bad('"$" alone is not a field path', 16872)
            return self._variable(raw) if raw.startswith("$$") else self._field(raw[1:])
        if type(raw) is list:
            items = list(map(self.compile, raw))
            return lambda document: gathered(item(document) for item in items)
        if type(raw) is not dict:
            return lambda _: raw
        name = next(iter(raw), "")
        if not name.startswith("$"):
            return self._object(raw)
        if len(raw) > 1:
            raise self.bad(f"{show(name)} must be alone in its object", 15983)
        if name not in OPERATORS:
            raise self.bad(
                f"The expression {show(name)} is not supported", Mongo.InvalidPipelineOperator
            )
        with self.reading(name):
            return OPERATORS[name](self, name, raw[name])

    def constant(self, raw: Any, number: int) -> Any:
        """Return the value of an expression that must be the same for every document."""
        before, evaluate = self.varying, self.compile(raw)
        if self.varying != before:
            raise self.bad(f"A constant is needed in place of {show(raw)}", number)
        return evaluate({})

    def arguments(self, operand: Any, least: int, most: float, number: int = 0) -> list[Evaluate]:
        """Compile a list of arguments. `number` is for a wrong count, if that is not the usual one."""
        raw = operand if type(operand) is list else [operand]
        if not least <= len(raw) <= most:
            count = (
                least
                if least == most
                else f"at least {least}"
                if most > 9
                else f"{least} to {most}"
            )
            number = number or (16020 if least == most else 28667)
            raise Unfit(number, f"takes {count} arguments, not {len(raw)}")
        return list(map(self.compile, raw))

    @contextmanager
    def reading(self, name: str) -> Iterator[None]:
        """Blame an operator or a stage for what is unfit in the block."""
        try:
            yield
        except Unfit as unfit:
            raise unfit.told(self._code, name) from None

    @contextmanager
    def scope(self, *names: Any) -> Iterator[list[list[Any]]]:
        """Declare variables for what is compiled in the block, and yield their cells."""
        outer = self._cells
        self._cells = outer | {self.variable_name(name): [MISSING] for name in names}
        yield [self._cells[name] for name in names]
        self._cells = outer

    def variable_name(self, name: Any) -> str:
        if type(name) is not str or not _VARIABLE.fullmatch(name):
            reason = f"A variable's name starts with a lower-case letter, unlike {show(name)}"
            raise self.bad(reason, Mongo.FailedToParse)
        return name

    def bad(self, reason: str, number: int) -> Problem:
        return Problem(self._code, f"{reason}.").numbered(number)

    def fixed_root(self) -> list[Any]:
        """Return a cell for `$$ROOT`, which is then no longer the document that is evaluated."""
        return self._cells.setdefault("ROOT", [MISSING])

    def whole_document(self) -> Evaluate:
        self._paths = None
        self.varying += 1
        return lambda document: document

    def _field(self, path: str) -> Evaluate:
        parts = split_strictly(path, self._code)
        if self._paths is not None:
            self._paths.add(path)
        if len(parts) == 1:
            return lambda document: document.get(path, MISSING)
        return lambda document: follow(document, parts)

    def _variable(self, raw: str) -> Evaluate:
        name, dot, path = raw[2:].partition(".")
        if name in ("ROOT", "CURRENT") and name not in self._cells:
            return self._field(path) if dot else self.whole_document()
        parts = split_strictly(path, self._code) if dot else ()
        if name in self._cells:
            cell = self._cells[name]
            return lambda _: follow(cell[0], parts)
        if name in _bound.get():
            self.correlated = True
            return lambda _: follow(_bound.get()[name], parts)
        constants = {"REMOVE": MISSING, "NOW": DatetimeMS(now())}
        constants |= {name: name.lower() for name in REDACTIONS}
        if name not in constants:
            raise self.bad(f"The variable {show(name)} is not defined", 17276)
        return lambda _: follow(constants[name], parts)

    def _object(self, raw: Document) -> Evaluate:
        for name in raw:
            if len(split_strictly(name, self._code)) > 1:
                raise self.bad(
                    f"A name in an expression's object may not hold a dot, as {show(name)} does",
                    16412,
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
