"""Following a capped collection as documents are inserted into it."""

from schemas.error_numbers import Mongo
from schemas.errors import Code, Problem
from schemas.extjson import show
from storage.engine.records import Records
from storage.read.cursors import Bookmark
from storage.read.find import Form, Search, page
from storage.read.planning.plans import NATURAL


class Tail:
    """One reader's position, which is the number of the last document that it has passed."""

    def __init__(self, search: Search, form: Form) -> None:
        self._search, self._form = search._replace(sort=None, hint={NATURAL: 1}), form
        self._passed: int | None = None
        self._collection = 0

    @property
    def has_begun(self) -> bool:
        return self._passed is not None

    def read(self, records: Records, limit: int, max_bytes: int) -> list[bytes]:
        """Return the next matches, and move past them."""
        collection = records.collection
        if self._collection not in (0, collection.id):
            detail = (
                f"The collection {show(collection.name)} was dropped or replaced under the cursor."
            )
            raise Problem(Code.COLLECTION_CHANGED, detail)
        if collection.id and not collection.options.cap_bytes:
            raise Problem(
                Code.BAD_PARAMETER,
                f"Only a capped collection can be tailed, unlike {show(collection.name)}.",
            )
        self._collection = collection.id
        if not records.totals.count:
            return []
        [(oldest, newest)] = records.gather(_ends)
        if self._passed is not None and oldest > self._passed:
            detail = "The capped collection has dropped the document at which the cursor stood."
            raise Problem(Code.TOKEN_EXPIRED, detail).numbered(Mongo.CappedPositionLost)
        start = 0 if self._passed is None else Bookmark(self._passed.to_bytes(8), NATURAL)
        found = page(records, self._search, self._form, start, limit, max_bytes)
        self._passed = int.from_bytes(found.end.position) if found.end else newest
        return found.documents


def _ends(records: Records) -> tuple[int, int]:
    """Return the numbers of the oldest and the newest document."""
    [(oldest, _)], [(newest, _)] = (records.kernel.inserted(None, it, 1) for it in (False, True))
    return oldest, newest
