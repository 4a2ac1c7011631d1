"""What a damaged journal or checkpoint, and a failed sync, lead to."""

import errno
import os
import resource
import shutil
from contextlib import ExitStack, closing, suppress

import pytest

from app.admin import offline
from app.admin.folder import open_for_writing
from schemas.errors import Code, Failure, Problem
from storage.engine import disk, journal
from storage.engine.environment import DATA_FILE, DEFAULT_MAP_BYTES
from storage.write import checkpoint
from storage.write.store import WritableStore
from tests.support.stores import LIMITS, create, insert, kill, run


@pytest.fixture
def unclean(tmp_path):
    """A folder whose last five commits are only in its journal, and the offsets between them."""
    (live := tmp_path / "live").mkdir()
    with closing(create(live)) as store:
        store.checkpointer.take()
        offsets = [store.journal.end]
        for number in range(5):
            run(store, insert("plain", number))
            offsets.append(store.journal.end)
        shutil.copytree(live, tmp_path / "data")
    return tmp_path / "data", offsets


def recovered(folder):
    with (
        closing(open_for_writing(folder, LIMITS, DEFAULT_MAP_BYTES)) as store,
        store.snapshot() as snapshot,
    ):
        return snapshot.named("plain").totals.count


def flip(file, at):
    content = bytearray(file.read_bytes())
    content[at] ^= 1
    file.write_bytes(content)


@pytest.mark.parametrize("within", [0, 5, 10, 16, 30, -1])
def test_damage_before_the_last_commit_is_refused(unclean, within):
    folder, offsets = unclean
    at = offsets[2 if within >= 0 else 3] + within
    flip(journal.segment_path(folder, 0), at)
    with pytest.raises(Failure, match=f"damaged at the offset {offsets[2]:x}"):
        recovered(folder)
    flip(journal.segment_path(folder, 0), at)  # The refusal has cut nothing off.
    assert recovered(folder) == 5


def test_a_torn_last_commit_is_dropped(unclean):
    folder, offsets = unclean
    os.truncate(journal.segment_path(folder, 0), offsets[5] - 1)
    assert recovered(folder) == 4
    assert list(offline.check(folder)) == []


def test_a_missing_journal_is_refused_only_if_it_was_needed(unclean):
    folder, _ = unclean
    (folder / "journal").rename(folder / "aside")
    with pytest.raises(Failure, match="missing or cut short"):
        recovered(folder)
    (folder / "aside").rename(folder / "journal")
    assert recovered(folder) == 5
    shutil.rmtree(folder / "journal")
    assert recovered(folder) == 5
    assert list(offline.check(folder)) == []


def test_check_finds_damage_in_the_history(unclean):
    folder, offsets = unclean
    recovered(folder)
    flip(journal.segment_path(folder, 0), offsets[1] + 20)
    [fault] = offline.check(folder)
    assert f"The journal at the offset {offsets[1]:x} is damaged" in fault


@pytest.mark.parametrize("places", [[20], [4116], [20, 4116]])
def test_one_copy_of_the_checkpoint_is_enough(unclean, places):
    folder, _ = unclean
    for at in places:
        flip(folder / checkpoint.FILE, at)
    if len(places) == 1:
        assert recovered(folder) == 5
    else:
        with pytest.raises(Failure, match="checkpoint is damaged"):
            recovered(folder)


def test_a_deleted_data_file_starts_anew(unclean):
    folder, _ = unclean
    (folder / DATA_FILE).unlink()
    with closing(create(folder)) as store:
        run(store, insert("plain", 9))
    assert recovered(folder) == 1


def failing(number):
    def fail(*_):
        raise OSError(number, os.strerror(number))

    return fail


@pytest.mark.parametrize("number", [errno.EIO, errno.ENOSPC])
@pytest.mark.parametrize("file", ["journal", "data"])
def test_a_failed_sync_is_never_retried(tmp_path, monkeypatch, file, number):
    store = create(tmp_path)
    run(store, insert("plain", 0))
    step = store.checkpointer.take if file == "data" else lambda: run(store, insert("plain", 1))
    with monkeypatch.context() as patched:
        patched.setattr(os, "fdatasync", failing(number))
        with pytest.raises(disk.SyncFailed):
            step()
    for later in (step, store.close):
        with pytest.raises(disk.SyncFailed):
            later()
    assert not checkpoint.load(tmp_path).clean
    assert recovered(tmp_path) >= 1


def test_a_commit_that_is_refused_does_not_come_back(tmp_path):
    (live := tmp_path / "live").mkdir()
    with closing(create(live)) as store, store.begin() as transaction:
        insert("plain", 0).execute(transaction)
        transaction.flush()
        # LMDB finds that the disk is full only as it writes its pages, after the journal's sync.
        limit = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (8192, limit[1]))
        try:
            with pytest.raises(Problem) as raised:
                store.commit(transaction)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limit)
        shutil.copytree(live, tmp_path / "data")
    assert raised.value.code is Code.DISK_FULL
    assert recovered(tmp_path / "data") == 0


@pytest.mark.parametrize("end", [kill, WritableStore.close])
def test_with_relaxed_syncing_an_unclean_stop_renews_the_epoch(tmp_path, end):
    with (store := create(tmp_path, sync_seconds=9)).snapshot() as snapshot:
        epochs = [snapshot.catalog.stamp.epoch]
    end(store)
    for _ in range(2):
        with (
            closing(open_for_writing(tmp_path, LIMITS, DEFAULT_MAP_BYTES)) as store,
            store.snapshot() as snapshot,
        ):
            epochs.append(snapshot.catalog.stamp.epoch)
    assert (epochs[0] != epochs[1], epochs[1]) == (end is kill, epochs[2])


def test_a_commit_stands_though_no_checkpoint_can_begin(tmp_path):
    with closing(create(tmp_path)) as store, ExitStack() as readers:
        with suppress(Problem):
            while True:
                readers.enter_context(store.snapshot())
        store._pile_bytes = 0
        assert [
            outcome.count for outcome in run(store, insert("plain", 0), insert("plain", 1))
        ] == [1, 1]
