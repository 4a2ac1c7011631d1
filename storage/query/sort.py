"""A sort order, as a key whose bytes compare the way the documents should."""

from collections.abc import Sequence
from functools import lru_cache

from native.kernels import Refused, SortKey
from schemas.errors import Code, Problem
from schemas.extjson import show
from schemas.values import Document
from storage.budget import check
from storage.query.collation import Collation, current
from storage.query.numbers import clamped
from storage.query.paths import split_strictly, top_names, without_keys
from storage.query.scores import TEXT_SCORE, score_of

MAX_SORT_FIELDS = 32
#: In a sort's fields, this path stands for the text score.
SCORE = "\x01score"


class Sort:
    """A parsed sort specification, which computes the sort key of a document."""

    def __init__(
        self, fields: Sequence[tuple[str, int]], collation: Collation | None = None
    ) -> None:
        #: Each path, with 1 for ascending or -1 for descending. Empty when there is no sort.
        self.fields = tuple(fields)
        self.is_scored = any(path == SCORE for path, _ in fields)
        self.descending = [direction < 0 for _, direction in fields]
        for path, _ in fields:
            split_strictly(path, Code.BAD_SORT)
        names = top_names(["_id", *dict(fields)])
        self.kernel = SortKey(
            [(path, direction < 0) for path, direction in fields],
            names,
            collation.kernel if collation else None,
        )

    def key(self, document: Document) -> bytes:
        """Return the document's sort key. If arrays give it several keys, return the least."""
        if self.is_scored:
            document = {**document, SCORE: score_of(document)}
        try:
            return self.kernel.of(document, check)
        except Refused as refused:
            raise unsortable(refused) from None


def unsortable(refused: Refused) -> Problem:
    id = show(refused.args[3].get("_id"))
    return Problem(Code.BAD_SORT, f"Cannot sort: the document {id} {without_keys(refused)}.")


_UNSORTED = Sort(())
_sort_of = lru_cache(maxsize=256)(Sort)


def parse_sort(raw: Document | None) -> Sort:
    if raw is None or raw == {}:
        return _UNSORTED
    if not isinstance(raw, dict):
        raise Problem(
            Code.BAD_SORT, f'A sort is an object such as {{"a": -1}}, not {show(raw)}.'
        ).numbered(15973)
    if len(raw) > MAX_SORT_FIELDS:
        raise Problem(
            Code.BAD_SORT, f"A sort has at most {MAX_SORT_FIELDS} fields, not {len(raw)}."
        )
    return _sort_of(
        tuple(
            [
                (SCORE, -1) if value == TEXT_SCORE else (path, _direction(path, value))
                for path, value in raw.items()
            ]
        ),
        current(),
    )


def _direction(path: str, value: object) -> int:
    direction = value if type(value) is int else clamped(value)
    if direction not in (1, -1):
        detail = f"The direction of {show(path)} is 1 or -1, not {show(value)}."
        raise Problem(Code.BAD_SORT, detail, path=path).numbered(
            15975 if direction is not None else 17312 if type(value) is dict else 15974
        )
    return direction
