"""The keys of a *wildcard* index, which holds the values of many paths.

A key is that of the array `[path, value]`. Arrays are opened, and add no part to the path. Objects,
arrays within arrays, and null have no keys, so the index cannot find them.
"""

from collections.abc import Iterator
from typing import Any

from schemas import extjson
from schemas.errors import Code, Problem
from schemas.indexes import WILDCARD
from schemas.ordering import ARRAY, NUMBER, OBJECT, order_key
from schemas.values import MAX_DOCUMENT_BYTES, Document
from storage.budget import check
from storage.query.collation import Collation, keyer
from storage.query.filter.bounds import Ranges, intersect
from storage.query.numbers import truthy
from storage.query.paths import split, split_strictly

_UNHELD = [(b"", NUMBER), (OBJECT, bytes([ARRAY[0] + 1]))]


class Wildcard:
    def __init__(self, pattern: str, projection: bytes, collation: Collation | None) -> None:
        root = pattern.removesuffix(WILDCARD).removesuffix(".")
        flags = extjson.loads(projection) if projection else {root: 1} if root else {}
        for path in flags:
            split_strictly(path, Code.BAD_DEFINITION)
        has_id = truthy(flags.pop("_id", False))
        if len(kinds := set(map(truthy, flags.values()))) > 1 or any(
            type(it) is dict for it in flags.values()
        ):
            detail = "A wildcard_projection has dotted paths that are all 1, or all 0."
            raise Problem(Code.BAD_DEFINITION, detail, path="wildcard_projection")
        self._is_inclusion = kinds == {True} or (has_id and not flags)
        self._named = tuple(
            f"{path}." for path in (*flags, *["_id"] * (has_id == self._is_inclusion))
        )
        self._key = keyer(collation)

    def keys(self, document: Document) -> list[bytes]:
        keys, size = [], 0
        for path, value in (pair for name, it in document.items() for pair in _leaves(name, it)):
            size += len(path)
            if size > MAX_DOCUMENT_BYTES:  # Each key repeats its path.
                detail = f"A wildcard index takes {MAX_DOCUMENT_BYTES >> 20} MiB of paths at most."
                raise Problem(Code.INVALID_DOCUMENT, detail)
            if self._holds(path):
                keys.append(_head(path) + self._key(value) + b"\0")
        return keys

    def ranges(self, path: str, values: Ranges) -> Ranges | None:
        """Return where the index has some values of a path, or None if it may lack any."""
        if (
            not self._holds(path)
            or intersect(values, _UNHELD)
            or any(it.isdigit() or not it for it in split(path))
        ):
            return None
        return [(_head(path) + low, _head(path) + high) for low, high in values]

    def _holds(self, path: str) -> bool:
        return f"{path}.".startswith(self._named) == self._is_inclusion


def _head(path: str) -> bytes:
    return ARRAY + order_key(path)


def _leaves(path: str, value: Any) -> Iterator[tuple[str, Any]]:
    for each in value if type(value) is list else [value]:
        check()
        if isinstance(each, dict):
            for name, child in each.items():
                yield from _leaves(f"{path}.{name}", child)
        elif each is not None and type(each) is not list:
            yield path, each
