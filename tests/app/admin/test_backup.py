"""Backup, restore, check and compact, and the fixtures of every format."""

import gzip
import json
import os
import subprocess
from contextlib import closing
from typing import get_args

import pytest

from app.admin import offline
from app.admin.folder import open_for_writing
from app.cluster import records
from schemas import extjson
from schemas.ordering import order_key
from storage.engine import history, tables
from storage.engine.effects import Effect
from storage.engine.environment import DATA_FILE, DEFAULT_MAP_BYTES, FORMAT, after
from storage.engine.store import Store
from storage.write.limits import Limits
from storage.write.store import WritableStore
from tests.formats import (
    SHARDED_IDS,
    check_searches,
    check_view_and_keys,
    contents,
    fill,
    unpack,
    unpack_folder,
)
from tests.support import ROOT
from tests.support.answers import ok, refused
from tests.support.feeds import caught_up
from tests.support.keys import ADMIN
from tests.support.server import LODESTORE, lodestore, succeeds, wait_until

FORMATS = ROOT / "tests/formats"
GEO = "/v1/collections/geo"


@pytest.fixture
def folder(tmp_path):
    return unpack_folder(FORMAT, "folder", tmp_path / "data")


def fails(*arguments):
    done = lodestore(*arguments)
    assert done.returncode == 1 and done.stderr.count("\n") == 1, done.stderr
    return done.stdout + done.stderr


@pytest.mark.parametrize(
    ("version", "source"),
    [(1, "folder"), (1, "backup"), (2, "folder"), (2, "unclean"), (2, "backup")],
)
def test_every_format_opens_whole(start, tmp_path, version, source):
    data = tmp_path / "data"
    if source != "backup":
        unpack_folder(version, source, data)
    else:
        succeeds("restore", unpack(version, "backup", tmp_path / "backup"), "--data", data)
    client = (server := start(data=data, env=ADMIN)).client
    assert contents(client) == json.loads((FORMATS / str(version) / "contents.json").read_text())
    assert (
        ok(client.get("/v1/collections/typed.keyless/lookup/10.1.2.3"))["inner"]["net"]["bitmask"]
        == 16
    )
    if version > 1:
        check_searches(client)
        check_view_and_keys(server, (FORMATS / str(version) / "viewer.txt").read_text())
    ok(client.post("/v1/collections/typed.keyless/documents", json={"text": "new"}), 201)
    refused(client.post("/v1/collections/documents/documents", json={"w": 1}), 409, "duplicate_key")
    succeeds("check", "--data", data)


@pytest.mark.slow
def test_a_restore_has_the_data_and_a_new_epoch(start, tmp_path):
    server, file, restored = start(), tmp_path / "backup", tmp_path / "restored"
    fill(server.client)
    etag = server.client.get(f"{GEO}/documents/10.0.0.0/8").headers["etag"]
    _, token = caught_up(server.client, GEO)
    succeeds("backup", file, "--url", server.url)
    succeeds("restore", file, "--data", restored)
    client = start(data=restored).client
    assert contents(client) == contents(server.client)
    check_searches(client)
    assert client.get(f"{GEO}/documents/10.0.0.0/8").headers["etag"] != etag
    refused(client.get(f"{GEO}/changes?after={token}"), 410, "token_expired")
    assert "not empty" in fails("restore", file, "--data", restored)


@pytest.mark.slow
@pytest.mark.parametrize("harm", ["flip", "cut", "empty"])
def test_a_damaged_backup_touches_nothing(tmp_path, harm):
    file = unpack(FORMAT, "backup", tmp_path / "backup")
    data = file.read_bytes()
    file.write_bytes(
        {
            "flip": data[:9000] + bytes([data[9000] ^ 1]) + data[9001:],
            "cut": data[:-1],
            "empty": b"",
        }[harm]
    )
    assert str(file) in fails("restore", file, "--data", tmp_path / "new")
    assert not (tmp_path / "new").exists()


def test_a_killed_restore_is_not_taken_for_a_new_database(start, tmp_path):
    data, pipe = tmp_path / "data", tmp_path / "pipe"
    os.mkfifo(pipe)
    with subprocess.Popen([LODESTORE, "restore", pipe, "--data", data]) as process, pipe.open("wb"):
        process.kill()
    assert "run the restore again" in fails("serve", "--data", data, "--port", 0)
    succeeds("restore", unpack(FORMAT, "backup", tmp_path / "backup"), "--data", data)
    assert contents(start().client) == json.loads((FORMATS / "2/contents.json").read_text())


def rewrite(folder, table, change):
    """Replace a table's first entry by those that `change` returns."""
    with closing(Store(folder)) as store:
        txn = store.environment.begin(write=True)
        key, value = next((k, bytes(v)) for k, v in txn.scan(table, b"", after(b"")))
        txn.delete(table, key)
        for pair in change(key, value):
            txn.put(table, *pair)
        txn.commit()


def flipped(data):
    return data[:-1] + bytes([data[-1] ^ 1])


@pytest.mark.parametrize("part", ["key", "value", "entry"])
@pytest.mark.parametrize(
    "table", [t for t in tables.ALL if t not in (tables.META, tables.OUTCOME_TIMES)]
)
def test_check_finds_any_changed_or_lost_entry(folder, table, part):
    assert not list(offline.check(folder))
    changes = {
        "key": lambda key, value: [(flipped(key), value)],
        "value": lambda key, value: [(key, flipped(value))] if value else [],
        "entry": lambda key, value: [],
    }
    rewrite(folder, table, changes[part])
    assert list(offline.check(folder))


@pytest.mark.slow
def test_check_names_a_changed_record_and_a_cut_file(folder):
    succeeds("compact", "--data", folder)  # Otherwise the part that is cut off might be free.
    file = folder / DATA_FILE
    sound = file.read_bytes()
    file.write_bytes(sound.replace(b"regex\0", b"regey\0"))
    assert 'of "documents" is damaged' in fails("check", "--data", folder)
    for length in (len(sound) // 2, 100, 0):
        file.write_bytes(sound[:length])
        assert str(file) in fails("check", "--data", folder)
        assert "restore a backup" in fails("serve", "--data", folder, "--port", 0)


def test_repair_rebuilds_an_index(folder):
    rewrite(folder, tables.INDEXES, lambda key, value: [])
    assert 'The index "position_2dsphere" of "geo" has a damaged' in fails(
        "check", "--data", folder
    )
    assert "Rebuilt the index position_2dsphere" in succeeds("check", "--data", folder, "--repair")


@pytest.mark.slow
def test_compact_shrinks_the_file_and_is_safe_to_interrupt(start):
    server = start("--log-bytes", "1000")
    fill(server.client)
    for name in ("kept", "dropped"):
        ok(
            server.client.post(
                f"/v1/collections/{name}/documents", json=[{"t": "x" * 9000}] * 1500
            ),
            201,
        )
    ok(server.client.post("/v1/collections/dropped/delete", json={"filter": {}, "many": True}))
    expected, file = contents(server.client), server.data / DATA_FILE
    assert "already using" in fails("compact", "--data", server.data)
    server.stop()
    before = file.stat().st_size
    with subprocess.Popen(
        [LODESTORE, "compact", "--data", server.data], stdout=subprocess.DEVNULL
    ) as process:
        wait_until(lambda: process.poll() is not None or any(server.data.glob("draft-*/*")))
        process.kill()
    succeeds("check", "--data", server.data)
    succeeds("compact", "--data", server.data)
    assert file.stat().st_size < before * 0.6 and not any(server.data.glob("draft-*"))
    assert contents(start().client) == expected


@pytest.mark.slow
def test_replaying_the_log_reproduces_the_data(start, tmp_path):
    server = start()
    client = server.client
    fill(client)
    ok(
        client.post(
            "/v1/collections/documents/update",
            json={"filter": {"w": {"$gt": 3}}, "update": {"$inc": {"w": 50}}, "many": True},
        )
    )
    ok(client.post(f"{GEO}/import?mode=replace", content="11.0.0.0/8,US,,Reno\n12.0.0.0/8,NZ"))
    ok(client.post("/v1/collections/compressed/rename", json={"to": "renamed"}))
    expected = contents(client)
    server.stop()
    (copy := tmp_path / "copy").mkdir()
    with (
        closing(Store(server.data)) as source,
        closing(WritableStore(copy, Limits())) as target,
        source.snapshot() as snapshot,
    ):
        for entry, _ in history.entries(snapshot, 0):
            with target.begin(entry.time) as transaction:
                for revision, effect in enumerate(entry.effects, entry.revision):
                    assert transaction.apply(effect) == revision
                target.commit(transaction)
    assert contents(start(data=copy).client) == expected
    succeeds("check", "--data", copy)


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_clusters_record_of_every_format_applies(start, tmp_path, version):
    fixture = FORMATS / str(version)
    record = records.unseal(gzip.decompress((fixture / "record.gz").read_bytes()), 1)
    (tmp_path / "data").mkdir()
    with (
        closing(WritableStore(tmp_path / "data", Limits())) as store,
        store.begin() as transaction,
    ):
        for effect in record.effects:
            transaction.apply(effect)
        store.commit(transaction)
    assert contents(start(workers=1).client) == json.loads((fixture / "contents.json").read_text())


def effects_in(file):
    return records.unseal(gzip.decompress(file.read_bytes()), 1).effects


def test_the_fixtures_have_every_kind_of_effect():
    files = (FORMATS / str(FORMAT)).glob("record*.gz")
    assert {type(it) for file in files for it in effects_in(file)} == set(get_args(Effect))


@pytest.mark.parametrize("source", ["folder", "log"])
@pytest.mark.parametrize("group", ["main", "other"])
def test_a_group_of_format_2_has_the_documents_that_its_slots_say(tmp_path, group, source):
    data = unpack_folder(2, f"group-{group}", tmp_path / "data") if source == "folder" else tmp_path
    with (
        closing(open_for_writing(data, Limits(), DEFAULT_MAP_BYTES)) as store,
        store.begin() as transaction,
    ):
        for effect in effects_in(FORMATS / f"2/record-{group}.gz") if source == "log" else ():
            transaction.apply(effect)
        sharded, keys = (
            transaction.named("sharded"),
            map(order_key, extjson.loads(json.dumps(SHARDED_IDS).encode())),
        )
        own = sorted(
            key for key in keys if sharded.collection.definition.spread.owner(key) == group
        )
        assert transaction.catalog.group == group and len(own) > 25
        assert [key for key, _ in sharded.walk()] == own
