"""The harness refuses unfit programs, pauses and caps servers, and leaves nothing behind."""

import os
import shutil
import time

import psutil
import pytest

from loadtests import HarnessError, tools
from loadtests.harness import cgroups, sides
from tests.support.loadtests import needs_linux


def test_a_debug_build_of_mongodb_is_refused():
    with pytest.raises(HarnessError, match="debug build"):
        sides.release_version({"version": "8.0.4", "debug": True})


def test_a_missing_installer_is_named(monkeypatch, tmp_path):
    monkeypatch.setattr(tools, "CHECKOUT", tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(HarnessError, match="micromamba, mamba or conda"):
        tools.install(sides.MONGODB)


@needs_linux
def test_a_paused_side_is_stopped_whole_and_leaves_nothing_behind(tmp_path):
    with sides.Lodestore(tmp_path) as side:
        family = side.programs[0].family()
        side.pause()
        deadline = time.monotonic() + 30
        while {process.status() for process in family} != {psutil.STATUS_STOPPED}:
            assert time.monotonic() < deadline
    assert len(family) > 1
    assert psutil.wait_procs(family, timeout=30)[1] == []


@pytest.mark.parametrize(
    ("membership", "folder", "limit"),
    [
        ("4:memory:/own\n0::/\n", "memory/own", "memory.limit_in_bytes"),
        ("0::/own\n", "own", "memory.max"),
    ],
    ids=["v1", "v2"],
)
def test_a_cap_is_a_child_group_that_is_always_removed(
    monkeypatch, tmp_path, membership, folder, limit
):
    monkeypatch.setattr(cgroups, "MOUNT", tmp_path)
    monkeypatch.setattr(cgroups, "MEMBERSHIP", tmp_path / "membership")
    # The kernel removes a group's files with it.
    monkeypatch.setattr(type(tmp_path), "rmdir", lambda path: shutil.rmtree(path))
    cgroups.MEMBERSHIP.write_text(membership)
    with pytest.raises(HarnessError, match="cap memory"), cgroups.capped(1000, ["side"]):
        pass

    own = tmp_path / folder
    own.mkdir(parents=True)
    (own / "cgroup.subtree_control").write_text("")
    (own / "cgroup.procs").write_text(str(os.getpid()))
    with pytest.raises(KeyboardInterrupt), cgroups.capped(1000, ["side"]) as groups:
        assert groups["side"].folder.parent == own
        assert (groups["side"].folder / limit).read_text() == "1000"
        raise KeyboardInterrupt
    assert not any(path.is_dir() for path in own.iterdir())
