"""`lodestore import`."""

import gzip
import os
import pty
import subprocess
from contextlib import suppress

import pytest

from tests.support.server import LODESTORE, environment, lodestore


@pytest.fixture
def run(server, geo, tmp_path):
    (tmp_path / "good.csv").write_text("10.0.0.0/8,US\n")
    (tmp_path / "bad.csv").write_text("# Ours\n192.0.2.0/24,FR\n192.0.2.1/24,FR\n")

    def run(*arguments, **options):
        name, env = geo.rpartition("/")[2], {"LODESTORE_URL": server.url}
        return lodestore("import", name, *arguments, env=env, cwd=tmp_path, **options)

    return run


def test_files_and_pipes_are_imported_and_bad_rows_printed(run, client, geo):
    done = run("bad.csv", "/dev/stdin", "--on-error", "skip", input='{"cidr": "::/0"}')
    assert done.returncode == 0
    summaries = [line for line in done.stdout.splitlines() if not line.startswith(" ")]
    assert summaries == ["bad.csv: imported 1, skipped 1.", "/dev/stdin: imported 1."]
    assert "  network -> cidr\n  country_code -> country_code\n" in done.stdout
    assert done.stderr.startswith("bad.csv, line 3: '192.0.2.1/24' has host bits set")
    assert client.get(geo).json()["count"] == 2


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["bad.csv"], "bad.csv, line 3: "),
        (["good.csv", "missing.csv"], "Cannot read missing.csv"),
        (["good.csv", "bad.csv", "--mode", "replace"], 'line 3: In "2:bad.csv"'),
        (["good.csv", "--url", "nowhere"], "is not a URL"),
    ],
)
def test_a_failure_is_one_sentence(run, client, geo, arguments, said):
    done = run(*arguments)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert said in done.stderr
    assert client.get(geo).json()["count"] == 0


@pytest.mark.parametrize("harm", ["cut", "garbled", "checksum"])
def test_a_damaged_gzip_among_several_files_is_named(run, client, geo, tmp_path, harm):
    packed = gzip.compress(b"192.0.2.0/24,FR\n")
    damaged = {
        "cut": packed[:-9],
        "garbled": packed[:10] + b"\xff" * 20,
        "checksum": packed[:-8] + bytes(8),
    }
    (tmp_path / "more.csv.gz").write_bytes(damaged[harm])
    done = run("good.csv", "more.csv.gz", "--mode", "replace")
    assert (done.returncode, done.stderr) == (1, "more.csv.gz is damaged or incomplete.\n")
    assert client.get(geo).json()["count"] == 0


def test_several_files_may_be_packed_or_only_named_so(run, client, geo, tmp_path):
    (tmp_path / "packed.csv.gz").write_bytes(gzip.compress(b"192.0.2.0/24,FR\n"))
    (tmp_path / "plain.csv.gz").write_text("198.51.100.0/24,PT\n")
    done = run("packed.csv.gz", "plain.csv.gz", "--mode", "replace")
    assert done.stdout.startswith("2 files: imported 2.")
    assert client.get(f"{geo}/lookup/198.51.100.7").json()["country_code"] == "PT"


def test_the_key_is_sent_and_a_terminal_shows_progress(start, tmp_path):
    server = start(env={"LODESTORE_WRITE_KEY": "secret"}, workers=1)
    (feed := tmp_path / "feed.csv").write_text("10.0.0.0/8,US\n")
    arguments = ["import", "geo", feed, "--url", server.url]
    assert "LODESTORE_KEY" in lodestore(*arguments).stderr

    screen, terminal = pty.openpty()
    env = environment({"LODESTORE_KEY": "secret", "TERM": "xterm"})
    shown = b""
    with subprocess.Popen([LODESTORE, *arguments], env=env, stdout=terminal, stderr=terminal):
        os.close(terminal)
        with suppress(OSError):  # How Linux says that the other end has closed.
            while part := os.read(screen, 4096):
                shown += part
    os.close(screen)
    assert all(text in shown for text in (b"Sending feed.csv", b"100%", b"imported 1."))
