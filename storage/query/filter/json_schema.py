"""`$jsonSchema`: MongoDB's dialect of JSON Schema draft 4, which knows BSON's types.

A schema is compiled into a function that says why a value fails it, or else returns None.
"""

import operator
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from schemas.error_numbers import Mongo
from schemas.extjson import show
from schemas.ordering import NAN, order_key
from schemas.values import Document
from storage.budget import check
from storage.query.arguments import (
    ANY,
    Argument,
    Unfit,
    an_object,
    array,
    boolean,
    expected,
    int64,
    numeric,
    text,
)
from storage.query.arithmetic import WIDE, to_decimal
from storage.query.patterns import BadPattern, Pattern
from storage.query.types import type_name, types_named


class Fault(NamedTuple):
    path: tuple[str, ...]
    keyword: str


Test: TypeAlias = Callable[[Any], Fault | None]
#: This is given a value of the keyword's type. It returns whether that passes, or else a part's fault.
_Check: TypeAlias = Callable[[Any], bool | Fault | None]

_FAILED = Mongo.FailedToParse
_JSON_TYPES = {
    "boolean": "bool",
    **{it: it for it in ("object", "array", "number", "string", "null")},
}


def compile_schema(raw: Any) -> Test:
    """Compile a schema, or raise `Unfit`."""
    check()
    schema, checks = an_object().read(raw), []
    for name in schema:
        if name not in _KEYWORDS:
            raise Unfit(_FAILED, f"has the keyword {show(name)}, which is not supported")
    if "type" in schema and "bsonType" in schema:
        raise Unfit(_FAILED, "takes type or bsonType, not both")
    for name, (kinds, argument, make) in _KEYWORDS.items():
        if name in schema:
            try:
                checks.append((name, kinds, make(argument.read(schema[name]), schema)))
            except Unfit as unfit:
                raise Unfit(unfit.number, f"has {name}, which {unfit}") from None

    def test(value: Any) -> Fault | None:
        check()
        for name, kinds, passes in checks:
            if not kinds or type_name(value) in kinds:
                if (outcome := passes(value)) is False:
                    return Fault((), name)
                if isinstance(outcome, Fault):
                    return outcome
        return None

    return test


def _first_fault(parts: Iterable[tuple[object, Test, Any]]) -> Fault | None:
    for name, test, value in parts:
        if fault := test(value):
            return Fault((str(name), *fault.path), fault.keyword)
    return None


def _identity(value: Any) -> bytes:
    """Return a key under which objects are equal whatever the order of their fields."""
    return order_key(_sorted(value))


def _sorted(value: Any) -> Any:
    check()
    if isinstance(value, dict):
        return {name: _sorted(value[name]) for name in sorted(value)}
    return list(map(_sorted, value)) if type(value) is list else value


def _distinct(each: Argument, empty: int = _FAILED) -> Argument:
    return (
        array()
        .that(len, empty, "one or more values")
        .then(lambda values: list(map(each.read, values)))
        .that(
            lambda values: len(set(map(_identity, values))) == len(values),
            _FAILED,
            "no value twice",
        )
    )


_NAMES = _distinct(text())
_FIELDS = _NAMES.that(lambda names: "\0" not in "".join(names), 9867600, "names with no NUL")
_SCHEMA = Argument(compile_schema)
_SCHEMAS = (
    array()
    .that(len, Mongo.BadValue, "one or more schemas")
    .then(lambda it: list(map(compile_schema, it)))
)
_BY_NAME = an_object().then(lambda raw: {name: compile_schema(it) for name, it in raw.items()})
_SCHEMA_OR_FLAG = Argument(
    lambda raw: (
        (lambda _: None if raw else Fault((), "additional"))
        if type(raw) is bool
        else compile_schema(raw)
    )
)
_COUNT = int64(_FAILED).at_least(0, _FAILED)


def _types(is_json: bool, raw: Any, _: Document) -> _Check:
    names: set[str] = set()
    for alias in [raw] if type(raw) is str else _NAMES.read(raw):
        if not (named := types_named(_JSON_TYPES.get(alias) if is_json else alias)):
            raise expected(
                _FAILED if alias == "integer" else Mongo.BadValue, "the name of a type", alias
            )
        names.update(named)
    return lambda value: type_name(value) in names


def _limit(
    keyword: str, beyond: Callable[[bytes, bytes], bool], limit: Any, schema: Document
) -> _Check:
    bound, is_open = order_key(limit), boolean().read(schema.get(keyword, False))
    return lambda value: (
        not is_open
        if (key := order_key(value)) == bound
        else NAN not in (key, bound) and not beyond(key, bound)
    )


def _needs(keyword: str, _: bool, schema: Document) -> _Check:
    if keyword not in schema:
        raise Unfit(_FAILED, f"needs {keyword}")
    return lambda _: True


def _multiple(divisor: Any, _: Document) -> _Check:
    if (exact := to_decimal(divisor)).is_nan() or exact <= 0 or exact.is_infinite():
        raise expected(
            Mongo.BadValue if exact.is_nan() or exact > 0 else _FAILED, "a positive number", divisor
        )
    return lambda value: WIDE.remainder(to_decimal(value), exact).is_zero()


def _pattern(source: str) -> Pattern:
    try:
        return Pattern(source, "")
    except BadPattern as reason:
        raise Unfit(
            Mongo.BadValue if "\0" in source else 51091, f"has a pattern that {reason}"
        ) from None


def _items(raw: Any, _: Document) -> _Check:
    if type(raw) is not list:
        test = compile_schema(raw)
        return lambda values: _first_fault((at, test, it) for at, it in enumerate(values))
    tests = list(map(compile_schema, raw))
    return lambda values: _first_fault(zip(range(len(tests)), tests, values, strict=False))


def _more_items(test: Test, schema: Document) -> _Check:
    if type(known := schema.get("items")) is not list:
        return lambda _: True
    return lambda values: _first_fault(
        (at, test, values[at]) for at in range(len(known), len(values))
    )


def _properties(tests: dict[str, Test], _: Document) -> _Check:
    return lambda it: _first_fault(
        (name, test, it[name]) for name, test in tests.items() if name in it
    )


def _patterned(tests: dict[str, Test], _: Document) -> _Check:
    pairs = [(_pattern(source), test) for source, test in tests.items()]
    return lambda it: _first_fault(
        (n, test, it[n]) for n in it for pattern, test in pairs if pattern.search(n)
    )


def _more_properties(test: Test, schema: Document) -> _Check:
    known, patterns = (
        schema.get("properties", {}),
        list(map(_pattern, schema.get("patternProperties", {}))),
    )

    def others(value: Document) -> Iterator[tuple[str, Test, Any]]:
        for name, child in value.items():
            if name not in known and not any(pattern.search(name) for pattern in patterns):
                yield name, test, child

    return lambda value: _first_fault(others(value))


def _required(names: list[str], _: Document) -> _Check:
    return lambda value: next(
        (Fault((name,), "required") for name in names if name not in value), None
    )


def _dependencies(raw: Document, _: Document) -> _Check:
    tests = {
        name: compile_schema({"required": it} if type(it) is list else it)
        for name, it in raw.items()
    }
    return lambda value: all(
        name not in value or test(value) is None for name, test in tests.items()
    )


def _enum(values: list[Any], _: Document) -> _Check:
    keys = set(map(_identity, values))
    return lambda value: _identity(value) in keys


def _passing(is_enough: Callable[[int, int], bool], tests: list[Test], _: Document) -> _Check:
    return lambda value: is_enough(sum(test(value) is None for test in tests), len(tests))


class _Keyword(NamedTuple):
    #: A value of any other type passes. If this is empty, every value is checked.
    kinds: tuple[str, ...]
    argument: Argument
    #: This makes the check from the keyword's value and from the whole schema.
    make: Callable[[Any, Document], _Check]


_NUMBER, _STRING, _ARRAY, _OBJECT = map(types_named, ("number", "string", "array", "object"))
_LENGTHS = {"Length": _STRING, "Items": _ARRAY, "Properties": _OBJECT}
_KEYWORDS = {
    "type": _Keyword((), ANY, partial(_types, True)),
    "bsonType": _Keyword((), ANY, partial(_types, False)),
    "enum": _Keyword((), _distinct(ANY), _enum),
    "minimum": _Keyword(_NUMBER, numeric(), partial(_limit, "exclusiveMinimum", operator.lt)),
    "maximum": _Keyword(_NUMBER, numeric(), partial(_limit, "exclusiveMaximum", operator.gt)),
    "exclusiveMinimum": _Keyword(_NUMBER, ANY, partial(_needs, "minimum")),
    "exclusiveMaximum": _Keyword(_NUMBER, ANY, partial(_needs, "maximum")),
    "multipleOf": _Keyword(_NUMBER, numeric(), _multiple),
    **{
        f"min{n}": _Keyword(it, _COUNT, lambda least, _: lambda v: len(v) >= least)
        for n, it in _LENGTHS.items()
    },
    **{
        f"max{n}": _Keyword(it, _COUNT, lambda most, _: lambda v: len(v) <= most)
        for n, it in _LENGTHS.items()
    },
    "pattern": _Keyword(_STRING, text().then(_pattern), lambda pattern, _: pattern.search),
    "uniqueItems": _Keyword(
        _ARRAY, boolean(), lambda on, _: lambda v: not on or len(set(map(_identity, v))) == len(v)
    ),
    "items": _Keyword(_ARRAY, ANY, _items),
    "additionalItems": _Keyword(_ARRAY, _SCHEMA_OR_FLAG, _more_items),
    "required": _Keyword(_OBJECT, _FIELDS, _required),
    "properties": _Keyword(_OBJECT, _BY_NAME, _properties),
    "patternProperties": _Keyword(_OBJECT, _BY_NAME, _patterned),
    "additionalProperties": _Keyword(_OBJECT, _SCHEMA_OR_FLAG, _more_properties),
    "dependencies": _Keyword(_OBJECT, an_object(), _dependencies),
    "allOf": _Keyword((), _SCHEMAS, partial(_passing, operator.eq)),
    "anyOf": _Keyword((), _SCHEMAS, partial(_passing, lambda passed, _: passed > 0)),
    "oneOf": _Keyword((), _SCHEMAS, partial(_passing, lambda passed, _: passed == 1)),
    "not": _Keyword((), _SCHEMA, lambda test, _: lambda value: test(value) is not None),
    **dict.fromkeys(("title", "description"), _Keyword((), text(), lambda *_: lambda _: True)),
}
