"""Every kernel is fed random and damaged input. It answers or raises, and never panics or crashes.

LODESTORE_FUZZ multiplies the cases.
"""

import json
import os
import random
import sys
from contextlib import closing, suppress
from functools import cache
from tempfile import NamedTemporaryFile
from time import perf_counter
from types import SimpleNamespace

import httptools
import orjson
import pytest
from bson.datetime_ms import DatetimeMS
from hypothesis import given
from hypothesis import strategies as st
from mmdb_writer import MMDBWriter
from netaddr import IPSet

from app.http.response import Response
from native import kernels
from native.kernels import Network, Predicate, Top, Word
from schemas import extjson
from schemas.errors import Problem
from schemas.fields import Schema
from schemas.indexes import CreateIndex
from schemas.records import record_validator
from storage.codec import documents
from storage.codec.record import Record
from storage.codec.rows import RowCodec
from storage.engine import tables
from storage.engine.catalog import codec_for
from storage.engine.environment import after
from storage.engine.store import Snapshot
from storage.query.filter.matcher import compile_filter
from storage.query.filter.parser import parse_filter
from storage.write.commands.indexes import DeclareIndex
from tests import formats
from tests.storage.query.table import Table
from tests.support.field_values import ACCEPTED, EVERY_TYPE
from tests.support.mutation import rounds
from tests.support.stores import SCHEMAS, TARGETS, create, insert, run

ROUNDS = 300 * int(os.environ.get("LODESTORE_FUZZ", 1))
#: A panic is a BaseException, and so is none of these.
REFUSALS = (
    ValueError,
    TypeError,
    OverflowError,
    Problem,
    IndexError,
    kernels.Refused,
    httptools.HttpParserError,
)
EDGES = [0, 1, -1, 7, 255, 2**16, 2**31, 2**32, 2**63 - 1, 2**64 - 1, 2**128]
NETWORK = kernels.read_network("10.0.1.0/24")
CODEC = RowCodec(Schema.model_validate(EVERY_TYPE))
VALIDATE = record_validator(Schema.model_validate(EVERY_TYPE)).validate_python
ID = CODEC.encode({"_id": 1})[1].id
RECORD = {name: extjson.loads(json.dumps(sent).encode()) for name, sent, _ in ACCEPTED}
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


class Harm:
    """Call it on a valid argument. A third of the time, it damages it."""

    def __init__(self, seed):
        self.dice = random.Random(seed)

    def __call__(self, value):
        return self.always(value) if self.dice.random() < 0.33 else value

    def always(self, value):
        dice = self.dice
        match value:
            case bytes() if dice.random() < 0.2 or not value:
                return dice.randbytes(dice.randrange(2 * len(value) + 9))
            case bytes():
                at = dice.randrange(len(value))
                changed = value[:at] + bytes([dice.choice([0, 255, value[at] ^ 1])])
                return changed + value[dice.choice([at, at + 1, at + 1, len(value)]) :]
            case str():
                return self.always(value.encode()).decode(errors="surrogateescape")
            case float():
                return dice.choice([float("nan"), float("inf"), -0.0, 1e308])
            case int():
                return dice.choice([*EDGES, value + 1, value - 1])
            case list() | tuple():
                return type(value)(self(item) for item in value if dice.random() < 0.9)
            case dict():
                return {name: self(item) for name, item in value.items() if dice.random() < 0.9}
        return None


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


def word(harm):
    encoding = harm.dice.choice(["signed", "unsigned", "float", "bytes"])
    return Word.bit(harm(770)) if harm.dice.random() < 0.1 else Word(harm(64), harm(8), encoding)


def predicate(harm):
    operand = harm(harm.dice.choice([1, 1.5, bytes(8)]))
    makers = [
        lambda: Predicate.compare(word(harm), harm("$gte"), operand),
        lambda: Predicate.among([word(harm)], harm([[operand], [operand]])),
        lambda: Predicate.remainder(word(harm), harm(-1), harm(0)),
        lambda: Predicate.any_bit(word(harm), harm(5), True),
        lambda: Predicate.contains(Word(harm(8), harm(18), "bytes"), NETWORK),
        lambda: Predicate.symbol(Word(harm(36), harm(4), "unsigned"), bool),
        lambda: Predicate.any_of([~Predicate.constant(True), Predicate.all_of([predicate(harm)])]),
    ]
    return harm.dice.choice(makers)()


def top(harm):
    if harm.dice.random() < 0.5:
        return Top.by_value(word(harm), harm(772), harm(1.0), harm(0.0), harm(3))
    point = word(harm), word(harm)
    return Top.by_distance(point, harm((1.0, 2.0)), harm(6e6), harm(0.0), harm(3), harm(1.0))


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
#: Those that read a folder have a test of their own.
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


def uses_of(records, harm):
    kernel, name, totals = records.kernel, records.collection.name, records.totals
    key, reader = insert(name, 1).records[0].key, kernels.Reader(records.kernel)
    matcher = compile_filter(parse_filter({"region": {"$in": ["r", 1]}, "radius": {"$lt": 2}}))
    sort = kernels.SortKey([("radius", True)], None, None)

    def walk():
        ranges, dice = harm([(b"", key), (key, b"\xff")]), harm.dice
        index, residual = dice.choice([None, 0, 1]), dice.choice([None, matcher])
        reverse, *covers = (dice.random() < 0.5 for _ in range(3))
        return reader.walk(index, [(b"", ranges)], reverse, residual, tuple(covers), ranges)

    def put():
        record = insert(name, harm.dice.randrange(400), region="new").records[0]
        record.key, record.body, record.symbols = map(
            harm, (record.key, record.body, record.symbols)
        )
        kernel.put(totals, record, harm(9), harm.dice.random() < 0.5, harm(9999))
        kernel.insert(totals, [record], harm(9), harm(9999))

    def page():
        projection = harm.dice.choice([None, kernels.Projection(harm(["region", "a.b"]), True)])
        reader.page(walk(), harm((1, 9, 999)), True, harm.dice.random() < 0.5, projection)

    def layers():
        index = harm.dice.choice([None, 0, 1])
        return kernels.Layers([(name, kernel, index, harm("cidr"))] * harm.dice.choice([1, 2]))

    def flatten():
        flags = {flag: harm.dice.random() < 0.5 for flag in ("nests", "collapses")}
        tests = {"record_filter": None, "filter": matcher, "projection": None}
        options = SimpleNamespace(holes=harm([(0, 9)]), **flags, **tests)
        kernels.Flattened(layers(), options, int).take(harm(99_999))

    def scan():
        return kernels.Scan(kernel, harm(totals.rows), predicate(harm), int, lambda _: None)

    uses = [
        lambda: kernel.json(harm(kernel.get(harm(key)))),
        lambda: kernel.decode(harm(kernel.numbered(harm(3)))),
        lambda: kernel.inserted(harm(kernel.number(harm(key))), harm(False), harm(999)),
        lambda: kernel.count(harm(0), harm([(b"", key)]), harm(99)),
        lambda: records.mender.verify((tables.INDEXES, harm(0)), harm(b""), harm(999)),
        lambda: records.mender.verify_documents(),
        lambda: records.mender.clear_unused(records.mender.verify_records(harm(0), harm(9999))[1]),
        lambda: records.start_rebuilding((tables.KEYS, 0)) or records.refill(harm(99_999)),
        lambda: kernels.is_settled(harm(key), harm(kernels.seal(bytes(8), key))),
        lambda: reader.position(sort, kernels.Match(harm(key))),
        lambda: [reader.decode(match, None) for match in walk()],
        lambda: walk().count(),
        lambda: walk().top(sort, harm(key), harm(3), harm(99)),
        page,
        put,
        lambda: kernel.delete(totals, harm(key)),
        lambda: kernel.backfill(harm(0), harm([key]), harm(1000)),
        kernel.flush,
        lambda: kernel.settle(harm(9999), harm(9999)),
    ]
    of_rows = [
        lambda: kernel.bson(harm(kernel.look_up(None, NETWORK))),
        lambda: layers().answer(harm("10.0.1.1"), False, None),
        lambda: layers().answers(harm(["10.0.2.1", "10.0.1.1"]), True, None, harm(999), int),
        lambda: layers().body(NETWORK),
        flatten,
        lambda: kernel.symbol_number(harm(kernel.symbol_text(harm(1)))),
        lambda: scan().count(),
        lambda: scan().share(harm(2)),
        lambda: scan().numbers(),
        lambda: scan().select(top(harm)),
        lambda: scan().group([word(harm)], [(harm("$avg"), word(harm), harm(772))], lambda _: None),
    ]
    return of_rows * (name == "geo") + uses


@pytest.mark.parser
@pytest.mark.parametrize("name", SCHEMAS)
def test_damaged_tables_are_answered_or_refused(tmp_path, name):
    """Half of the damage gets a right checksum, so that it reaches the code behind that check."""
    answered, prefix = set(), TARGETS[name].id.to_bytes(4)
    own = (
        [tables.BLOCKS, tables.SYMBOLS, tables.SYMBOL_NUMBERS]
        if name == "geo"
        else [tables.DOCUMENTS]
    )
    with closing(create(tmp_path)) as store:
        for index in (
            {"keys": {"region": 1, "radius": -1}},
            {"keys": {"cidr": 1}, "clustering": True},
        ):
            run(store, DeclareIndex(TARGETS[name], CreateIndex(**index).definition()))
        for numbers in (range(0, 400, 2), range(1, 400, 50)):
            run(store, insert(name, *numbers, region="r", radius=1.5))
        for seed in rounds(ROUNDS):
            harm, txn = Harm(seed), store.environment.begin(write=True)
            table = harm.dice.choice([*own, tables.KEYS, tables.INDEXES, tables.TOTALS])
            entries = [(k, bytes(v)) for k, v in txn.scan(table, prefix + b"\0", after(prefix))]
            key, value = harm.dice.choice(entries)
            covered = b"" if table == tables.BLOCKS else key[:9]
            value = (
                kernels.seal(harm.always(value[:-4]), covered) if seed % 2 else harm.always(value)
            )
            txn.put(table, prefix + harm(key[4:]) + b"\0" * (not key[4:]), value)
            with suppress(ValueError, Problem):  # The harm may have hit the collection's totals.
                records = Snapshot(store, txn, store.committed_catalog(txn)).named(name)
                for number, use in enumerate(uses_of(records, harm)):
                    with suppress(*REFUSALS):
                        use()
                        answered.add(number)
            txn.abort()
    assert len(answered) == number + 1


def test_validating_a_record_runs_no_python():
    called = []
    record = RECORD | {"date": "2021-06-15T16:08:10Z"}
    assert record.keys() >= EVERY_TYPE["fields"].keys()
    sys.setprofile(lambda frame, event, _: event == "call" and called.append(frame.f_code.co_name))
    try:
        VALIDATE(record)
    finally:
        sys.setprofile(None)
    assert called == []


def test_a_row_is_printed_as_its_document_is():
    table = Table()
    for document in filter(None, table.documents):
        assert table.codec.to_json(table.codec.encode(document)[1]) == extjson.dumps(document)


@given(st.floats(allow_nan=False, allow_infinity=False), st.text(max_size=70))
def test_numbers_and_text_are_printed_as_orjson_prints_them(number, text):
    document = {"_id": 1, "float64": number, "long": text}
    assert CODEC.to_json(CODEC.encode(document)[1]) == orjson.dumps(document)


@pytest.mark.parametrize(("overhead", "lengths"), [(0, [60, 40]), (1, [40, 40, 20])])
def test_a_merge_keeps_its_chunks_within_the_limit(overhead, lengths):
    buffer = kernels.SortBuffer()
    buffer.add([SimpleNamespace(key=b"key%d" % n) for n in range(5)], 1, 1, [b""] * 5)
    merge = kernels.Merge([iter(buffer.sort(999)[0])], False)
    assert list(map(len, iter(lambda: merge.take(60, overhead), b""))) == lengths


@pytest.mark.parametrize("count", [17, 32])
def test_encoding_a_page_takes_no_longer_than_the_page(tmp_path, count):
    """A long page times only some of its documents, and here the last is by far the largest."""
    name = next(name for name in SCHEMAS if name != "geo")
    with closing(create(tmp_path)) as store:
        run(store, insert(name, *range(100, 99 + count)), insert(name, 200, a=[1] * 100_000))
        txn = store.environment.begin(write=True)
        records = Snapshot(store, txn, store.committed_catalog(txn)).named(name)
        reader, started = kernels.Reader(records.kernel), perf_counter()
        walk = reader.walk(None, [(b"", [(b"", b"\xff")])])
        page, _, seconds = reader.page(walk, (0, 99, 1 << 24), False, True, None)
        elapsed = perf_counter() - started
        txn.abort()
    assert len(page) == count
    assert 0 < seconds <= elapsed
