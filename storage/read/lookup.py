"""Longest-prefix lookup: finding the record with the most specific network for an IP address.

The search itself is in `native/src/network.rs`. It runs over the collection's keys, or over an
index.
"""

from collections.abc import Callable
from functools import partial

from native.kernels import Network, longest_prefix
from schemas.errors import Code, Problem
from schemas.extjson import show
from schemas.operands import as_cidr
from schemas.ordering import NETWORK_OBJECT, invert
from storage.engine.index import Index
from storage.engine.records import END, Records
from storage.read.planning.narrowing import reversed_ranges


def lookup(records: Records, field: str | None) -> Callable[[Network], bytes | None]:
    """Return a function from an address to the stored bytes of its record."""
    codec = records.collection.codec
    if codec.keyed_by_network and field in (None, "_id", codec.key):
        return records.kernel.look_up
    greatest = partial(_greatest, _index_on(records, field))

    def through_index(address: Network) -> bytes | None:
        key = longest_prefix(address, greatest, records.collection.damaged)
        return None if key is None else records.require(key)

    return through_index


def _greatest(index: Index, bound: Network) -> tuple[Network, bytes] | None:
    """Return the greatest network that is not above a bound, and its record's key."""
    descending = index.codec.descending[0]
    below = [(NETWORK_OBJECT, NETWORK_OBJECT + bound.key + END)]
    [(low, high)] = reversed_ranges(below) if descending else below
    for hit in index.scan(low, high, reverse=not descending):
        return Network.from_key((invert(hit.entry) if descending else hit.entry)[2:]), hit.key
    return None


def _index_on(records: Records, field: str | None) -> Index:
    casts = records.collection.codec.casts
    usable = {
        path: index
        for index in reversed(records.indexes())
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
