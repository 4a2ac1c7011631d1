"""Longest-prefix match over networks in key order.

Networks sort by first address, then prefix length. Take the greatest that is not above the address
sought. If it holds the address, nothing longer can. If not, any network that holds the address
starts before that one, so it spans both and is no longer than the bits they share: seek again from
there. Without nesting the first seek settles a hit.
"""

from schemas.errors import Code, Problem
from schemas.extjson import show
from schemas.networks import Network
from schemas.operands import as_cidr
from schemas.ordering import NETWORK_OBJECT, NETWORK_TEXT, invert, network_from_key, network_key
from storage.index import Index, indexes_of
from storage.planning.narrowing import reversed_ranges
from storage.records import END, Records


class Lookup:
    def __init__(self, records: Records, field: str | None) -> None:
        self._records = records
        self._index: Index | None = None
        codec = records.collection.codec
        if not (codec.keyed_by_network and field in (None, "_id", codec.key)):
            self._index = _index_on(records, field)

    def find(self, address: Network) -> bytes | None:
        """Return the stored bytes of the longest network that holds an address."""
        bound = address
        while found := self._greatest(network_key(bound)):
            network, key = found
            if network.version != address.version:
                break
            shared = address.bits - (network.address ^ address.address).bit_length()
            if network.prefix <= shared:
                return self._records.require(key)
            bound = address.widen(shared)
        return None

    def _greatest(self, bound: bytes) -> tuple[Network, bytes] | None:
        """Return the greatest network that is not above a bound, and its record's key."""
        records, index = self._records, self._index
        if index is None:
            prefix = records.prefix + NETWORK_TEXT
            key = records.txn.last_before(records.table, prefix + bound + END)
            return (network_from_key(key[6:]), key[4:]) if key.startswith(prefix) else None
        below, descending = (
            [(NETWORK_OBJECT, NETWORK_OBJECT + bound + END)],
            index.codec.descending[0],
        )
        [(low, high)] = reversed_ranges(below) if descending else below
        for entry, key, _, _ in index.scan(low, high, reverse=not descending):
            return network_from_key((invert(entry) if descending else entry)[2:]), key
        return None


def _index_on(records: Records, field: str | None) -> Index:
    casts = records.collection.codec.casts
    usable = {
        path: index
        for index in reversed(indexes_of(records))
        for path, direction in index.definition.keys[:1]
        if index.definition.state == "live" and not index.definition.partial_filter
        if casts.get(path) is as_cidr and direction != "2dsphere" and field in (None, path)
    }
    if len(usable) == 1:
        return next(iter(usable.values()))
    name = show(records.collection.name)
    if usable:
        detail = f"{name} can be searched by {show(sorted(usable))}; choose one with ?field=."
    else:
        which = "a cidr field" if field is None else f"the cidr field {show(field)}"
        detail = f"A lookup needs a key or an index on {which}, which {name} does not have."
    raise Problem(Code.BAD_PARAMETER, detail)
