"""What a serializable transaction has read from one collection, so that its commit can be checked."""

#: Past this size or this many searches, the transaction counts as having read the whole collection.
_MAX_BYTES = 16 << 20
_MAX_SEARCHES = 10_000
_ENTRY_BYTES = 128


class ReadSet:
    def __init__(self) -> None:
        #: The keys that were asked for by `_id`, and those of the documents that searches found.
        self.keys: set[bytes] = set()
        #: Each search is an encoded filter and sort, with the last position that was taken from it,
        #: or None if it was read to its end. A new match up to there would have changed its answer.
        self.searches: dict[bytes, bytes | None] = {}
        #: If true, any change to the collection is a conflict.
        self.whole = False
        self.size = 0

    def add_key(self, key: bytes) -> None:
        if not self.whole and key not in self.keys:
            self.keys.add(key)
            self._grow(len(key))

    def add_search(self, search: bytes, reached: bytes | None) -> None:
        if not self.whole:
            is_new, before = search not in self.searches, self.searches.get(search, b"")
            ended = before is None or reached is None
            self.searches[search] = None if ended else max(before or b"", reached or b"")
            if is_new:
                self._grow(len(search) + len(reached or b""))

    def _grow(self, size: int) -> None:
        self.size += size + _ENTRY_BYTES
        if self.size > _MAX_BYTES or len(self.searches) > _MAX_SEARCHES:
            self.keys, self.searches, self.whole, self.size = set(), {}, True, 0
