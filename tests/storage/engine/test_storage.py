"""The engine on real LMDB: stored bytes, damage, batches and maintenance."""

import ctypes
import json
import os
import random
import time
import zlib
from contextlib import closing
from dataclasses import replace

import lmdb
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.admin.folder import open_for_writing
from native.kernels import seal
from schemas.errors import Code, Failure, Problem
from schemas.geo import GEO
from storage.admin import checker
from storage.codec.layout import Layout
from storage.engine import history, tables
from storage.engine.environment import DATA_FILE, DEFAULT_MAP_BYTES, FORMAT, after
from storage.engine.pages import page_faults
from storage.engine.store import Store
from storage.read.find import Search, find
from storage.read.selection import Selection
from storage.write import maintenance, outcomes
from storage.write.commands.collections import Create, Drop
from storage.write.commands.documents import Insert, Remove, Save
from storage.write.commands.maintenance import Maintain
from storage.write.commands.target import DocumentRef, Target
from storage.write.outcomes import IdempotencyKey, Refusal, Result
from tests.support.stores import LIMITS, SCHEMAS, TARGETS, create, encode, insert, run


@pytest.fixture
def store(tmp_path):
    with closing(create(tmp_path)) as store:
        yield store


def everything(store, name, **request):
    with store.snapshot() as snapshot:
        page = find(
            snapshot.named(name), Search(**{"filter": {}} | request), None, 0, 10_000, 1 << 30
        )
    return list(map(json.loads, page.documents))


def entries(store, *which):
    with store.snapshot() as snapshot:
        return [key for table in which for key, _ in snapshot.txn.scan(table, b"", after(b""))]


def tidy(store, later_ms=0):
    steps = 0
    while maintenance.step(store, time.time_ns() // 1_000_000 + later_ms):
        steps += 1
    return steps


def raw(folder):
    return lmdb.open(str(folder), max_dbs=len(tables.ALL), lib_version=0)


def test_a_stored_row_is_the_published_c_struct(tmp_path):
    fields = {"country_code": "us", "region": "NJ", "position": {"lat": 40.5, "lon": -74.25}}
    with closing(create(tmp_path)) as store:
        run(store, insert("geo", 1, 2, **fields, timestamp=-5))
    with raw(tmp_path) as environment:
        blocks, symbols = map(environment.open_db, (tables.BLOCKS, tables.SYMBOLS))
        with environment.begin() as txn:
            ((_, block),) = txn.cursor(blocks)
            ((symbol_key, symbol),) = txn.cursor(symbols)
    structure = Layout(GEO).structure
    assert block[:8] == bytes(4) + zlib.crc32((1).to_bytes(4) + bytes(4)).to_bytes(4, "little")
    assert len(block) == 8 + 2 * ctypes.sizeof(structure)
    row = structure.from_buffer_copy(block, 8 + ctypes.sizeof(structure))
    stored = row.fields
    assert bytes(stored.cidr.address) == bytes(12) + bytes([10, 0, 2, 0])
    assert (stored.cidr.prefix, stored.cidr.version) == (24, 4)
    assert (bytes(stored.country_code.bytes), stored.country_code.length) == (b"US", 2)
    assert (stored.db_version.major, stored.db_version.minor, stored.db_version.patch) == (0, 1, 0)
    assert (stored.position.lat, stored.position.lon, stored.timestamp) == (40.5, -74.25, -5)
    assert (stored.region, b"NJ") == (int.from_bytes(symbol_key[4:]), symbol[:-4])
    optional = [name for name, field in GEO.fields.items() if field.optional]
    present = int.from_bytes(bytes(row.present), "little")
    assert {name for bit, name in enumerate(optional) if present >> bit & 1} == {
        *fields,
        "timestamp",
    }
    assert row.revision > 0
    assert row.checksum == zlib.crc32(bytes(row)[:-4])


def flip(store, table, key, position):
    txn = store.environment.begin(write=True)
    value = bytearray(txn.view(table, key))
    value[position] ^= 0x10
    txn.put(table, key, value)
    txn.commit()
    store.row_collections.clear()


def assert_damaged(read):
    with pytest.raises(Problem) as raised:
        read()
    assert raised.value.code is Code.DAMAGED
    return raised.value.detail


@pytest.mark.parametrize(
    ("name", "table"),
    [
        ("plain", tables.DOCUMENTS),
        ("plain", tables.KEYS),
        *(("geo", table) for table in (tables.BLOCKS, tables.KEYS, tables.SYMBOLS)),
    ],
)
def test_any_changed_byte_is_an_error_and_never_wrong_data(store, name, table):
    run(store, insert(name, 1, region="North"))
    sound = everything(store, name)
    (key,) = entries(store, table)
    with store.snapshot() as snapshot:
        size = len(snapshot.txn.view(table, key))
    for position in range(size):
        flip(store, table, key, position)
        assert_damaged(lambda: everything(store, name, filter={"_id": "10.0.1.0/24"}))
        if table == tables.KEYS:  # A scan of rows does not go through their keys.
            assert everything(store, name, sort={"radius": 1}) == sound
        else:
            assert_damaged(lambda: everything(store, name, sort={"radius": 1}))
        flip(store, table, key, position)
    assert len(everything(store, name)) == 1


def test_a_vectorised_scan_names_the_damaged_record_and_its_neighbours_still_read(store):
    run(store, insert("geo", *range(1000), radius=1))
    flip(store, tables.BLOCKS, entries(store, tables.BLOCKS)[0], 7 * Layout(GEO).size + 20)
    with store.snapshot() as snapshot:
        selection = Selection(snapshot.named("geo"), {"radius": 2})
        assert "10.0.7.0/24" in assert_damaged(selection.count)
    assert everything(store, "geo", filter={"_id": "10.0.8.0/24"})


def test_a_changed_byte_in_the_file_is_a_500(start, tmp_path):
    with closing(create(tmp_path)) as store:
        run(store, insert("plain", 1, region="North"))
    file = tmp_path / DATA_FILE
    file.write_bytes(file.read_bytes().replace(b"North", b"Forth"))
    response = start(data=tmp_path, workers=1).client.get("/v1/collections/plain/documents")
    assert (response.status_code, response.json()["code"]) == (500, "damaged")


@pytest.mark.parametrize("name", SCHEMAS)
def test_a_failed_command_leaves_nothing_and_spares_its_batch(store, name):
    results = run(
        store,
        insert(name, 1, region="kept"),
        insert(name, 2, 3, 1, region="undone"),
        Insert(Target("new", 0), [encode("plain", 1)] * 2),
        insert(name, 3, region="later"),
        insert(name, 4, region="undone"),
    )
    assert list(map(type, results)) == [Result, Refusal, Refusal, Result, Result]
    store.row_collections.clear()
    assert [found["region"] for found in everything(store, name)] == ["kept", "later", "undone"]
    with store.snapshot() as snapshot:
        assert snapshot.named(name).totals.count == 3
        assert "new" not in snapshot.catalog.live
        logged = [effect for entry, _ in history.entries(snapshot, 2) for effect in entry.effects]
        assert len(logged) == snapshot.load_state().revision - 2 == 3


@pytest.mark.parametrize("limit", [{"write_seconds": 1e-9}, {"write_bytes": 500}], ids=str)
def test_a_command_past_a_limit_is_not_applied(store, limit):
    store.limits = replace(LIMITS, **limit)
    (refusal,) = run(store, insert("geo", *range(100)))
    assert refusal.code is Code.LIMIT_EXCEEDED
    assert entries(store, *tables.OWNED) == []


def test_a_record_is_not_written_into_a_collection_that_was_replaced(store):
    *_, refusal = run(store, Drop("geo"), Create("geo"), insert("geo", 1))
    assert refusal.code is Code.COLLECTION_CHANGED


def test_a_snapshot_does_not_see_later_writes(store):
    run(store, insert("geo", 1))
    with store.snapshot() as snapshot:
        run(store, insert("geo", 2), Drop("geo"))
        tidy(store)
        assert Selection(snapshot.named("geo"), {"radius": None}).count() == 1


def test_a_drop_is_reclaimed_in_steps(store):
    run(store, insert("geo", *range(4500), region="North"), insert("plain", 1))
    run(store, Remove(TARGETS["geo"], DocumentRef(encode("geo", 1).key)), Drop("geo"))
    assert tidy(store) > 2
    left = entries(store, *tables.OWNED, tables.CATALOG, tables.TOTALS)
    assert {key[:4] for key in left} == {(2).to_bytes(4)}


def test_a_collection_may_be_dropped_and_forgotten_in_one_batch(store):
    run(store, Create("brief"))
    run(store, Drop("brief"), Maintain())
    with store.snapshot() as snapshot:
        assert "brief" not in [collection.name for collection in snapshot.catalog.by_id.values()]
        assert list(checker.check(snapshot)) == []


def test_an_idempotency_key_lasts_a_day(store):
    idempotency_key = IdempotencyKey(b"key", b"request")
    assert (
        run(store, insert("plain", 1), insert("plain", 1), idempotency_key=idempotency_key)
        == [Result(count=1)] * 2
    )
    tidy(store, outcomes.RETENTION_MS - 600_000)
    assert run(store, insert("plain", 1), idempotency_key=idempotency_key) == [Result(count=1)]
    tidy(store, outcomes.RETENTION_MS + 600_000)
    assert entries(store, tables.OUTCOMES, tables.OUTCOME_TIMES, tables.MARKS) == []


def test_a_session_keeps_only_its_last_outcome_and_that_for_a_day(store):
    def remember(turn, days):
        with store.begin() as transaction:
            time = transaction.now + int(days * outcomes.RETENTION_MS)
            transaction.apply(
                outcomes.remembering(IdempotencyKey(b"key", b"", turn), Result(count=turn), time)
            )
            store.commit(transaction)

    def recall(turn):
        with store.snapshot() as snapshot:
            return outcomes.recall(snapshot.txn, IdempotencyKey(b"key", b"", turn))

    remember(1, days=0)
    remember(2, days=0.5)
    assert len(entries(store, tables.OUTCOMES, tables.OUTCOME_TIMES)) == 2
    tidy(store, outcomes.RETENTION_MS + 600_000)
    assert [recall(1).code, recall(2), recall(3)] == [
        Code.IDEMPOTENCY_MISMATCH,
        Result(count=2),
        None,
    ]
    tidy(store, 2 * outcomes.RETENTION_MS)
    assert entries(store, tables.OUTCOMES, tables.OUTCOME_TIMES) == []


def test_the_history_is_bounded(tmp_path):
    with closing(create(tmp_path, replace(LIMITS, log_bytes=200_000))) as store:
        for number in range(300):
            run(store, insert("plain", number, text="x" * 5000))
        tidy(store)
        store.checkpointer.take()
        store.tick()
        with store.snapshot() as snapshot:
            state = snapshot.load_state()
            assert 100_000 < state.journal_end - state.journal_start <= 200_000
            assert next(history.entries(snapshot, state.trimmed))[0].revision == state.trimmed + 1
    assert sum(file.stat().st_size for file in (tmp_path / "journal").iterdir()) < 250_000


CHANGES = st.tuples(st.integers(0, 7), st.sampled_from([None, "a", "b", "c"]))


@settings(max_examples=25)
@given(st.sampled_from(list(SCHEMAS)), st.lists(st.lists(CHANGES, max_size=8), max_size=5))
def test_batches_of_puts_and_deletes_agree_with_a_dict(tmp_path_factory, name, batches):
    expected = {}
    with closing(create(tmp_path_factory.mktemp("model"))) as store:
        for changes in batches:
            commands = []
            for number, region in changes:
                record = encode(name, number, region=region)
                place = DocumentRef(record.key)
                target = TARGETS[name]
                commands.append(Save(target, record, place) if region else Remove(target, place))
                expected[number] = region
            run(store, *commands)
            regions = [region for _, region in sorted(expected.items()) if region]
            assert [found["region"] for found in everything(store, name)] == regions
            with store.snapshot() as snapshot:
                records = snapshot.named(name)
                assert Selection(records, {"region": "a"}).count() == regions.count("a")
                assert records.totals.count == len(regions)
                assert records.totals.rows <= 8


def set_newer_format(file):
    with raw(file.parent) as environment:
        meta = environment.open_db(tables.META)
        with environment.begin(meta, write=True) as txn:
            txn.put(b"format", seal(b"%d" % (FORMAT + 1)))


@pytest.mark.parametrize(
    ("spoil", "advice"),
    [
        (set_newer_format, "upgrade Lodestore"),
        (lambda file: file.write_bytes(b""), "is empty"),
        (lambda file: file.write_bytes(file.read_bytes()[: file.stat().st_size // 2]), "cut short"),
        (lambda file: file.write_bytes(b"not a database" * 1000), "root page 0 is not valid"),
    ],
    ids=["newer", "empty", "cut", "foreign"],
)
def test_a_file_that_cannot_be_served_is_refused_untouched(tmp_path, spoil, advice):
    create(tmp_path).close()
    spoil(file := tmp_path / DATA_FILE)
    before = file.read_bytes()
    with pytest.raises(Failure, match=advice):
        open_for_writing(tmp_path, LIMITS, DEFAULT_MAP_BYTES)
    assert file.read_bytes() == before


def test_a_file_whose_last_pages_were_never_written_opens(tmp_path):
    create(tmp_path).close()
    store, file = Store(tmp_path), tmp_path / "data.mdb"
    dice = random.Random(1)
    for _ in range(50):
        txn = store.environment.begin(write=True)
        keys = [b"%d" % dice.randrange(300) for _ in range(dice.randrange(60))]
        for key in keys:
            txn.put(tables.DOCUMENTS, key, bytes(dice.choice([10, 1000, 9000, 100_000])))
        for key in keys[len(keys) // 3 :]:
            txn.delete(tables.DOCUMENTS, key)
        txn.commit()
        short = file.stat().st_size
        store.environment.pad()
        if file.stat().st_size > short:
            break
    else:
        pytest.fail("LMDB wrote every page")
    store.close()
    os.truncate(file, short)
    Store(tmp_path).close()


def test_a_large_value_that_shrinks_within_a_commit_is_sound(tmp_path):
    large, small = (encode("plain", 1, text="x" * size) for size in (9000, 3000))
    with closing(create(tmp_path)) as store:
        run(
            store, *(Save(TARGETS["plain"], each, DocumentRef(each.key)) for each in (large, small))
        )
    assert page_faults(tmp_path / DATA_FILE) == []
