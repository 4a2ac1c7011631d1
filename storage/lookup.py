"""Longest-prefix match over networks in key order.

Networks sort by first address, then prefix length. Take the greatest that is not above the address
sought. If it holds the address, nothing longer can. If not, any network that holds the address
starts before that one, so it spans both and is no longer than the bits they share: seek again from
there. Without nesting the first seek settles a hit.
"""

from schemas.errors import Code, Problem
from schemas.extjson import show
from schemas.networks import Network
from schemas.ordering import NETWORK_TEXT, network_from_key, network_key
from storage.blocks import RowRecords
from storage.records import END, Records


class Lookup:
    def __init__(self, records: Records, field: str | None) -> None:
        key = records.codec.layout.schema.key if isinstance(records, RowRecords) else None
        if not records.collection.codec.keyed_by_network or field not in (None, key):
            which = "a cidr key" if field is None else f"the cidr key {show(field)}"
            detail = f"A lookup needs {which}, which {show(records.collection.name)} does not have."
            raise Problem(Code.BAD_PARAMETER, detail)
        self._records = records
        self._prefix = records.prefix + NETWORK_TEXT

    def find(self, address: Network) -> bytes | None:
        """Return the stored bytes of the longest network that holds an address."""
        records, prefix, bound = self._records, self._prefix, address
        while True:
            key = records.txn.last_before(records.table, prefix + network_key(bound) + END)
            if not key.startswith(prefix) or key[len(prefix)] != address.version:
                return None
            network = network_from_key(key[len(prefix) :])
            shared = address.bits - (network.address ^ address.address).bit_length()
            if network.prefix <= shared:
                return records.get(key[4:])
            bound = address.widen(shared)
