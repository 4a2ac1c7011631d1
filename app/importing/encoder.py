"""A file's rows as one collection's records."""

import struct
from collections.abc import Callable
from functools import lru_cache, partial

from app.formats.rows import Location
from schemas.errors import Code, Problem
from schemas.extjson import show
from schemas.networks import Network
from schemas.ordering import NETWORK_TEXT, network_key
from schemas.values import Document
from storage.catalog import Codec
from storage.codec.layout import REVISION_BYTES
from storage.codec.record import Record
from storage.codec.rows import RowCodec

_CACHED_LOCATIONS = 50_000
_cidr = struct.Struct("16sBB")


class Encoder:
    def __init__(self, name: str, codec: Codec, dropped: set[str]) -> None:
        self._name = name
        self._codec = codec
        self._networks = _network_encoder(codec, dropped)

    def encode(self, row: Document | tuple[list[Network], Location | Document]) -> list[Record]:
        if isinstance(row, dict):
            return [self._codec.encode(row)[1]]
        if self._networks is None:
            raise Problem(
                Code.UNREADABLE_FILE,
                f"A file of networks needs a collection that is keyed by a cidr, and "
                f'{show(self._name)} is not; create one with {{"schema": "geo"}}.',
            )
        return self._networks(*row)


def _network_encoder(
    codec: Codec, dropped: set[str]
) -> Callable[[list[Network], Location | Document], list[Record]] | None:
    """Millions of networks share far fewer locations, so each location is validated once."""
    if not isinstance(codec, RowCodec):
        return None
    key = codec.layout.schema.key
    if key is None or not codec.keyed_by_network:
        return None
    template = lru_cache(_CACHED_LOCATIONS)(partial(_template, codec, key, dropped))
    start = codec.layout.members[key].offset - REVISION_BYTES
    end = start + _cidr.size

    def encode(networks: list[Network], shared: Location | Document) -> list[Record]:
        if isinstance(shared, Location):
            record = template(shared)
        else:
            record = codec.encode({**shared, key: "0.0.0.0/0"})[1]
        before, after = record.body[:start], record.body[end:]
        return [
            Record(
                NETWORK_TEXT + network_key(network),
                before
                + _cidr.pack(network.address.to_bytes(16), network.prefix, network.version)
                + after,
                record.symbols,
            )
            for network in networks
        ]

    return encode


def _template(codec: RowCodec, key: str, dropped: set[str], location: Location) -> Record:
    fields = location.fields()
    for name in fields.keys() - codec.layout.schema.fields.keys():
        dropped.add(name)
        del fields[name]
    return codec.encode({**fields, key: "0.0.0.0/0"})[1]
