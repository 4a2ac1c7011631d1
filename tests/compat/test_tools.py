"""MongoDB's own tools work on Lodestore, and carry data between it and MongoDB."""

import subprocess
from datetime import UTC, datetime, timedelta
from functools import partial
from uuid import UUID

import bson
import pytest
from bson import json_util
from bson.raw_bson import DEFAULT_RAW_BSON_OPTIONS
from pymongo import IndexModel, MongoClient
from pymongo.errors import DuplicateKeyError

from loadtests import tools
from tests.support.answers import ok
from tests.support.exporting import TYPES, export
from tests.support.serving import serving

pytestmark = pytest.mark.compat

SIZE = 5_000
VALUES = [
    None,
    True,
    -(2**31),
    bson.Int64(7),
    2**63 - 1,
    1.0,
    -0.0,
    float("nan"),
    float("-inf"),
    bson.Decimal128("1.10"),
    "",
    "Zürich \0 \U0001f30d",
    b"\0\xff",
    bson.Binary.from_uuid(UUID(int=7)),
    bson.Binary(b"own", 0x80),
    bson.ObjectId("507f1f77bcf86cd799439011"),
    datetime(1969, 7, 20, 20, 17, 40, 123_000, UTC),
    bson.Timestamp(1_600_000_000, 3),
    bson.Regex("^a.c", "im"),
    bson.Code("return 1"),
    bson.DBRef("others", 1),
    bson.MinKey(),
    bson.MaxKey(),
    [],
    [1, [2.5, {"b": None}]],
    {"z": 1, "a": {"dotted.name": {}}},
]
INDEXES = [
    IndexModel("serial", unique=True),
    IndexModel([("shelf", 1), ("serial", -1)], name="by_shelf"),
    IndexModel("note", sparse=True),
    IndexModel("tags", partialFilterExpression={"shelf": {"$gt": 20}}),
    IndexModel("seen", expireAfterSeconds=3600),
    IndexModel([("place", "2dsphere")]),
]

canonical = partial(json_util.dumps, json_options=json_util.CANONICAL_JSON_OPTIONS)


def item(number):
    ids = [number, f"item {number}", bson.ObjectId(number.to_bytes(12)), {"n": number}]
    document = {
        "_id": ids[number % len(ids)],
        "serial": number,
        "value": VALUES[number % len(VALUES)],
        "shelf": number % 30,
        "tags": [f"t{number % 7}", f"t{number % 11}"],
        "seen": datetime(2200, 1, 1, tzinfo=UTC) + timedelta(seconds=number),
        "place": {"type": "Point", "coordinates": [number / 100, number / 200]},
    }
    return document | ({"note": f"note {number}"} if number % 5 == 0 else {})


def fill(database):
    database.items.insert_many(map(item, range(SIZE)))
    database.items.create_indexes(INDEXES)
    database["dotted.name"].insert_one({"_id": 1})
    database.create_collection("empty")


def documents(collection):
    """Return bytes that are equal only for the same fields, order and types."""
    raw = collection.with_options(DEFAULT_RAW_BSON_OPTIONS)
    return sorted(bytes(document.raw) for document in raw.find())


def assert_copied(source, copy):
    assert sorted(copy.list_collection_names()) == ["dotted.name", "empty", "items"]
    assert copy.items.count_documents({}) == SIZE
    for name in source.list_collection_names():
        assert documents(copy[name]) == documents(source[name])
        assert copy[name].index_information() == source[name].index_information()
    assert len(copy.items.index_information()) == 1 + len(INDEXES)

    with pytest.raises(DuplicateKeyError):
        copy.items.insert_one({"serial": 0})
    near = {"place": {"$near": {"$geometry": item(40)["place"], "$maxDistance": 2_000}}}
    assert sorted(each["serial"] for each in copy.items.find(near)) == [39, 40, 41]


def tool(name, client, *options, given=None):
    """Run a tool against the server of a client, and return its output."""
    address = "{}:{}".format(*client.address)
    command = [tools.install("mongo-tools") / name, "--host", address, *options]
    done = subprocess.run(command, input=given, capture_output=True, timeout=120)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout


@pytest.fixture(scope="module")
def ours(tmp_path_factory):
    with (
        serving(tmp_path_factory.mktemp("tools") / "data", "--mongo-port", 0) as server,
        MongoClient(server.mongo_url) as client,
    ):
        client.admin.command("ping")
        yield client


@pytest.fixture
def theirs(mongodb):
    return mongodb.database.client


def test_mongoimport_reads_an_export(client, docs, mongodb):
    ok(client.post(f"{docs}/import", content=TYPES))
    database = mongodb.database
    options = ["--db", database.name, "--collection", "exported", "--drop"]
    tool("mongoimport", database.client, *options, given=export(client, docs).encode())
    expected = [canonical(json_util.loads(line)) for line in TYPES.splitlines()]
    assert list(map(canonical, database.exported.find().sort("_id"))) == expected


def test_mongoimport_and_mongoexport_keep_every_type(ours):
    lines = [canonical(item(number)) for number in range(SIZE)]
    target = ["--db", "json", "--collection", "items"]

    tool("mongoimport", ours, *target, "--drop", given="\n".join(lines).encode())
    assert list(map(canonical, ours.json.items.find().sort("serial"))) == lines

    output = tool("mongoexport", ours, *target, "--jsonFormat=canonical", "--sort={serial: 1}")
    assert [canonical(json_util.loads(line)) for line in output.splitlines()] == lines


def test_mongoimport_merges_csv_and_mongoexport_filters_it(ours):
    target = ["--db", "csv", "--collection", "cities", "--type=csv"]
    first = b"name,people\nOslo,700\nLima,9000\nBern,130\n"
    tool("mongoimport", ours, *target, "--headerline", given=first)
    merge = ["--headerline", "--mode=merge", "--upsertFields=name"]
    tool("mongoimport", ours, *target, *merge, given=b"name,river\nLima,Rimac\nRome,Tiber\n")

    query = ['--query={"name": {"$ne": "Bern"}}', "--sort={name: 1}", "--fields=name,people,river"]
    output = tool("mongoexport", ours, *target, *query)
    assert output == b"name,people,river\nLima,9000,Rimac\nOslo,700,\nRome,,Tiber\n"


def test_a_dump_of_mongodb_restores_here(ours, theirs, tmp_path):
    fill(theirs.arriving)
    tool("mongodump", theirs, "--db", "arriving", "--out", tmp_path)
    ours.arriving.items.insert_one({"dropped": True})
    tool("mongorestore", ours, "--drop", "--stopOnError", tmp_path)
    assert_copied(theirs.arriving, ours.arriving)


def test_a_dump_of_lodestore_restores_into_mongodb(ours, theirs):
    fill(ours.leaving)
    archive = tool("mongodump", ours, "--archive", "--gzip")
    options = ["--archive", "--gzip", "--nsInclude=leaving.*", "--stopOnError"]
    tool("mongorestore", theirs, *options, given=archive)
    assert_copied(ours.leaving, theirs.leaving)
