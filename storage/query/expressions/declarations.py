"""The three ways to declare an expression operator.

An operator's arguments are read in the order of their declaration. A null one makes the result null
before any is read. With `in_turn`, those that come before the null one are still read, and may fail.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from schemas.error_numbers import Mongo
from schemas.errors import Problem
from schemas.extjson import show
from schemas.values import Document
from storage.budget import check, discard
from storage.query.arguments import ABSENT, Argument, Form, Unfit
from storage.query.expressions.compiler import OPERATORS, Builder, Compiler, Evaluate
from storage.query.expressions.values import failure, or_null
from storage.query.paths import MISSING

F = TypeVar("F", bound=Callable[..., Any])


def syntax(*names: str) -> Callable[[Builder], Builder]:
    """Declare an operator that parses its own operand, or evaluates only part of it."""

    def declare(builder: Builder) -> Builder:
        OPERATORS.update(dict.fromkeys(names, builder))
        return builder

    return declare


def function(
    name: str,
    *arguments: Argument,
    more: Argument | None = None,
    in_turn: bool = False,
    arity: int = 0,
) -> Callable[[F], F]:
    """Declare an operator that takes a list of arguments, and then any number of `more`.

    `arity` is the number of the error for a wrong count, if that is not the usual one.
    """
    least = sum(not argument.is_optional for argument in arguments)

    def declare(apply: F) -> F:
        @syntax(name)
        def build(compiler: Compiler, name: str, operand: Any) -> Evaluate:
            given = compiler.arguments(operand, least, math.inf if more else len(arguments), arity)
            given += [compiler.compile(ABSENT)] * (len(arguments) - len(given))
            others = [more] * (len(given) - len(arguments)) if more else []
            return call(name, apply, given, [*arguments, *others], in_turn)

        return apply

    return declare


def named(name: str, form: Form, in_turn: bool = False) -> Callable[[F], F]:
    """Declare an operator that takes an object. The function gets its arguments in the form's order."""

    def declare(apply: F) -> F:
        @syntax(name)
        def build(compiler: Compiler, name: str, operand: Any) -> Evaluate:
            return call_with(compiler, name, apply, form, operand, in_turn)

        return apply

    return declare


def call_with(
    compiler: Compiler,
    name: str,
    apply: Callable[..., Any],
    form: Form,
    operand: Any,
    in_turn: bool = False,
) -> Evaluate:
    given = list(map(compiler.compile, form.members(operand).values()))
    return call(name, apply, given, list(form.arguments.values()), in_turn)


def call(
    name: str,
    apply: Callable[..., Any],
    given: Sequence[Evaluate],
    arguments: Sequence[Argument],
    in_turn: bool = False,
) -> Evaluate:
    first = (
        [] if in_turn else [at for at, argument in enumerate(arguments) if not argument.reads_null]
    )

    def evaluate(document: Document) -> Any:
        values, read = [], []
        try:
            for each in given:
                values.append(each(document))
        except Problem:
            discard(values)
            raise
        for at in first:
            if values[at] is None or values[at] is MISSING:
                return None
        check()
        try:
            for argument, value in zip(arguments, values):  # noqa: B905
                if (value is None or value is MISSING) and not argument.reads_null:
                    return None
                read.append(argument.default if value is ABSENT else argument.read(value))
            return apply(*read)
        except Unfit as unfit:
            raise failure(name, unfit) from None
        except (ArithmeticError, ValueError):
            shown = show([or_null(value) for value in values if value is not ABSENT])
            raise failure(name, Unfit(Mongo.Overflow, f"is out of range for {shown}")) from None
        except RecursionError:
            reason = "was given a value that is nested too deeply"
            raise failure(name, Unfit(Mongo.Overflow, reason)) from None

    return evaluate
