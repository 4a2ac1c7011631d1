"""The import route: modes, errors, roles and limits."""

import random
import re
import resource
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from app.importing.spool import Spool, unpack_record
from storage.codec.record import Record
from tests.support.importing import MANY, counts, ndjson, numbered, refusal, send, stored
from tests.support.server import wait_until


def test_short_lines_that_make_wide_rows_do_not_fill_memory(start):
    server = start(workers=1)
    fields = {
        "k": {"type": "int32"},
        "wide": {"type": "string", "max_bytes": 65_535, "default": ""},
    }
    server.client.put("/v1/collections/wide", json={"schema": {"key": "k", "fields": fields}})
    content = ndjson([*({"k": number} for number in range(2000)), {"k": "bad"}])
    assert refusal(send(server.client, "/v1/collections/wide", content))[::2] == (422, 2001)
    if sys.platform == "linux":
        status = Path(f"/proc/{server.pids('worker')[0]}/status").read_text()
        assert int(re.search(r"VmHWM:\s*(\d+)", status)[1]) < 250_000


def test_upsert_overwrites_and_the_last_row_wins(client, docs):
    client.post(f"{docs}/documents", json=[{"_id": 1, "v": "old"}, {"_id": 3, "v": "kept"}])
    rows = [{"_id": 2, "v": "z"}, {"_id": 1, "v": "new"}, {"_id": 2.0, "v": "a"}]
    answer = send(client, docs, ndjson(rows)).json()
    assert counts(answer) == {"imported": 2, "skipped": 0, "errors": [], "superseded": 1}
    assert [document["v"] for document in stored(client, docs)] == ["new", "a", "kept"]


@pytest.mark.parametrize("mode", ["upsert", "insert", "replace"])
def test_a_missing_collection_is_created(client, mode):
    path = f"/v1/collections/imported.{mode}"
    answer = send(client, path, ndjson(numbered(MANY)), mode=mode).json()
    assert counts(answer) == {"imported": MANY, "skipped": 0, "errors": []}
    assert stored(client, path) == [{"_id": number} for number in range(MANY)]


@pytest.mark.parametrize("mode", ["upsert", "insert", "replace"])
def test_abort_stores_nothing_when_the_last_row_is_bad(client, docs, mode):
    client.post(f"{docs}/documents", json={"_id": "old"})
    response = send(client, docs, ndjson(numbered(MANY)) + '{"_id": [1]}', mode=mode)
    assert refusal(response) == (422, "invalid_row", MANY + 1)
    assert stored(client, docs) == [{"_id": "old"}]


@pytest.mark.parametrize(
    ("last", "said"), [("old", "already has a document"), (MANY - 1, "is also on line")]
)
def test_insert_finds_a_duplicate_before_it_stores_anything(client, docs, last, said):
    client.post(f"{docs}/documents", json={"_id": "old"})
    response = send(client, docs, ndjson([*numbered(MANY), {"_id": last}]), mode="insert")
    assert refusal(response) == (409, "duplicate_key", MANY + 1)
    assert said in response.json()["detail"]
    assert stored(client, docs) == [{"_id": "old"}]


def test_insert_skips_duplicates_and_the_first_row_wins(client, docs):
    client.post(f"{docs}/documents", json={"_id": 9, "v": "old"})
    rows = [{"_id": 9}, {"_id": 1, "v": "z"}, {"_id": 1, "v": "a"}, 7]
    answer = send(client, docs, ndjson(rows), mode="insert", on_error="skip").json()
    assert (answer["imported"], answer["skipped"]) == (1, 3)
    assert [error["line"] for error in answer["errors"]] == [1, 3, 4]
    assert answer["errors"][1]["message"] == "The _id 1 is also on line 2."
    assert stored(client, docs) == [{"_id": 1, "v": "z"}, {"_id": 9, "v": "old"}]


def test_only_the_first_errors_are_listed(client, docs):
    answer = send(client, docs, "{}\n" + "oops\n" * 500, on_error="skip").json()
    assert (answer["imported"], answer["skipped"]) == (1, 500)
    assert [error["line"] for error in answer["errors"]] == list(range(2, 102))


def test_readers_see_the_old_content_and_then_the_new(server, client, docs):
    send(client, docs, ndjson(numbered(10, age="old")))
    with ThreadPoolExecutor() as pool, server.connect() as other:
        replacing = pool.submit(send, other, docs, ndjson(numbered(MANY)), mode="replace")
        counts = set()
        while not replacing.done():
            counts.add(client.get(docs).json()["count"])
    assert counts <= {10, MANY}
    assert stored(client, docs) == [{"_id": number} for number in range(MANY)]


def test_replace_keeps_the_schema(client, geo):
    send(client, geo, "10.0.0.0/8,US")
    send(client, geo, "192.0.2.0/24,FR", mode="replace")
    assert client.get(f"{geo}/lookup/10.0.0.1").status_code == 404
    assert client.get(f"{geo}/lookup/192.0.2.1").json()["country_code"] == "FR"


def test_replace_empties_a_collection_only_on_purpose(client, docs):
    send(client, docs, '{"_id": 1}')
    response = send(client, docs, "{oops}", mode="replace", on_error="skip")
    assert refusal(response) == (422, "invalid_row", 1)
    assert refusal(send(client, docs, "", mode="replace")) == (422, "unreadable_file", None)
    assert stored(client, docs) == [{"_id": 1}]
    assert send(client, docs, "", mode="replace", format="ndjson").json()["imported"] == 0
    assert stored(client, docs) == []


def test_bad_options_and_idempotency_keys_are_refused(client, docs):
    for options in ({"mode": "merge"}, {"format": "xml"}, {"on_eror": "skip"}):
        assert refusal(send(client, docs, "{}", **options)) == (400, "bad_parameter", None)
    response = client.post(f"{docs}/import", content="{}", headers={"Idempotency-Key": "k"})
    assert refusal(response) == (400, "bad_parameter", None)
    assert stored(client, docs) == []


def test_roles_and_size_limits(start):
    keys = {f"LODESTORE_{role.upper()}_KEY": role for role in ("admin", "write", "read")}
    server = start("--import-bytes", 100_000, "--write-bytes", 2000, env=keys, workers=1)
    path = "/v1/collections/things"
    with server.connect("read") as reader, server.connect("write") as writer:
        assert send(reader, path, "{}").status_code == 403
        assert send(writer, path, "{}", mode="replace").status_code == 403
        assert send(writer, path, ndjson(numbered(500))).json()["imported"] == 500
        for content in (b"{}\n" * 40_000, iter([b"{}\n" * 20_000] * 2)):
            assert refusal(send(writer, path, content)) == (413, "too_large", None)
        assert refusal(send(writer, path, ndjson([{}, {"a": "x" * 3000}]))) == (
            422,
            "invalid_row",
            2,
        )
    assert server.client.get(path).json()["count"] == 500
    assert send(server.client, path, "{}", mode="replace").json()["imported"] == 1


@pytest.mark.skipif(sys.platform != "linux", reason="limits another process's files")
def test_a_full_disk_is_a_507_that_leaves_nothing(start):
    server = start(workers=1)
    client, path = server.client, "/v1/collections/things"
    send(client, path, '{"_id": "old"}')
    worker, writer = (psutil.Process(*server.pids(role)) for role in ("worker", "writer"))
    files = worker.num_fds(), set(server.data.iterdir())

    worker.rlimit(resource.RLIMIT_FSIZE, (50_000, resource.RLIM_INFINITY))
    for overflows in (b"{}\n" * 20_000, b"{}\n" * 5000):  # The upload, and then the spool.
        assert refusal(send(client, path, overflows)) == (507, "disk_full", None)
    worker.rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)

    writer.rlimit(resource.RLIMIT_FSIZE, (2_000_000, resource.RLIM_INFINITY))
    large = ndjson(numbered(4000, text="x" * 1000))
    assert refusal(send(client, path, large, mode="replace")) == (507, "disk_full", None)
    assert stored(client, path) == [{"_id": "old"}]
    wait_until(lambda: (worker.num_fds(), set(server.data.iterdir())) == files)


@pytest.mark.parametrize("order", [sorted, list])
def test_the_spool_sorts_by_key_and_line_over_many_merges(order):
    chance = random.Random(0)
    keys = order(chance.randrange(500).to_bytes(2) for _ in range(3000))
    with tempfile.TemporaryFile() as file:
        spool = Spool(file, 1000, run_bytes=5000, merge_bytes=20_000)
        for line, key in enumerate(keys):
            spool.add(line, [Record(key, b"%d" % line)])
        spool.finish()
        found = [(key, line, unpack_record(packed).body) for key, line, packed in spool]
    assert found == sorted((key, line, b"%d" % line) for line, key in enumerate(keys))
