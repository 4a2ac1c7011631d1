"""Dotted paths, and MongoDB's two ways of following one through arrays.

A filter asks whether *any* value at a path passes a test (`reach`). A sort or an index needs
*keys*, in which paths that cross one array take their values from the same element (`key_rows`). In
both, a part such as `0` also names a position in an array. The two ways differ in edge cases, as
they do in MongoDB: a filter finds nothing at `a.b` in `{"a": [1]}`, not even null, yet the key is
null.
"""

from collections.abc import Iterator, Sequence
from typing import Any, Final, NamedTuple, TypeAlias

from schemas.errors import Code, Problem
from schemas.extjson import show
from schemas.ordering import EMPTY_ARRAY, NULL, order_key
from schemas.values import MAX_DEPTH, Document
from storage.budget import check

Parts: TypeAlias = tuple[str, ...]

#: What a path leads to in a document that lacks it.
MISSING: Final = object()
#: The members of a DBRef: the only names that start with $ and are not operators.
REFERENCE_NAMES = ("$ref", "$id", "$db")


class NoKeys(Exception):
    """A document's arrays leave its keys undefined. The message completes "the document …"."""


def split(path: str) -> Parts:
    return tuple(path.split("."))


def split_strictly(path: str, code: Code) -> Parts:
    """Split a path for a sort or a projection, which allow fewer names than a filter does."""
    parts = split(path)
    if len(parts) > MAX_DEPTH:
        raise Problem(code, f"The path {show(path)} has more than {MAX_DEPTH} parts.")
    for part in parts:
        if not part or "\0" in part or (part[0] == "$" and part not in REFERENCE_NAMES):
            expected = "no part of it may be empty, start with $ or hold a NUL"
            raise Problem(code, f"{show(path)} is not a field path: {expected}.")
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


def key_rows(document: Document, paths: Sequence[Parts]) -> Iterator[list[bytes]]:
    """Yield a document's keys, each as one order key per path. There is at least one.

    A missing value is NULL, and an empty array EMPTY_ARRAY. Raises NoKeys.
    """
    return _expand([_Walk(*descend(document, parts)) for parts in paths])


class _Walk(NamedTuple):
    """The progress of one path through a document: the value reached, and the parts left."""

    value: Any
    rest: Parts
    #: Whether the value was picked from an array by position, and so is one key even if an array.
    whole: bool = False


def _expand(walks: list[_Walk]) -> Iterator[list[bytes]]:
    arrays = [walk.value for walk in walks if type(walk.value) is list]
    if not arrays:
        yield [_key(walk.value) for walk in walks]
        return
    check()
    array = arrays[0]
    if any(other is not array for other in arrays):
        raise NoKeys("has parallel arrays: two of the paths cross different ones")
    whole = any(walk.whole for walk in walks if walk.value is array)
    for element in array or [MISSING]:
        yield from _expand(
            [_step(walk, element, whole) if walk.value is array else walk for walk in walks]
        )


def _step(walk: _Walk, element: Any, whole: bool) -> _Walk:
    """Advance a path that has reached an array into one of the array's elements."""
    array, rest, _ = walk
    if not rest:
        return _Walk(_Key(order_key(array if whole else element) if array else EMPTY_ARRAY), ())
    picked = element_at(array, rest[0])
    if picked is MISSING:
        return _Walk(*descend(element, rest)) if isinstance(element, dict) else _Walk(MISSING, ())
    if isinstance(element, dict) and rest[0] in element:
        raise NoKeys(f"has {show(rest[0])} both as a position in an array and as a name inside it")
    return _Walk(*descend(picked, rest[1:]), whole=type(picked) is list)


class _Key(bytes):
    """The order key of a path that has been followed to its end."""


def _key(value: Any) -> bytes:
    if type(value) is _Key:
        return bytes(value)
    return NULL if value is MISSING else order_key(value)


def element_at(array: list[Any], part: str) -> Any:
    """Return the element at the position that a numeric path part names, or MISSING."""
    position = _position(part)
    return MISSING if position is None or position >= len(array) else array[position]


def _position(part: str) -> int | None:
    plain = len(part) < 10 and part.isascii() and part.isdigit()
    return int(part) if plain and (part == "0" or part[0] != "0") else None
