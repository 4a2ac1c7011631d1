"""A migration from format 1 can be killed at any point, and refuses a disk that is too small."""

import itertools
import json
import os
import shutil
import sys
from contextlib import closing

import lmdb
import pytest

from app.admin import offline
from app.admin.folder import open_for_writing
from schemas.ordering import order_key
from storage.engine import history
from storage.engine.environment import DATA_FILE, DEFAULT_MAP_BYTES
from storage.engine.records import END
from tests.formats import contents, unpack_folder
from tests.support import ROOT
from tests.support.answers import ok, refused
from tests.support.server import lodestore
from tests.support.stores import LIMITS

KILLED = 9


def opened(folder):
    """Open a folder as a server does, and return its epoch, its records and its history."""
    with (
        closing(open_for_writing(folder, LIMITS, DEFAULT_MAP_BYTES)) as store,
        store.snapshot() as snapshot,
    ):
        return (
            snapshot.catalog.stamp,
            {name: list(snapshot.named(name).walk(b"", END)) for name in snapshot.catalog.live},
            [entry for entry, _ in history.entries(snapshot, snapshot.load_state().trimmed)],
        )


def is_killed(folder, step):
    """Migrate in a process that dies before its operation on files of that number, if it has one."""
    if not (child := os.fork()):
        steps = itertools.count()

        def hook(event, _):
            if event.startswith(("open", "os.", "shutil.")) and next(steps) == step:
                os._exit(KILLED)

        sys.addaudithook(hook)
        try:
            open_for_writing(folder, LIMITS, DEFAULT_MAP_BYTES).close()
        finally:
            os._exit(bool(sys.exception()))
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, KILLED)
    return status == KILLED


@pytest.mark.slow
def test_a_migration_that_is_killed_runs_again(tmp_path):
    expected, folder = opened(unpack_folder(1, "folder", tmp_path / "whole")), tmp_path / "data"
    assert all(expected)
    for step in itertools.count():
        killed = is_killed(unpack_folder(1, "folder", folder), step)
        assert opened(folder) == expected, step
        assert not list(offline.check(folder))
        assert not list(folder.glob("draft-*"))
        shutil.rmtree(folder)
        if not killed:
            break
    assert step > 20


def test_a_damaged_record_stays_damaged_and_the_rest_migrates(tmp_path, start):
    folder = unpack_folder(1, "folder", tmp_path / "data")
    with lmdb.open(str(folder), max_dbs=20) as old, old.begin(write=True) as txn:
        table = old.open_db(b"documents", txn)
        [(key, value)] = [each for each in txn.cursor(table) if each[0][4:] == order_key("all")]
        txn.put(key, value.replace(b"plain", b"plaim"), db=table)
    client, path = start(data=folder).client, "/v1/collections/documents"
    refused(client.get(f"{path}/documents/all"), 500, "damaged")
    assert ok(client.post(f"{path}/count", json={"filter": {"w": {"$gte": 0}}}))["count"] == 12


def test_with_too_little_disk_the_folder_stays_as_it_was(small_disk, start):
    folder, other = unpack_folder(1, "folder", small_disk / "data"), small_disk / "other"
    before = (folder / DATA_FILE).read_bytes()
    other.write_bytes(bytes(shutil.disk_usage(small_disk).free - len(before)))
    done = lodestore("serve", "--data", folder, "--port", 0)
    assert done.returncode == 1 and "bytes of free disk" in done.stderr, done.stderr
    assert (folder / DATA_FILE).read_bytes() == before
    assert {file.name for file in folder.iterdir()} == {DATA_FILE, "lock.mdb", "lodestore.lock"}
    other.unlink()
    server = start(data=folder)
    assert "to format 2: 100%" in server.log()
    expected = json.loads((ROOT / "tests/formats/1/contents.json").read_text())
    assert contents(server.client) == expected
