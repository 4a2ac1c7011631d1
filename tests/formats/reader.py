"""A reader of format 2 that is written from docs/format.md alone, and imports nothing of Lodestore.

If it needs a fact that the page lacks, mend the page. It keeps all that it reads in memory.
"""

import ctypes
import hashlib
import io
import ipaddress
import json
import shutil
import tempfile
import zlib
from pathlib import Path

import bson
import lmdb
from msgspec import msgpack

BSON_OPTIONS = bson.CodecOptions(datetime_conversion=bson.DatetimeConversion.DATETIME_MS)
BACKUP, FRAME, LOST = b"Lodestore backup 2\n", b"\xc1LJ2", b"\xff"


class Damaged(Exception):
    pass


def require(condition, what):
    if not condition:
        raise Damaged(what)


def le(data):
    return int.from_bytes(data, "little")


def is_sealed(value, key=b""):
    return len(value) >= 4 and zlib.crc32(key + value[:-4]) == le(value[-4:])


def unseal(value, key=b""):
    require(is_sealed(value, key), "a checksum")
    return value[:-4]


class Stream(io.BytesIO):
    def varint(self):
        (byte,) = self.read(1)
        return byte if byte < 128 else byte - 128 + (self.varint() << 7)

    def counted(self):
        return self.read(self.varint())

    def has_more(self):
        return self.tell() < len(self.getbuffer())


def lz4(data, size):
    source, out = Stream(data), bytearray()

    def length(nibble):
        total, more = nibble, nibble == 15
        while more:
            total += (byte := le(source.read(1)))
            more = byte == 255
        return total

    while source.has_more():
        literals, match = divmod(le(source.read(1)), 16)
        out += source.read(length(literals))
        if distance := le(source.read(2)):
            for _ in range(length(match) + 4):
                out.append(out[-distance])
    require(len(out) == size, "a compressed length")
    return bytes(out)


def document(body):
    if body[:1] == b"Z":
        body = lz4(body[5:], le(body[1:5]))
    require(body[:1] in (b"J", b"B"), "a body's encoding")
    return json.loads(body[1:]) if body[:1] == b"J" else bson.decode(body[1:], BSON_OPTIONS)


def runs(tables, table, id, number=0):
    """Return the floor and the prefix of each of a tree's runs, from the newest."""
    key = id + table[:1].encode() + bytes([number])
    manifest, found = Stream(unseal(tables["totals"][key], key)), []
    *_, rebuilding = (manifest.varint() for _ in range(4))
    require(not rebuilding, "an incomplete tree")
    while manifest.has_more():
        run, _, _ = (manifest.varint() for _ in range(3))
        found.append((manifest.counted(), id + bytes([number]) + run.to_bytes(4)))
    return found


def blocks(table, prefix):
    """Yield the sealed blocks in a space, and those behind its links."""
    for key, value in table.items():
        if key.startswith(prefix):
            yield from blocks(table, prefix[:5] + value) if len(key) == 490 else [value]


def entries(block):
    """Yield a block's keys, each with its value or None for a tombstone."""
    block = Stream(block)
    count, _, packed = (block.varint() for _ in range(3))
    low, high, _, _, keys = (block.counted() for _ in range(5))
    keys, values, key = (
        Stream(keys),
        Stream(lz4(block.read(), packed) if packed else block.read()),
        b"",
    )
    for _ in range(count):
        shared, rest, size = (keys.varint() for _ in range(3))
        key = key[:shared] + keys.read(rest)
        require(low <= key < high, "a block's bounds")
        yield key, values.read(size - 1) if size else None


def tree(tables, table, id, number=0):
    found = {}
    for floor, prefix in reversed(runs(tables, table, id, number)):
        for block in blocks(tables[table], prefix):
            found |= {key: value for key, value in entries(unseal(block, prefix)) if key >= floor}
    return {key: value for key, value in found.items() if value is not None}


def struct(**members):
    return type("Struct", (ctypes.LittleEndianStructure,), {"_fields_": list(members.items())})


def c_type(field):
    byte, short, double = ctypes.c_uint8, ctypes.c_uint16, ctypes.c_double
    match field.get("type", "object"):
        case "object":
            return struct(**{f"f{n}": c_type(it) for n, it in enumerate(field["fields"].values())})
        case "string":
            size = field["max_bytes"]
            return struct(bytes=byte * size, length=byte if size < 256 else short)
        case "array":
            return struct(items=c_type(field["items"]) * field["max_items"], length=short)
        case "point":
            return struct(lat=double, lon=double)
        case "cidr":
            return struct(address=byte * 16, prefix=byte, version=byte)
        case "version":
            return struct(major=short, minor=short, patch=short)
        case kind:
            others = {"bool": "uint8", "float64": "double", "symbol": "uint32", "date": "int64"}
            return getattr(ctypes, f"c_{others.get(kind, kind)}")


def optional_fields(field):
    for inner in field.get("fields", {}).values():
        if inner.get("optional"):
            yield inner
        yield from optional_fields(inner)


class Rows:
    """The layout of a schema's rows. Networks and versions are read as their text."""

    def __init__(self, schema):
        self.schema, self.struct = schema, c_type(schema)
        self.bits = {id(field): n for n, field in enumerate(optional_fields(schema))}
        least = 8 + ctypes.sizeof(self.struct) + (len(self.bits) + 7) // 8 + 4
        self.size = (least + 7) // 8 * 8

    def record(self, body, symbol, row_id):
        """Read a row that lacks its revision and its checksum."""
        require(len(body) == self.size - 12, "a row's size")
        present = le(body[ctypes.sizeof(self.struct) :])
        fields = self.value(self.schema, self.struct.from_buffer_copy(body), present, symbol)
        key = self.schema.get("key")
        return ({"_id": fields[key]} if key else document(row_id)) | fields

    def value(self, field, raw, present, symbol):
        match field.get("type", "object"):
            case "object":
                return {
                    name: self.value(inner, getattr(raw, f"f{n}"), present, symbol)
                    for n, (name, inner) in enumerate(field["fields"].items())
                    if not inner.get("optional") or present >> self.bits[id(inner)] & 1
                }
            case "array":
                items = raw.items[: raw.length]
                return [self.value(field["items"], item, present, symbol) for item in items]
            case "string":
                return bytes(raw.bytes)[: raw.length].decode()
            case "point":
                return {"lat": raw.lat, "lon": raw.lon}
            case "cidr":
                address = bytes(raw.address)[12 if raw.version == 4 else 0 :]
                return str(ipaddress.ip_network((address, raw.prefix)))
            case "version":
                return f"{raw.major}.{raw.minor}.{raw.patch}"
            case kind:
                convert = {"bool": bool, "symbol": symbol, "date": bson.DatetimeMS}.get(kind)
                return convert(raw) if convert else raw


def rows_of(definition):
    return Rows(json.loads(definition["schema"])) if definition.get("schema") else None


def stored_records(tables, id, rows):
    """Yield each of a collection's records with its order key."""

    def sealed(table, number, width):
        key = id + number.to_bytes(width)
        return key in tables[table] and unseal(tables[table][key], key)

    documents = {} if rows else tree(tables, "documents", id)
    for key, value in tree(tables, "keys", id).items():
        number = Stream(value).varint()
        if not rows:
            if (body := documents[number.to_bytes(5)][8:]) != LOST:
                yield key, document(body)
            continue
        place, at = divmod(number, max(1, 16360 // rows.size))
        block = tables["blocks"][id + place.to_bytes(4)]
        require(unseal(block[:8], id) == place.to_bytes(4), "a label")
        body = unseal(block[8 + at * rows.size :][: rows.size])[8:]
        row_id = sealed("row_ids", number, 5)
        yield key, rows.record(body, lambda n: sealed("symbols", n, 4).decode(), row_id)


class Data:
    """Definitions and records by their collection's id, as of `revision`."""

    def __init__(self, tables=None):
        self.tables, self.definitions, self.records = tables, {}, {}
        self.revision, self.journal_end, self.atlas, self.replayed = 0, 0, None, 0
        if tables:
            meta = {key: unseal(value) for key, value in tables["meta"].items()}
            require(meta[b"format"] == b"2", "another format")
            state = msgpack.decode(meta[b"state"])
            self.revision, self.journal_end = state.get("revision", 0), state.get("journal_end", 0)
            self.atlas = msgpack.decode(meta[b"atlas"]) if b"atlas" in meta else None
            for id, value in tables["catalog"].items():
                self.define(definition := msgpack.decode(unseal(value)))
                if definition.get("state") != "dropped":
                    self.records[definition["id"]].update(
                        stored_records(tables, id, rows_of(definition))
                    )

    def define(self, definition):
        self.definitions[definition["id"]] = definition
        self.records.setdefault(definition["id"], {})

    def apply(self, effect):
        self.revision += 1
        match effect:
            case [1, id, [key, body, *rest], *_]:
                symbols, row_id = (*rest, None, None)[:2]
                rows = rows_of(self.definitions[id])
                self.records[id][key] = (
                    rows.record(body, lambda n: symbols[n - 1], row_id) if rows else document(body)
                )
            case [2, id, key, *_]:
                del self.records[id][key]
            case [3, definition, *_]:
                self.define(definition)
            case [4, id]:
                del self.definitions[id], self.records[id]
            case [9, atlas, *_]:
                self.atlas = atlas
            case [kind, *_]:
                require(kind in (5, 6, 7, 8, 10, 11), "an unknown effect")

    def collections(self):
        """Return each live collection's definition and its records, in the order of their keys."""
        return {
            it["name"]: (it, dict(sorted(self.records[id].items())))
            for id, it in self.definitions.items()
            if it.get("state", "live") == "live"
        }


def read_tables(file):
    options = {"subdir": False, "readonly": True, "lock": False, "max_dbs": 32, "lib_version": 0}
    with lmdb.open(str(file), **options) as environment, environment.begin() as txn:
        return {
            name.decode(): dict(txn.cursor(environment.open_db(name, txn=txn, create=False)))
            for name, _ in txn.cursor()
        }


def read_checkpoint(file):
    if not file.exists():
        return {"clean": True}
    data = file.read_bytes()
    copies = [data[at + 2 :][: le(data[at : at + 2])] for at in (0, 4096)]
    return msgpack.decode(unseal(next(filter(is_sealed, copies), b"")))


def frame_at(data, at, offset):
    frame = data[at : at + 17 + le(data[at + 4 : at + 8]) + 4]
    return frame if frame[:4] == FRAME and is_sealed(frame, offset.to_bytes(8, "little")) else None


def committed_entries(folder, offset):
    """Yield the entries of each whole commit from an offset on."""
    files, pending = sorted(folder.iterdir()), []
    for file, following in zip(files, [*files[1:], None], strict=False):
        start, end = int(file.name, 16), following and int(following.name, 16)
        if following and end <= offset:
            continue
        require(start <= offset, "a missing file of the journal")
        data = file.read_bytes()
        while frame := frame_at(data, offset - start, offset):
            pending.append(msgpack.decode(frame[17:-4]))
            offset += len(frame)
            if frame[16]:
                yield from pending
                pending = []
        require(not following or offset == end, "a frame before the journal's last file")
        at = offset - start
        while (at := data.find(FRAME, at + 1)) >= 0:
            later = frame_at(data, at, start + at)
            require(not later or le(later[8:16]) <= offset, "a frame that had been synced")


def read_folder(folder):
    """Read a folder that no server is using, and leave it as it is."""
    checkpoint = read_checkpoint(folder / "checkpoint")
    if checkpoint.get("clean"):
        return Data(read_tables(folder / "data.mdb"))
    with tempfile.TemporaryDirectory() as scratch:
        with (copy := Path(shutil.copy(folder / "data.mdb", scratch))).open("r+b") as file:
            for page, root in enumerate(checkpoint["roots"]):
                file.seek(page * checkpoint["page_bytes"])
                file.write(root)
        data = Data(read_tables(copy))
    for revision, _, effects, *_ in committed_entries(folder / "journal", data.journal_end):
        require(revision == data.revision + 1, "a gap in the journal")
        data.replayed += 1
        for effect in effects:
            data.apply(effect)
    return data


def read_backup(backup):
    require(backup.startswith(BACKUP), "not a backup of format 2")
    require(hashlib.sha256(backup[:-32]).digest() == backup[-32:], "a backup's hash")
    with tempfile.NamedTemporaryFile() as file:
        file.write(backup[len(BACKUP) : -48 - le(backup[-40:-32])])
        file.flush()
        return Data(read_tables(file.name))


def read_log(records):
    """Read a cluster's log from its first record."""
    data, last = Data(), b""
    for record in filter(None, records):
        require(hashlib.sha256(record[32:]).digest() == record[:32], "a record's hash")
        version, previous, revision, _, effects, *_ = msgpack.decode(record[32:])
        require((version, previous, revision) == (2, last, data.revision), "a record's place")
        last = record[:32]
        for effect in effects:
            data.apply(effect)
    return data
