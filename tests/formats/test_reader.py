"""What docs/format.md says is enough to read the fixtures, and is true of them."""

import hashlib
import ipaddress
import json
import math
import struct
from decimal import Decimal
from pathlib import Path

import bson
import pytest
from bson import json_util

from tests.formats import SHARDED_IDS, reader, unpack, unpack_folder

EXPECTED = json.loads((Path(__file__).with_name("2") / "contents.json").read_text())
EXTENDED = json_util.JSONOptions(datetime_conversion=bson.DatetimeConversion.DATETIME_MS)


def read(name, tmp_path):
    if name == "backup":
        return reader.read_backup(unpack(2, name, tmp_path / name).read_bytes())
    if name.startswith("record"):
        return reader.read_log([unpack(2, name, tmp_path / name).read_bytes()])
    return reader.read_folder(unpack_folder(2, name, tmp_path / name))


@pytest.fixture(scope="module", params=["folder", "unclean", "backup", "record"])
def data(request, tmp_path_factory):
    return read(request.param, tmp_path_factory.mktemp("format"))


def spelled(value, field):
    """Turn the networks and versions of an exported record into their text."""
    match field.get("type", "object"):
        case "object" if "fields" in field:
            return {k: spelled(v, field["fields"].get(k, {})) for k, v in value.items()}
        case "array":
            return [spelled(item, field["items"]) for item in value]
        case "cidr":
            address = value["net_addr"]
            return f"{address['ipv' + str(address['version'])]}/{value['bitmask']}"
        case "version":
            return "{major}.{minor}.{patch}".format(**value)
    return value


def test_the_reader_finds_what_the_server_exported(data):
    found = data.collections()
    assert found.keys() == EXPECTED.keys()
    for name, (definition, records) in found.items():
        expected = EXPECTED[name]
        assert json.loads(definition.get("schema", "null")) == expected["schema"]
        lines = [] if "view" in expected else expected["export"].splitlines()
        exported = [json_util.loads(line, json_options=EXTENDED) for line in lines]
        # As BSON, so that types and the order of fields count, and NaN equals itself.
        assert [bson.encode(it) for it in records.values()] == [
            bson.encode(spelled(it, expected["schema"] or {})) for it in exported
        ], name


def text_bytes(text):
    return bytes(byte + 1 for byte in text.encode()) + b"\0"


def inverted(data):
    return bytes(255 - byte for byte in data)


def number_bytes(exact):
    if exact.is_nan():
        return bytes(9)
    double = float(exact) or 0.0
    if Decimal(double) > exact:
        double = math.nextafter(double, -math.inf)
    bits = struct.pack(">d", double)
    head = inverted(bits) if double < 0 else bytes([bits[0] | 128]) + bits[1:]
    if Decimal(double) == exact:
        return head + b"\0"
    digits = int("".join(map(str, exact.as_tuple().digits)).ljust(34, "0"))
    tail = (exact.adjusted() + 0x8000).to_bytes(2) + digits.to_bytes(15)
    return head + b"\1" + (inverted(tail) if exact < 0 else tail)


def order_key(value):
    match value:
        case bson.MinKey() | None | bson.MaxKey():
            return {bson.MinKey: b"\x08", bson.MaxKey: b"\xf0"}.get(type(value), b"\x10")
        case bool():
            return b"\x80" + bytes([value])
        case int() | float():
            return b"\x20" + number_bytes(Decimal(value))
        case bson.Decimal128():
            return b"\x20" + number_bytes(value.to_decimal())
        case bson.Code():
            return b"\xc0" + text_bytes(value)
        case str():
            return b"\x30" + text_bytes(value)
        case dict():
            keys = {text_bytes(name): order_key(inner) for name, inner in value.items()}
            return b"\x40" + b"".join(k[:1] + name + k[1:] for name, k in keys.items()) + b"\0"
        case list():
            return b"\x50" + b"".join(map(order_key, value)) + b"\0"
        case bytes():
            return b"\x60" + len(value).to_bytes(4) + bytes([getattr(value, "subtype", 0)]) + value
        case bson.ObjectId():
            return b"\x70" + value.binary
        case bson.DatetimeMS():
            return b"\x90" + (int(value) + 2**63).to_bytes(8)
        case bson.Timestamp():
            return b"\xa0" + value.time.to_bytes(4) + value.inc.to_bytes(4)
        case bson.Regex():
            options = json_util.default(value)["$regularExpression"]["options"]
            return b"\xb0" + text_bytes(value.pattern) + text_bytes(options)


def key_of(id, definition):
    schema = json.loads(definition.get("schema", "{}"))
    match "key" in schema and schema["fields"][schema["key"]]["type"]:
        case "version":
            return b"\x30\xfd" + struct.pack(">3H", *map(int, id.split(".")))
        case "cidr":
            net = ipaddress.ip_network(id)
            return bytes([0x30, 0xFE, net.version, *net.network_address.packed, net.prefixlen])
    return order_key(id)


def test_each_record_is_under_its_order_key(data):
    for definition, records in data.collections().values():
        assert list(records) == [key_of(it["_id"], definition) for it in records.values()]


def slot_of(id, key):
    if type(id) in (bson.ObjectId, str):
        key = str(id).encode().lower()
    elif key[0] == 0x20 and key[9] == 0:
        number = float(str(id))
        key = b"%d" % number if number.is_integer() and abs(number) < 2**63 else key
    return hashlib.blake2b(key, digest_size=1).digest()[0]


@pytest.mark.parametrize("source", ["group", "record"])
def test_each_document_is_in_the_group_that_has_its_slot(tmp_path, source):
    found = []
    for group in ("main", "other"):
        data = read(f"{source}-{group}", tmp_path)
        definition, records = data.collections()["sharded"]
        slots = dict(definition["spread"]["shares"])[group]
        assert data.atlas["own"] == group and records
        for key, record in records.items():
            assert key == order_key(record["_id"]) and slot_of(record["_id"], key) in slots, record
        found += records
    ids = json_util.loads(json.dumps(SHARDED_IDS), json_options=EXTENDED)
    assert sorted(found) == sorted(map(order_key, ids))


def test_the_unclean_folder_needs_its_journal(tmp_path):
    folder = unpack_folder(2, "unclean", tmp_path)
    whole = reader.read_folder(folder)
    _, last = sorted((folder / "journal").iterdir())
    last.write_bytes(last.read_bytes().rstrip(b"\0")[:-1])
    torn = reader.read_folder(folder)
    assert 0 < torn.replayed < whole.replayed - 1  # All the frames of the torn commit are left out.
    assert torn.records != whole.records


@pytest.mark.parametrize(
    ("name", "file"),
    [("folder", "data.mdb"), ("unclean", "data.mdb"), ("unclean", "journal/0000000000000000")],
)
def test_the_reader_notices_a_changed_byte(tmp_path, name, file):
    file = unpack_folder(2, name, tmp_path) / file
    file.write_bytes(file.read_bytes().replace(b"Example", b"Exbmple").replace(b"again", b"agaim"))
    with pytest.raises(reader.Damaged):
        reader.read_folder(tmp_path)


@pytest.mark.parametrize("name", ["folder", "unclean"])
def test_the_folders_have_every_form_of_tree_and_table(tmp_path, name):
    data = read(name, tmp_path)
    tables = data.tables
    ids = {name: it["id"].to_bytes(4) for name, (it, _) in data.collections().items()}
    assert all(tables.values())
    runs = reader.runs(tables, "keys", ids["layered"])
    newest = [reader.unseal(it, runs[0][1]) for it in reader.blocks(tables["keys"], runs[0][1])]
    assert len(runs) > 1 and any(floor for floor, _ in runs)
    assert any(value is None for block in newest for _, value in reader.entries(block))
    assert sum(len(key) == 490 for key in tables["indexes"]) > 1
    assert len(reader.tree(tables, "indexes", ids["linked"])) == 40
    for table in ("documents", "indexes"):
        blocks = (
            reader.Stream(it) for key, it in tables[table].items() if key[:4] == ids["packed"]
        )
        assert any([block.varint() for _ in range(3)][2] for block in blocks), "none is compressed"
    assert sum(key.startswith(ids["typed.keyless"]) for key in tables["blocks"]) > 1
    assert any(key[0] & 128 for key in tables["outcome_times"])
