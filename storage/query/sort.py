"""A sort order, as a key whose bytes compare the way the documents should."""

from collections.abc import Sequence

from schemas.errors import Code, Problem
from schemas.extjson import show
from schemas.ordering import NULL, invert, order_key
from schemas.values import Document
from storage.query.numbers import clamped
from storage.query.paths import MISSING, NoKeys, descend, key_rows, split_strictly

MAX_SORT_FIELDS = 32


class Sort:
    """A parsed sort specification, which computes the sort key of a document."""

    def __init__(self, fields: Sequence[tuple[str, int]]) -> None:
        #: Each path, with 1 for ascending or -1 for descending. Empty when there is no sort.
        self.fields = tuple(fields)
        self.descending = [direction < 0 for _, direction in fields]
        self._paths = [split_strictly(path, Code.BAD_SORT) for path, _ in fields]

    def key(self, document: Document) -> bytes:
        """Return the document's sort key. If arrays give it several keys, return the least."""
        joined = b""
        for parts, descending in zip(self._paths, self.descending, strict=True):
            value, _ = descend(document, parts)
            if type(value) is list:
                return self._earliest(document)
            key = NULL if value is MISSING else order_key(value)
            joined += invert(key) if descending else key
        return joined

    def _earliest(self, document: Document) -> bytes:
        try:
            return min(map(self._join, key_rows(document, self._paths)))
        except NoKeys as reason:
            detail = f"Cannot sort: the document {show(document.get('_id'))} {reason}."
            raise Problem(Code.BAD_SORT, detail) from None

    def _join(self, keys: list[bytes]) -> bytes:
        pairs = zip(keys, self.descending, strict=True)
        return b"".join(invert(key) if descending else key for key, descending in pairs)


_UNSORTED = Sort(())


def parse_sort(raw: Document | None) -> Sort:
    if raw is None or raw == {}:
        return _UNSORTED
    if not isinstance(raw, dict):
        raise Problem(Code.BAD_SORT, f'A sort is an object such as {{"a": -1}}, not {show(raw)}.')
    if len(raw) > MAX_SORT_FIELDS:
        raise Problem(
            Code.BAD_SORT, f"A sort has at most {MAX_SORT_FIELDS} fields, not {len(raw)}."
        )
    return Sort([(path, _direction(path, value)) for path, value in raw.items()])


def _direction(path: str, value: object) -> int:
    direction = value if type(value) is int else clamped(value)
    if direction not in (1, -1):
        detail = f"The direction of {show(path)} is 1 or -1, not {show(value)}."
        raise Problem(Code.BAD_SORT, detail, path=path)
    return direction
