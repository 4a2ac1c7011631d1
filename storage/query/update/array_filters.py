"""Array filters: the test of an element that each `$[name]` stands for."""

import re
from collections.abc import Iterator

from schemas.error_numbers import Mongo
from schemas.errors import Code, Problem
from schemas.extjson import show
from schemas.values import Document
from storage.budget import check
from storage.query.filter.matcher import ValueTest, compile_filter
from storage.query.filter.parser import parse_filter
from storage.query.update.context import UpdateError, refusing_filters

_NAME = re.compile(r"[a-z][a-zA-Z0-9]*")


def parse_array_filters(filters: list[Document]) -> dict[str, ValueTest]:
    """Return each filter's test, by the path part that refers to it."""
    tests: dict[str, ValueTest] = {}
    for raw in filters:
        check()
        try:
            name, test = _parse(raw)
            if tests.setdefault(f"$[{name}]", test) is not test:
                raise UpdateError(
                    f"the name {show(name)} is taken by an earlier one", Mongo.FailedToParse
                )
        except UpdateError as fault:
            detail = f"In the array filter {show(raw)}, {fault.reason}."
            raise Problem(Code.BAD_UPDATE, detail).numbered(fault.number) from None
    return tests


def _parse(raw: Document) -> tuple[str, ValueTest]:
    with refusing_filters():
        matches = compile_filter(parse_filter(raw))
    names = set(_names(raw))
    if len(names) != 1:
        raise UpdateError(
            'expected paths that all start with one name, as in {"x.a": 1, "x.b": 2}',
            Mongo.FailedToParse,
        )
    name = names.pop()
    if not _NAME.fullmatch(name):
        raise UpdateError.expected("a name of letters and digits that starts in lower case", name)
    return name, lambda element: matches({name: element})


def _names(raw: Document) -> Iterator[str]:
    for path, operand in raw.items():
        if path in ("$and", "$or", "$nor"):
            for clause in operand:
                yield from _names(clause)
        elif path != "$comment":
            yield path.partition(".")[0]
