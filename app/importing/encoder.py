"""This module encodes a file's rows as the records of one collection."""

from typing import Any

from app.formats.rows import Content, Destination, Networks
from storage import budget
from storage.codec.record import Record
from storage.codec.rows import RowCodec
from storage.engine.catalog import Codec

_BATCH_BYTES = 2 << 20


class Encoder:
    def __init__(self, codec: Codec, destination: Destination) -> None:
        self._codec = codec
        self._field = destination.network_field or ""
        if destination.schema is None:
            self._field = destination.options.renames().get(self._field, self._field)
        #: At most this many rows are encoded at once, since a few bytes of text can make a wide
        #: row.
        self.max_rows = _BATCH_BYTES // codec.layout.size if isinstance(codec, RowCodec) else 10_000

    def encode(self, row: Content) -> list[Record]:
        rows: list[Any] = row if isinstance(row, list) else [row]
        if not rows or isinstance(rows[0], dict):
            return self._codec.encode_all(rows)
        if isinstance(self._codec, RowCodec) and self._codec.keyed_by_network:
            return self._rekeyed(self._codec, rows)
        documents = []
        for networks, shared in rows:
            budget.check()
            for text in map(str, networks):
                own = {} if self._codec.keyed else {"_id": text}
                own |= {} if self._field == "_" else {self._field: text}
                documents.append(own | shared.fields)
        return self._codec.encode_all(documents)

    def _rekeyed(self, codec: RowCodec, rows: list[Networks]) -> list[Record]:
        """Validate what networks share once, however many they are."""
        records, rekey = [], codec.format.rekey
        for networks, shared in rows:
            if shared.encoded is None:
                shared.encoded = codec.encode({**shared.fields, codec.key: "0.0.0.0/0"})[1]
                shared.fields = {}
            body, symbols = shared.encoded.body, shared.encoded.symbols
            for network in networks:
                records.append(rekey(body, symbols, network))
        return records
