"""Declaring what an operator, a stage or a command takes, with MongoDB's number for each refusal.

An `Argument` reads one value, and a `Form` is an object of named arguments. Both raise `Unfit`.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Any, Final, Self

from schemas.error_numbers import Mongo
from schemas.errors import Code, Problem
from schemas.extjson import show
from schemas.values import INT32, INT64, Document
from storage.query.arithmetic import NUMBERS, to_long
from storage.query.numbers import truncated
from storage.query.paths import MISSING

#: The value of an optional argument that was left out, unless it has another default.
ABSENT: Final[Any] = object()


class Unfit(Exception):
    """A value cannot be taken. The message follows the name of the operator that was given it."""

    def __init__(self, number: int, reason: str) -> None:
        super().__init__(reason)
        self.number = number

    def told(self, code: Code, name: str) -> Problem:
        return Problem(code, f"{name} {self}.").numbered(self.number)


def expected(number: int, kind: str, value: Any) -> Unfit:
    return Unfit(
        number, f"takes {kind}, not {'a missing value' if value is MISSING else show(value)}"
    )


@dataclass(frozen=True, slots=True)
class Argument:
    """How one value is checked and converted."""

    read: Callable[[Any], Any]
    #: If false, null makes an expression's result null, and counts as left out when a `Form` is read.
    reads_null: bool = False
    #: The number of the error for leaving it out of a `Form`, or 0 if it may be left out.
    missing: int = 0
    is_optional: bool = False
    default: Any = ABSENT

    @property
    def strict(self) -> Self:
        return replace(self, reads_null=True)

    @property
    def or_none(self) -> Self:
        """This reads a null or missing value as None, and so lets the other arguments be checked."""
        read = self.read
        return replace(
            self.strict, read=lambda it: None if it is None or it is MISSING else read(it)
        )

    def needed(self, number: int = Mongo.IDLFailedToParse) -> Self:
        return replace(self, missing=number)

    def optional(self, default: Any = ABSENT) -> Self:
        return replace(self, is_optional=True, default=default)

    def then(self, convert: Callable[[Any], Any]) -> Self:
        read = self.read
        return replace(self, read=lambda value: convert(read(value)))

    def that(self, test: Callable[[Any], object], number: int, kind: str) -> Self:
        """Also require that what has been read passes a test. `kind` says which values do."""
        read = self.read

        def checked(value: Any) -> Any:
            if not test(result := read(value)):
                raise expected(number, kind, value)
            return result

        return replace(self, read=checked)

    def at_least(self, least: int, number: int) -> Self:
        return self.that(lambda value: value >= least, number, f"a number of at least {least}")


class Form:
    """An object of named arguments. The two numbers are for another value, and for an unknown name."""

    def __init__(
        self,
        not_object: int = Mongo.FailedToParse,
        unknown: int = Mongo.IDLUnknownField,
        /,
        **arguments: Argument,
    ) -> None:
        self._not_object, self._unknown = not_object, unknown
        #: A name that Python reserves is declared with an underscore after it.
        self.arguments = {name.removesuffix("_"): it for name, it in arguments.items()}

    def members(self, operand: Any) -> Document:
        """Check an object's names, and return each argument as it was given, or else ABSENT."""
        self._check_names(operand)
        members = {name: operand.get(name, ABSENT) for name in self.arguments}
        self._check_needed(members)
        return members

    def read(self, operand: Any) -> Document:
        """Read an object of constants, and return each argument's value or default."""
        self._check_names(operand)
        values = dict.fromkeys(self.arguments, ABSENT)
        for name, value in operand.items():
            if value is not None or self.arguments[name].reads_null:
                try:
                    values[name] = self.arguments[name].read(value)
                except Unfit as unfit:
                    raise Unfit(unfit.number, f"has {show(name)}, which {unfit}") from None
        self._check_needed(values)
        return {n: self.arguments[n].default if it is ABSENT else it for n, it in values.items()}

    def _check_names(self, operand: Any) -> None:
        if type(operand) is not dict:
            raise expected(self._not_object, f"an object of {', '.join(self.arguments)}", operand)
        for name in operand:
            if name not in self.arguments:
                raise expected(self._unknown, ", ".join(self.arguments) or "no member", name)

    def _check_needed(self, members: Document) -> None:
        for name, argument in self.arguments.items():
            if argument.missing and members[name] is ABSENT:
                raise Unfit(argument.missing, f"needs {show(name)}")


#: These take every value. A null makes the second one's result null.
ANY = Argument(lambda value: value, reads_null=True)
NOT_NULL = Argument(ANY.read)


def of_type(kinds: Collection[type], number: int, kind: str) -> Argument:
    def read(value: Any) -> Any:
        if type(value) not in kinds:
            raise expected(number, kind, value)
        return value

    return Argument(read)


def numeric(number: int = Mongo.TypeMismatch) -> Argument:
    return of_type(NUMBERS, number, "a number")


def boolean(number: int = Mongo.TypeMismatch) -> Argument:
    return of_type((bool,), number, "true or false")


def array(number: int = Mongo.TypeMismatch) -> Argument:
    return of_type((list,), number, "an array")


def text(number: int = Mongo.TypeMismatch) -> Argument:
    return NOT_NULL.that(lambda value: isinstance(value, str), number, "a string").then(str)


def an_object(number: int = Mongo.TypeMismatch) -> Argument:
    return NOT_NULL.that(lambda value: isinstance(value, dict), number, "an object")


def one_of(
    names: Collection[str], not_text: int = Mongo.TypeMismatch, other: int = Mongo.BadValue
) -> Argument:
    return text(not_text).that(names.__contains__, other, f"one of {', '.join(names)}")


def int32(not_number: int, not_whole: int = 0) -> Argument:
    """Take a number of any type that equals a 32-bit integer."""
    return _whole(INT32, not_number, not_whole or not_number, "a 32-bit whole number")


def int64(not_number: int, not_whole: int = 0) -> Argument:
    return _whole(INT64, not_number, not_whole or not_number, "a 64-bit whole number")


def coerced_long(not_number: int) -> Argument:
    """Take a number, and leave it as it is. A double must fit 64 bits once it has lost its fraction."""
    return numeric(not_number).that(
        lambda it: type(it) is not float or truncated(it) is not None,
        31109,
        "a number within 64 bits",
    )


def _whole(span: range, not_number: int, not_whole: int, kind: str) -> Argument:
    def read(value: Any) -> int:
        whole = value if type(value) is int else to_long(value)
        if whole is None or whole not in span:
            raise expected(not_whole if type(value) in NUMBERS else not_number, kind, value)
        return whole

    return Argument(read)
