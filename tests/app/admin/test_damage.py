"""Damage is named, the rest goes on, and there is a way back to sound data."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import closing

import pytest

from app.admin import offline
from storage.engine import journal, tables
from storage.engine.environment import DATA_FILE, after
from storage.engine.pages import Pages
from storage.engine.store import Store
from storage.write import checkpoint
from tests.formats import contents, unpack_folder
from tests.support import ROOT
from tests.support.answers import count, find, metric, ok, refused
from tests.support.server import LODESTORE, lodestore, succeeds, wait_until
from tests.support.stores import incompressible

pytestmark = pytest.mark.slow
GEO, DOCS = "/v1/collections/geo", "/v1/collections/docs"
COUNT, VICTIM = 3000, 1500
MARK = 0x1122334455667788


def network(number):
    return f"10.{number >> 8}.{number & 255}.0/24"


def fill(client):
    ok(client.post(f"{GEO}/indexes", json={"keys": {"region": 1}}), 201)
    ok(client.post(f"{DOCS}/indexes", json={"keys": {"region": 1}}), 201)
    ok(client.post(f"{DOCS}/indexes", json={"keys": {"name": 1}, "unique": True}), 201)
    places = [{"cidr": network(n), "region": f"r{n % 10}", "timestamp": n} for n in range(COUNT)]
    docs = [
        {"_id": network(n), "region": f"r{n % 10}", "name": f"n{n}", **padding}
        for n, padding in enumerate(incompressible(COUNT, 300))
    ]
    places[VICTIM]["timestamp"], docs[VICTIM]["mark"] = MARK, "MARKED"
    ok(client.post(f"{GEO}/documents", json=places), 201)
    ok(client.post(f"{DOCS}/documents", json=docs), 201)


@pytest.fixture
def data(start):
    server = start(workers=1)
    fill(server.client)
    server.stop()
    offline.compact(server.data)
    return server.data


def spoil(data, text, mask=b"\1", offset=0):
    """Change some bits of the file where `text` stands. A running server sees that at once."""
    with (data / DATA_FILE).open("r+b") as file:
        content = file.read()
        assert text in content
        for found in re.finditer(re.escape(text), content):
            file.seek(at := found.start() + offset)
            file.write(bytes(old ^ bits for old, bits in zip(content[at:], mask, strict=False)))


def values_of(data, table):
    with closing(Store(data)) as store, store.snapshot() as snapshot:
        return [(key, bytes(value)) for key, value in snapshot.txn.scan(table, b"", after(b""))]


def becomes_ready(client):
    wait_until(lambda: client.get("/ready").is_success)
    assert metric(client, "damage") == 0


@pytest.mark.parametrize("method", ["DELETE", "PUT"])
@pytest.mark.parametrize(("path", "text"), [(GEO, MARK.to_bytes(8, "little")), (DOCS, b"MARKED")])
def test_a_damaged_record_is_named_and_can_be_deleted_or_replaced(
    start, data, tmp_path, path, text, method
):
    server, backup, victim = start(workers=1), tmp_path / "backup", network(VICTIM)
    client = server.client
    succeeds("backup", backup, "--url", server.url)
    good = backup.read_bytes()
    spoil(data, text)
    assert victim in refused(client.get(f"{path}/documents/{victim}"), 500, "damaged")["detail"]
    assert victim not in refused(client.get("/ready"), 500, "damaged")["detail"]
    wait_until(lambda: f'A record of "{path.rpartition("/")[2]}" is damaged' in server.log())
    failed = lodestore("backup", backup, "--url", server.url)
    assert failed.returncode == 1 and "The record" in failed.stderr and backup.read_bytes() == good
    assert victim in lodestore("check", "--data", data).stdout and victim not in server.log()

    fields = {"cidr": victim, "region": "new"} if method == "PUT" else None
    assert client.request(method, f"{path}/documents/{victim}", json=fields).is_success
    becomes_ready(client)
    assert count(client, path, {"region": "r0"}) == COUNT // 10 - 1
    assert len(find(client, path)) == COUNT - (method == "DELETE")
    succeeds("backup", backup, "--url", server.url)
    succeeds("check", "--data", data)


def test_the_documents_of_a_ruined_block_stay_errors_until_each_is_deleted(start, data):
    spoil(data, b"MARKED", b"\xff" * 40)
    client = start(workers=1).client
    near = [f"{DOCS}/documents/{network(n)}" for n in range(VICTIM - 20, VICTIM + 20)]
    lost = [path for path in near if client.get(path).status_code == 500]
    assert 1 < len(lost) < 20
    while lost:
        refused(client.post(f"{DOCS}/count", json={"filter": {"s": "none"}}), 500, "damaged")
        refused(client.get(lost[-1]), 500, "damaged")
        ok(client.delete(lost.pop()), 204)
    assert count(client, DOCS, {"s": "none"}) == 0
    becomes_ready(client)
    succeeds("check", "--data", data)


def test_inserts_go_on_when_the_last_block_is_damaged(start, data):
    spoil(data, values_of(data, tables.DOCUMENTS)[-1][1], b"\xff" * 9, 30)
    client = start(workers=1).client
    ok(client.post(f"{DOCS}/documents", json={"_id": "new", "name": "new"}), 201)
    ok(client.get(f"{DOCS}/documents/new"))
    refused(client.get(f"{DOCS}/documents/{network(COUNT - 1)}"), 500, "damaged")


@pytest.mark.parametrize(
    ("table", "place"),
    [(tables.INDEXES, 0), (tables.INDEXES, -1), (tables.KEYS, 1), (tables.SYMBOL_NUMBERS, 0)],
)
def test_the_scrub_finds_a_damaged_tree_and_the_server_rebuilds_it(start, data, table, place):
    block = values_of(data, table)[place][1]
    server = start("--scrub-seconds", 0.5, workers=1)
    client, before = server.client, [find(server.client, path) for path in (GEO, DOCS)]
    spoil(data, block, offset=len(block) // 2)
    wait_until(lambda: "is damaged on disk" in server.log())
    wait_until(lambda: "The damage that was known is gone" in server.log())
    becomes_ready(client)
    assert [find(client, path) for path in (GEO, DOCS)] == before
    refused(client.post(f"{DOCS}/documents", json={"name": "n999"}), 409, "duplicate_key")
    server.kill()
    succeeds("check", "--data", data)


def test_damage_is_still_known_after_a_restart(start, data):
    spoil(data, b"MARKED")
    server = start("--scrub-seconds", 0.5, workers=1)
    wait_until(lambda: metric(server.client, "damage") == 1)
    server.stop()
    refused(start(workers=1).client.get("/ready"), 500, "damaged")


@pytest.mark.parametrize("table", [tables.KEYS, tables.INDEXES])
def test_a_flipped_key_in_a_branch_page_hides_nothing_and_is_repaired(start, data, table):
    server, index = start(workers=1), {"keys": {"s": 1}, "unique": True}
    ok(server.client.post(f"{DOCS}/indexes", json=index), 201)
    docs = find(server.client, DOCS)
    server.stop()
    with (data / DATA_FILE).open("r+b") as file:
        (pages := Pages(file)).verify()
        root = pages._tables[table].root
        page = os.pread(file.fileno(), 4096, root * 4096)
        *_, (key, _, _, end) = pages._nodes(root, page)
        assert page[10] == 1
        os.pwrite(file.fileno(), bytes([key[4] ^ 0x40]), root * 4096 + end - len(key) + 4)
    server = start("--scrub-seconds", 0.5, workers=1)
    statuses = set()
    for document in docs[::20]:
        again = document if table == tables.KEYS else {"name": "new", "s": document["s"]}
        statuses.add(server.client.post(f"{DOCS}/documents", json=again).status_code)
    assert statuses == {409, 500}
    wait_until(lambda: "has keys out of order" in server.log())
    server.stop()
    assert "Wrote the data file anew" in succeeds("check", "--data", data, "--repair")
    client = start(workers=1).client
    becomes_ready(client)
    assert len(find(client, DOCS, sort={"name": 1})) == COUNT


@pytest.mark.parametrize("place", ["record", "journal"])
def test_expiry_goes_on_beside_damage(start, place):
    server = start(workers=1)
    soon = {"$date": int(time.time() * 1000) + 4000}
    for name in ("a", "b"):
        path, index = f"/v1/collections/{name}", {"keys": {"at": 1}, "expire_after_seconds": 0}
        ok(server.client.post(f"{path}/indexes", json=index), 201)
        ok(
            server.client.post(f"{path}/documents", json=[{"at": soon, "t": f"MARKED{name}"}, {}]),
            201,
        )
    server.stop()
    offline.compact(server.data)
    if place == "record":
        spoil(server.data, b"MARKEDa", b"\xff\xff")
    else:
        segment = journal.segment_path(server.data, 0)
        segment.write_bytes(segment.read_bytes().replace(b"MARKEDa", b"MARKEDc"))
    server = start("--scrub-seconds", 0.5, workers=1)
    wait_until(lambda: {"record": 'of "a"', "journal": "The journal at"}[place] in server.log())
    wait_until(lambda: count(server.client, "/v1/collections/b") == 1)
    wait_until(lambda: count(server.client, "/v1/collections/a") == 1)
    assert place == "record" or wait_until(lambda: server.client.get("/ready").is_success)


def test_a_damaged_outcome_never_lets_a_retry_through(start):
    server, keyed = start(workers=1), {"headers": {"Idempotency-Key": "k"}, "json": {"t": "once"}}
    ok(server.client.post(f"{DOCS}/documents", **keyed), 201)
    server.stop()
    offline.compact(server.data)
    spoil(server.data, values_of(server.data, tables.OUTCOMES)[0][1], offset=20)
    server = start("--scrub-seconds", 0.5, workers=1)
    wait_until(lambda: "The damage that was known is gone" in server.log())
    assert server.client.post(f"{DOCS}/documents", **keyed).is_client_error
    assert count(server.client, DOCS) == 1


def test_salvage_names_what_is_lost_and_keeps_the_rest(start, data, tmp_path):
    spoil(data, b"MARKED", b"\xff" * 40)
    spoil(data, MARK.to_bytes(8, "little"), b"\xff\xff")
    new = tmp_path / "new"
    assert "would lose data" in lodestore("check", "--data", data, "--repair").stdout
    before = (data / DATA_FILE).read_bytes()
    said = succeeds("check", "--data", data, "--salvage", new)
    assert (data / DATA_FILE).read_bytes() == before
    client = start(data=new, workers=1).client
    for path in (GEO, DOCS):
        kept = {document["_id"] for document in find(client, path, sort={"region": 1})}
        lost = {network(n) for n in range(COUNT)} - kept
        name = path.rpartition("/")[2]
        assert network(VICTIM) in lost and len(lost) == said.count(f'of "{name}" is lost') < 20
        assert all(f'The record "{id}" of "{name}" is lost.' in said for id in lost)
    refused(client.post(f"{DOCS}/documents", json={"name": "n1"}), 409, "duplicate_key")


def test_salvage_finds_the_pages_under_a_ruined_branch(data, tmp_path):
    with (data / DATA_FILE).open("r+b") as file:
        (pages := Pages(file)).verify()
        os.pwrite(file.fileno(), bytes(4096), pages._tables[tables.DOCUMENTS].root * 4096)
    assert "Copied all" in succeeds("check", "--data", data, "--salvage", tmp_path / "new")


@pytest.mark.parametrize(("version", "source"), [(1, "folder"), (2, "folder"), (2, "unclean")])
def test_salvage_reads_every_format(start, tmp_path, version, source):
    old = unpack_folder(version, source, tmp_path / "old")
    assert "Copied all" in succeeds("check", "--data", old, "--salvage", tmp_path / "data")
    expected = json.loads((ROOT / f"tests/formats/{version}/contents.json").read_text())
    assert contents(start().client) == expected


def test_a_killed_salvage_says_to_run_it_again(data, tmp_path):
    command = ["check", "--data", data, "--salvage", new := tmp_path / "new"]
    with subprocess.Popen([LODESTORE, *command]) as process:
        while not (new / "unfinished").exists():
            assert process.poll() is None
        process.kill()
    assert "again" in lodestore("serve", "--data", new, "--port", 0).stderr
    assert "Copied all" in succeeds(*command)


@pytest.mark.parametrize("job", ["import", "index"])
def test_a_killed_job_leaves_all_or_nothing_and_can_be_run_again(start, job):
    server, lines = start(workers=1), b'{"n": 1}\n' * 300_000
    ok(server.client.post(f"{DOCS}/import", content=lines if job == "index" else b"{}"))
    path, content = {
        "import": (f"{DOCS}/import?mode=replace", lines),
        "index": (f"{DOCS}/indexes", b'{"keys": {"n": 1}}'),
    }[job]
    revision = metric(server.client, "revision")
    with subprocess.Popen(
        ["curl", "-s", "--noproxy", "*", "--data-binary", "@-", server.url + path],
        stdin=subprocess.PIPE,
    ) as curl:
        curl.stdin.write(content)
        curl.stdin.close()
        wait_until(lambda: metric(server.client, "revision") > revision + 1)
        server.kill()
    client = start(workers=1).client
    assert count(client, DOCS) in (1, 300_000)
    assert all(
        index.get("state", "live") == "live"
        for index in ok(client.get(f"{DOCS}/indexes"))["indexes"]
    )
    assert client.post(path, content=content).is_success
    assert count(client, DOCS, {"n": 1}) == 300_000
    succeeds("check", "--data", server.data)


@pytest.mark.long
def test_a_crash_starts_a_scrub(start):
    server = start(workers=1)
    finished = wait_until(lambda: metric(server.client, "scrubbed_timestamp_seconds"))
    os.kill(*server.pids("writer"), signal.SIGABRT)
    wait_until(lambda: metric(server.client, "scrubbed_timestamp_seconds") > finished)
    becomes_ready(server.client)


def test_flipped_bits_give_right_answers_or_named_errors():
    """LODESTORE_FLIPS says how many bits to flip."""
    command = [
        sys.executable,
        "-m",
        "tests.app.admin.flips",
        os.environ.get("LODESTORE_FLIPS", "30"),
    ]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    print(done.stdout)
    assert done.returncode == 0 and "found" in done.stdout, done.stdout + done.stderr


def test_damaged_keys_are_kept_while_a_record_is_damaged_too(start, data):
    spoil(data, b"MARKED")
    spoil(data, values_of(data, tables.KEYS)[-1][1], offset=20)
    server = start("--scrub-seconds", 0.5, workers=1)
    wait_until(lambda: metric(server.client, "damage") == 2)
    time.sleep(2)  # The writer looks at the faults once a second.
    ok(server.client.get(f"{DOCS}/documents/{network(0)}"))
    server.stop()
    succeeds("check", "--data", data, "--repair")


def test_a_repair_does_not_pass_over_a_missing_journal(start):
    server = start(workers=1)
    ok(server.client.post(f"{DOCS}/documents", json={}), 201)
    server.kill()
    shutil.rmtree(server.data / journal.FOLDER)
    done = lodestore("check", "--data", server.data, "--repair")
    assert done.returncode == 1 and "would lose data" in done.stdout


def test_writes_stay_refused_after_a_restart_while_pages_are_damaged(start, data):
    with (data / DATA_FILE).open("r+b") as file:
        (pages := Pages(file)).verify()
        os.pwrite(file.fileno(), b"\xff", pages._tables[tables.DOCUMENTS].root * 4096 + 7)
    for _ in range(2):
        server = start(workers=1)
        wait_until(lambda: (file := data / "scrubbed").exists() and file.read_bytes())
        refused(server.client.post(f"{GEO}/documents", json={"cidr": "::/0"}), 500, "damaged")
        ok(server.client.get(f"{GEO}/documents/{network(0)}"))
        server.stop()


@pytest.mark.parametrize("part", ["place", "size"])
def test_a_node_that_would_crash_a_reader_is_refused_at_the_start(data, part):
    with (data / DATA_FILE).open("r+b") as file:
        (pages := Pages(file)).verify()
        root = pages._tables[tables.KEYS].root
        _, leaf, _, _ = next(pages._nodes(root, os.pread(file.fileno(), 4096, root * 4096)))
        start = leaf * 4096
        node = int.from_bytes(os.pread(file.fileno(), 2, start + 16), "little")
        os.pwrite(file.fileno(), b"\x7f", start + (17 if part == "place" else node + 3))
    done = lodestore("serve", "--data", data, "--port", 0)
    assert done.returncode == 1 and "has a node outside the page" in done.stderr


def test_no_recovery_writes_to_damaged_pages(start, data):
    server = start(workers=1)
    ok(server.client.post(f"{GEO}/documents", json={"cidr": "255.0.0.0/8"}), 201)
    server.kill()
    checkpoint.roll_back(data)
    with (data / DATA_FILE).open("r+b") as file:
        (pages := Pages(file)).verify()
        # A page that gives the wrong number for itself makes LMDB free that other page.
        wrong = pages._tables[tables.DOCUMENTS].root.to_bytes(8, "little")
        os.pwrite(file.fileno(), wrong, pages._tables[tables.KEYS].root * 4096)
    before = (data / DATA_FILE).read_bytes()
    for command in (["serve", "--port", 0], ["check"]):
        done = lodestore(*command, "--data", data)
        assert done.returncode == 1 and "damaged header" in done.stdout + done.stderr
    assert (data / DATA_FILE).read_bytes() == before
    succeeds("check", "--data", data, "--repair")
    assert count(start(workers=1).client, GEO) == COUNT + 1
