"""The table of update operators, and the parser that makes a tree of them."""

import operator
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from schemas.error_numbers import Mongo
from schemas.errors import Code, Problem
from schemas.extjson import show
from schemas.operands import EACH_ITEM
from schemas.values import MAX_DEPTH, Casts, Document
from storage.budget import check
from storage.query.filter.matcher import ValueTest
from storage.query.paths import Parts, split
from storage.query.update import arrays, fields
from storage.query.update.context import Cast, Change, UpdateError
from storage.query.update.tree import FieldsBranch, Leaf, graft, picks_elements


class Operator(NamedTuple):
    parse: Callable[[Any, Cast], Change]
    #: See `Leaf.lenient`.
    lenient: bool = False


OPERATORS = {
    "$set": Operator(fields.assign),
    "$setOnInsert": Operator(fields.assign_on_insert, lenient=True),
    "$unset": Operator(fields.unset, lenient=True),
    "$rename": Operator(fields.reserve, lenient=True),
    "$inc": Operator(fields.increment),
    "$mul": Operator(fields.multiply),
    "$div": Operator(fields.divide),
    "$min": Operator(partial(fields.extreme, operator.lt)),
    "$max": Operator(partial(fields.extreme, operator.gt)),
    "$currentDate": Operator(fields.current_date),
    "$bit": Operator(fields.bit),
    "$push": Operator(arrays.push),
    "$addToSet": Operator(arrays.add_to_set),
    "$pop": Operator(arrays.pop),
    "$pull": Operator(arrays.pull),
    "$pullAll": Operator(arrays.pull_all),
}


def parse_operators(
    raw: Document, tests: Mapping[str, ValueTest], casts: Casts
) -> tuple[FieldsBranch, set[str]]:
    """Return an update's tree, and the positional parts that its paths use."""
    root = FieldsBranch()
    positionals: set[str] = set()
    for name, operands in raw.items():
        parse, lenient = _operator(name, operands)
        for path, operand in operands.items():
            check()
            try:
                parts = _split(path)
                if "$" in path:
                    positionals.update(_positionals(parts, tests))
                cast = (casts.get(path + EACH_ITEM) or casts.get(path)) if casts else None
                graft(root, parts, Leaf(name, parse(operand, cast), lenient), tests)
                if name == "$rename":
                    target = _target(parts, operand)
                    graft(root, target, Leaf(name, fields.move(parts, target), lenient), tests)
            except UpdateError as fault:
                detail = f"In {name} of {show(path)}, {fault.reason}."
                raise Problem(Code.BAD_UPDATE, detail, path=path).numbered(fault.number) from None
    return root, positionals


def _operator(name: str, operands: Any) -> Operator:
    if name not in OPERATORS:
        detail = f"{show(name)} is not an update operator; expected {', '.join(OPERATORS)}."
        raise Problem(Code.BAD_UPDATE, detail).numbered(Mongo.FailedToParse)
    if not isinstance(operands, dict):
        detail = (
            f'{name} takes an object, as in {{"{name}": {{"field": …}}}}, not {show(operands)}.'
        )
        raise Problem(Code.BAD_UPDATE, detail).numbered(Mongo.FailedToParse)
    return OPERATORS[name]


def _split(path: str) -> Parts:
    parts = split(path)
    if "" in parts or "\0" in path or len(parts) > MAX_DEPTH:
        raise UpdateError.expected(
            f"a path of at most {MAX_DEPTH} parts, none empty or with a NUL",
            path,
            Mongo.EmptyFieldName if "" in parts else Mongo.BadValue,
        )
    return parts


def _is_positional(part: str) -> bool:
    return part == "$" or picks_elements(part)


def _positionals(parts: Parts, tests: Mapping[str, ValueTest]) -> list[str]:
    if _is_positional(parts[0]):
        raise UpdateError(f"{parts[0]} must follow the name of an array")
    if parts.count("$") > 1:
        raise UpdateError("a path may hold $ only once")
    positionals = list(filter(_is_positional, parts))
    for part in positionals:
        if part not in tests and part not in ("$", "$[]"):
            raise UpdateError(f"there is no array filter for {show(part)}")
    return positionals


def _target(source: Parts, path: str) -> Parts:
    target = _split(path)
    if any(map(_is_positional, source + target)):
        raise UpdateError("neither path may hold $, $[] or $[name]")
    return target
