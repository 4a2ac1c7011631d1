"""This module encodes a file's rows as the records of one collection."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

from app.formats.rows import CACHED_LOCATIONS, Content, Location, Networks
from schemas.errors import Code, Problem
from schemas.extjson import show
from storage.codec.record import Record
from storage.codec.rows import RowCodec
from storage.engine.catalog import Codec

_BATCH_BYTES = 2 << 20


class Encoder:
    def __init__(self, name: str, codec: Codec, dropped: set[str]) -> None:
        self._name = name
        self._codec = codec
        self._networks = _network_encoder(codec, dropped)
        #: At most this many rows are encoded at once, since a few bytes of text can make a wide
        #: row.
        self.max_rows = _BATCH_BYTES // codec.layout.size if isinstance(codec, RowCodec) else 10_000

    def encode(self, row: Content) -> list[Record]:
        rows: list[Any] = row if isinstance(row, list) else [row]
        if not rows or isinstance(rows[0], dict):
            return self._codec.encode_all(rows)
        if self._networks is None:
            raise Problem(
                Code.UNREADABLE_FILE,
                f"A file of networks needs a collection that is keyed by a cidr, and "
                f'{show(self._name)} is not; create one with {{"schema": "geo"}}.',
            )
        return self._networks(rows)


def _network_encoder(
    codec: Codec, dropped: set[str]
) -> Callable[[list[Networks]], list[Record]] | None:
    """Return a function that encodes rows of networks, or None if the key is not a network.

    The function validates each location once, however many networks share it.
    """
    if not isinstance(codec, RowCodec):
        return None
    key = codec.layout.schema.key
    if key is None or not codec.keyed_by_network:
        return None
    template = lru_cache(CACHED_LOCATIONS)(partial(_template, codec, key, dropped))
    rekey = codec.format.rekey

    def encode(rows: list[Networks]) -> list[Record]:
        records = []
        for networks, shared in rows:
            if isinstance(shared, Location):
                record = template(shared)
            else:
                record = codec.encode({**shared, key: "0.0.0.0/0"})[1]
            for network in networks:
                records.append(rekey(record.body, record.symbols, network))
        return records

    return encode


def _template(codec: RowCodec, key: str, dropped: set[str], location: Location) -> Record:
    fields = location.fields()
    for name in fields.keys() - codec.layout.schema.fields.keys():
        dropped.add(name)
        del fields[name]
    return codec.encode({**fields, key: "0.0.0.0/0"})[1]
