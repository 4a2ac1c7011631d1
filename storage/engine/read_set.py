"""What a serializable transaction has read from one collection, so that its commit can be checked."""

from msgspec import Struct

#: Past this many keys or searches, the transaction counts as having read the whole collection.
_MAX_KEYS = 100_000
_MAX_SEARCHES = 10_000


class ReadSet(Struct, array_like=True):
    #: The keys that were asked for by `_id`, and those of the documents that searches found.
    keys: set[bytes] = set()
    #: Each search is an encoded filter and sort, with the last position that was taken from it, or
    #: None if it was read to its end. A new match up to there would have changed its answer.
    searches: dict[bytes, bytes | None] = {}
    #: If true, any change to the collection is a conflict.
    whole: bool = False

    def add_key(self, key: bytes) -> None:
        if not self.whole:
            self.keys.add(key)
            self._bound()

    def add_search(self, search: bytes, reached: bytes | None) -> None:
        if not self.whole:
            before = self.searches.get(search, b"")
            ended = before is None or reached is None
            self.searches[search] = None if ended else max(before or b"", reached or b"")
            self._bound()

    def _bound(self) -> None:
        if len(self.keys) > _MAX_KEYS or len(self.searches) > _MAX_SEARCHES:
            self.keys, self.searches, self.whole = set(), {}, True
