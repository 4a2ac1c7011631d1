"""Every kernel is fed random and damaged arguments. It answers or raises, and never panics."""

import json
from contextlib import suppress
from functools import cache
from tempfile import NamedTemporaryFile
from types import SimpleNamespace

import httptools
import orjson
import pytest
from bson.datetime_ms import DatetimeMS
from mmdb_writer import MMDBWriter
from netaddr import IPSet

from app.http.response import Response
from native import kernels
from native.kernels import Network
from schemas import extjson
from storage.codec import documents
from storage.codec.record import Record
from storage.engine.catalog import codec_for
from tests import formats
from tests.native.harm import NETWORK, REFUSALS, ROUNDS, Harm, predicate
from tests.native.rows import CODEC, RECORD, VALIDATE
from tests.support.stores import SCHEMAS, insert

ID = CODEC.encode({"_id": 1})[1].id
DOCUMENT = extjson.loads(json.dumps({"_id": 1, **formats.EVERY_TYPE}).encode())
BSON = kernels.dump_bson(DOCUMENT)
FIELDS = [("plain.a", True), ("plain.0", False), ("decimal", False)]
LEAVES = [
    ("compare", ((True, True, False), 1, None), "plain"),
    ("size", 1, "plain.a"),
    ("remainder", (-1, 0), "plain"),
]
LEAVES += [("bits", (True, False, [(9, 1)]), "plain"), ("among", ([b"\x10"], None), "plain.9")]
PLAN = ("any", [("not", ("element", (("all", LEAVES), False), "plain")), *LEAVES])


def calls(name, *arguments):
    return lambda harm: getattr(kernels, name)(*map(harm, arguments))


def feed_network(harm):
    network = Network(harm(4), harm(10 << 24), harm(8)).widen(harm(4))
    assert network.contains(network.last)
    assert kernels.read_network(network.returned_form()) == network


def feed_mmdb_writer(harm):
    parts, body = [], documents.pack(DOCUMENT)
    kernels.write_mmdb([[(NETWORK, harm(body))]], harm("kind"), harm(1), parts.append)
    kernels.mmdb_alias(harm(b"".join(parts)))


def feed_row_format(harm):
    record = CODEC.format.pack(harm(VALIDATE(RECORD)))
    body, symbols = harm(record.body), harm(record.symbols)
    orjson.loads(CODEC.format.json(body, symbols, ID))
    CODEC.format.decode(body, symbols, ID)
    geo = insert("geo", 1, region="r").records[0]
    codec_for(SCHEMAS["geo"]).format.rekey(harm(geo.body), harm(geo.symbols), NETWORK)


def feed_row_plan(harm):
    place = {"offset": harm(8), "bit": harm(200), "room": harm((2, 9, 1)), "fields": []}
    item = SimpleNamespace(name="", type=harm("int8"), **place | {"offset": 8, "bit": None})
    kind = harm(harm.dice.choice(["string", "cidr", "int64", "symbol", "point", "object", "array"]))
    size = harm.dice.choice([0, 11, 12, 16, 32, 40])
    plans = [SimpleNamespace(name="a", type=kind, **place | {"fields": [item]})]
    format = kernels.RowFormat(plans, harm.dice.choice([0, 1, None]), size, Record)
    format.json(harm.dice.randbytes(max(0, size - 12)), ["a"], ID)


def feed_predicate(harm):
    predicate(harm).test(harm(harm.dice.randbytes(104 * 3)), harm(104))


def feed_requests(harm):
    routes = [("POST", harm("/a/{b}/c/{d:path}"), "route")]
    router = kernels.Router(routes, lambda *parts: SimpleNamespace(parts=parts), harm(200), harm(9))
    reader = kernels.RequestReader(router, [], [].append)
    reader.parser = parser = httptools.HttpRequestParser(reader)
    data = harm(b"POST /a/b/c/d/e?f HTTP/1.1\r\nA: b\r\nContent-Length: 2\r\n\r\n{}" * 2)
    cut = harm.dice.randrange(len(data) + 1)
    parser.feed_data(data[:cut])
    parser.feed_data(data[cut:])
    # No parser calls these in a random order.
    steps = [reader.on_message_begin, reader.on_headers_complete, reader.on_message_complete]
    steps += [lambda: reader.on_url(harm(b"/a")), lambda: reader.on_body(harm(b"a"))]
    steps += [lambda: reader.on_header(harm(b"content-length"), harm(b"1"))]
    for step in harm.dice.choices(steps, k=4):
        step()


def response(harm):
    return Response(harm(b"{}"), harm(200), harm(b"text/plain"), harm('"1"'), harm(b"a: b\r\n"))


def feed_outbox(harm):
    outboxes = kernels.Outboxes(harm({200: b"HTTP/1.1 200 OK\r\n"}))
    outbox = kernels.Outbox(outboxes)
    outbox.transport = SimpleNamespace(write=len, is_closing=bool)
    outbox.add(response(harm), harm(b"HEAD"), True)
    outboxes.flush()


def feed_histogram(harm):
    cells = memoryview(bytearray(harm.dice.choice([0, 8, 40, 40, 40, 80]))).cast("d")
    kernels.Histogram(cells, harm([1.0, 2.0]), harm([200])).observe(harm(1.5), harm(200))


def chunks(harm):
    buffer = kernels.SortBuffer()
    records = [SimpleNamespace(key=harm(b"key%d" % (n % 3))) for n in range(5)]
    buffer.add(records, harm(1), harm(1), harm([b"payload"] * 5))
    return buffer.sort(harm(40))[0]


def feed_merge(harm):
    merge = kernels.Merge([iter(harm(chunks(harm))) for _ in range(2)], harm.dice.random() < 0.5)
    while chunk := merge.take(harm(60), harm(8)):
        kernels.chunk_entries(harm(chunk))


@cache
def mmdb():
    writer = MMDBWriter(ip_version=6, ipv4_compatible=True)
    for network in ("10.0.0.0/8", "2001:db8::/32"):
        writer.insert_network(IPSet([network]), {"a": [network, 1, 1.5, {"b": True}]})
    with NamedTemporaryFile() as file:
        writer.to_db_file(file.name)
        return file.read()


def feed_mmdb(harm):
    file = kernels.Mmdb(harm(harm(mmdb())))
    for _ in zip(range(100), file, strict=False):
        file.record()


def body(harm):
    plain = documents.pack({"_id": 1, "plain": DOCUMENT["plain"], "t": 'a"\n' * 30})
    return harm(harm.dice.choice([plain, b"B" + BSON, kernels.compress_body(plain)]))


def feed_keys(harm):
    value = harm.dice.choice([DOCUMENT, *DOCUMENT.values(), *DOCUMENT["plain"]])
    for key in kernels.split_keys(harm(kernels.order_key(harm(value)) * 2), harm([False] * 2)):
        kernels.key_value(harm(key), None)


def feed_index_plan(harm):
    computed = harm.dice.choice([None, (harm(1), lambda _: [b"a", b"b"], None)])
    plan = kernels.IndexPlan(harm(1), harm(FIELDS), computed, (False, True, False), None, None)
    plan.entries(harm(DOCUMENT), int)


#: By the names of the kernels that it feeds, a function of a `Harm`.
FEEDS = {
    "crc32": calls("crc32", b"abc"),
    "seal": calls("seal", b"abc", b"key"),
    "is_sound": calls("is_sound", kernels.seal(b"abc"), b""),
    "mend": calls("mend", kernels.seal(b"abc")),
    "block_entries": lambda harm: kernels.block_entries(
        kernels.seal(harm(bytes(9) + b"\1\0\0\0\1\xff\0\x08" + bytes(8) + b"\4\0\1\2kv"))
    ),
    "dump_bson, Encoded": lambda harm: kernels.dump_bson(
        harm(DOCUMENT) | {"e": kernels.Encoded(BSON)}
    ),
    "load_bson": lambda harm: kernels.dump_bson(kernels.load_bson(harm(BSON), harm(9))),
    "take_in_bson": lambda harm: kernels.take_in_bson(
        harm(kernels.dump_bson({"q": {}, "u": {"_id": 1, "a": [{"b": "é"}]}})), harm("u")
    ),
    "start_writing": calls("start_writing", -1, 0, 9),
    "decode_body": lambda harm: kernels.decode_body(
        body(harm), harm.dice.choice([None, ["plain"]])
    ),
    "body_json": lambda harm: kernels.body_json(body(harm)),
    "compress_body, expand_body": lambda harm: kernels.expand_body(
        harm(kernels.compress_body(BSON * 2))
    ),
    "splice": lambda harm: kernels.splice(body(harm), harm(["plain", "oid"]), body(harm)),
    "order_key, split_keys, key_value": feed_keys,
    "Regexp": lambda harm: [
        (pattern := kernels.Regexp(harm(r"^(a|\w{2,3})+\b"), harm("ix"))).search(harm("abc"), int),
        pattern.spans(harm("aéc"), harm(0), int),
    ],
    "Language": lambda harm: [
        (language := kernels.Language(harm("tr"))).terms(
            harm("Işten'in é-b"), harm((False, True)), int
        ),
        language.folded(harm("Éİς"), harm((False, False))),
    ],
    "Shape": lambda harm: [
        shape := kernels.Shape(
            harm([(1, 2)]),
            harm([[(0, 0), (9, 9)]]),
            harm([[[(0, 0), (5, 0), (0, 5), (0, 0)]]]),
            False,
            int,
        ),
        shape.covers(harm((1, 1)), harm(2)),
        shape.angle(harm((20, -3.5))),
        shape.encloses(harm(other := kernels.Shape([], [[(1, 1), (2, 1)]], [], False, int)), int),
        shape.meets(harm(other), int),
        shape.bounds(),
    ],
    "Collator": lambda harm: kernels.Collator(harm("de-u-co-phonebk"), harm(2), True, True).key(
        harm(DOCUMENT)
    ),
    "Matcher": lambda harm: kernels.Matcher(harm(PLAN), harm(["plain"]), ..., int)(harm(DOCUMENT)),
    "SortKey": lambda harm: kernels.SortKey(harm(FIELDS), None, None).of(harm(DOCUMENT), int),
    "IndexPlan": feed_index_plan,
    "Network": feed_network,
    "read_network": lambda harm: [
        kernels.read_network(harm(form)) for form in ("::ffff:1.2.3.0/120", NETWORK.returned_form())
    ],
    "network_id_key": calls("network_id_key", b"2001:db8::/32"),
    "write_mmdb, mmdb_alias": feed_mmdb_writer,
    "exact_float": calls("exact_float", 2**53),
    "upper": calls("upper", "straße"),
    "weigh": calls("weigh", {"a": [1, "b", {}]}, 99, 3, lambda: None),
    "within_bytes": calls("within_bytes", 4, "éé"),
    "read_point": calls("read_point", {"type": "Point", "coordinates": [1, 2.0]}),
    "read_version": calls("read_version", {"major": 1, "minor": 2, "patch": 3}),
    "read_date": lambda harm: kernels.read_date(DatetimeMS, harm("2021-06-15T16:08:10Z")),
    "parse_date": calls("parse_date", "9999-12-31T23:59:59.999-23:59"),
    "date_text": calls("date_text", 1),
    "json_hazards": calls("json_hazards", b'[{"\\u0024a": 12345678901234567890}]', 1),
    "RowFormat": feed_row_format,
    "RowFormat, from a plan": feed_row_plan,
    "revision_of": calls("revision_of", bytes(8)),
    "etag": calls("etag", "abcd", 1),
    "Word, Predicate": feed_predicate,
    "Router, RequestReader": feed_requests,
    "header_lines": lambda harm: kernels.header_lines(response(harm)),
    "Outboxes, Outbox": feed_outbox,
    "Histogram": feed_histogram,
    "SortBuffer, Merge, chunk_entries": feed_merge,
    "Mmdb": feed_mmdb,
}
#: Those that read a folder are fed in `test_tables.py`.
STORED = {"Tables", "LmdbAccess", "RowCollection", "Records", "Scan", "Top", "is_settled"}
STORED |= {"Reader", "Walk", "Match", "Projection", "Mender", "Layers", "Flattened"}


def test_every_kernel_is_fed():
    fed = {name for names in FEEDS for name in names.split(", ")} | STORED
    public = {name: getattr(kernels, name) for name in dir(kernels) if not name.startswith("_")}
    errors = {n for n, v in public.items() if isinstance(v, type) and issubclass(v, Exception)}
    assert public.keys() - errors - {"use_vocabulary"} <= fed


@pytest.mark.parametrize("names", FEEDS)
def test_damaged_arguments_are_answered_or_refused(names):
    answered = 0
    for seed in range(ROUNDS):
        with suppress(*REFUSALS):
            FEEDS[names](Harm(seed))
            answered += 1
    assert answered, "no input got through, so most of the kernel never ran"
