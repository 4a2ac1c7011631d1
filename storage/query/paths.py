"""Dotted paths, and following one through a decoded document.

The kernels do the same for encoded documents, in `native/src/document/paths.rs`.
"""

from collections.abc import Iterable, Iterator
from typing import Any, Final, TypeAlias

from native.kernels import Refused
from schemas.error_numbers import Mongo
from schemas.errors import Code, Problem
from schemas.extjson import show
from schemas.values import MAX_DEPTH, Document
from storage.budget import check

Parts: TypeAlias = tuple[str, ...]


class _Missing:
    def __reduce__(self) -> str:
        return "MISSING"  # It keeps its identity when it is spilled to disk.


#: What a path leads to in a document that lacks it.
MISSING: Final[object] = _Missing()
#: The members of a DBRef: the only names that start with $ and are not operators.
REFERENCE_NAMES = ("$ref", "$id", "$db")


def top_names(paths: Iterable[str] | None) -> list[str] | None:
    """Return the top-level fields in which some paths lie. None stands for all paths and fields."""
    return None if paths is None else list({path.partition(".")[0] for path in paths})


def without_keys(refused: Refused) -> str:
    """Say why a document has no keys for a sort or an index, in words that follow "the document"."""
    reason, part, *_ = refused.args
    if reason == "parallel arrays":
        return "has parallel arrays: two of the paths cross different ones"
    return f"has {show(part.decode())} both as a position in an array and as a name inside it"


def split(path: str) -> Parts:
    return tuple(path.split("."))


def split_strictly(path: str, code: Code) -> Parts:
    """Split a path for a sort or a projection, which allow fewer names than a filter does."""
    parts = split(path)
    if len(parts) > MAX_DEPTH:
        raise Problem(code, f"The path {show(path)} has more than {MAX_DEPTH} parts.").numbered(
            Mongo.Overflow
        )
    for part in parts:
        if not part or "\0" in part or (part[0] == "$" and part not in REFERENCE_NAMES):
            expected = "no part of it may be empty, start with $ or hold a NUL"
            number = (
                (16410 if part[0] == "$" else 16411)
                if part
                else 40352
                if not path
                else 40353
                if not parts[-1]
                else 15998
            )
            raise Problem(code, f"{show(path)} is not a field path: {expected}.").numbered(number)
    return parts


def descend(value: Any, parts: Parts) -> tuple[Any, Parts]:
    """Follow a path to its end or its first array. Return what is there, and the parts left."""
    depth = 0
    for part in parts:
        if isinstance(value, dict):
            value = value.get(part, MISSING)
        elif type(value) is list:
            return value, parts[depth:]
        else:
            return MISSING, ()
        depth += 1  # noqa: SIM113 (a third faster than `enumerate`, on every scanned document)
    return value, ()


def reach(document: Document, parts: Parts, opened: bool = True) -> Iterator[Any]:
    """Yield the values that a filter tests at a path.

    If `opened`, an array at the end of the path yields each of its elements, and then itself.
    """
    value, rest = descend(document, parts)
    if rest:
        yield from _reach_into(value, rest, opened)
        return
    if opened and type(value) is list:
        yield from value
    yield value


def _reach_into(array: list[Any], parts: Parts, opened: bool) -> Iterator[Any]:
    check()
    if parts == ("",):  # To MongoDB, `a.` is `a` when that is an array.
        yield from reach({"": array}, parts, opened)
        return
    for element in array:
        if isinstance(element, dict):
            yield from reach(element, parts, opened)
    element, rest = element_at(array, parts[0]), parts[1:]
    if element is MISSING:
        return
    if not rest:
        yield element
    elif isinstance(element, dict):
        yield from reach(element, rest, opened)
    elif type(element) is list:
        yield from _reach_into(element, rest, opened)


def values_at(value: Any, parts: Parts, padded: bool = True) -> Iterator[Any]:
    """Yield the values that are at a path. An array at its end gives its elements.

    A part with a leading zero, such as `01`, is treated as numeric only if `padded` is true.
    """
    value, rest = descend(value, parts)
    if not rest:
        yield from value if type(value) is list else () if value is MISSING else (value,)
    elif (
        rest[0].isascii() and rest[0].isdigit() and (padded or rest[0] == "0" or rest[0][0] != "0")
    ):
        yield from values_at(element_at(value, rest[0]), rest[1:], padded)
    else:
        for element in value:
            if isinstance(element, dict):
                yield from values_at(element, rest, padded)


def element_at(array: list[Any], part: str) -> Any:
    """Return the element at the position that a numeric path part names, or MISSING."""
    position = _position(part)
    return MISSING if position is None or position >= len(array) else array[position]


def _position(part: str) -> int | None:
    plain = len(part) < 10 and part.isascii() and part.isdigit()
    return int(part) if plain and (part == "0" or part[0] != "0") else None
