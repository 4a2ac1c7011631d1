"""The order of syncs and answers, a full disk, and overload."""

import os
import re
import shutil
import signal
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress

import httpx
import psutil
import pytest

from app.admin import offline
from tests.support.answers import count, metric, ok, receive, refused, request_bytes, send
from tests.support.server import wait_until
from tests.support.stores import incompressible

C = "/v1/collections/c"


needs_strace = pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")


@contextmanager
def traced(pids, *options):
    command = ["strace", "-f", *options, *(f"--attach={pid}" for pid in pids)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as strace:
        try:
            for _ in pids:
                assert "attached" in strace.stderr.readline()
            yield
        finally:
            strace.send_signal(signal.SIGINT)
            strace.communicate()


def steps_of_writes(server, trace, writes, linger=0):
    """Spell what some writes did: j and d write the journal and the data, S syncs, A answers."""
    calls = "trace=fdatasync,fsync,pwrite64,pwritev,write,writev,sendto,sendmsg"
    time.sleep(2)  # The checkpoint that follows the server's first write is over by then.
    with traced(server.pids("writer") + server.pids("worker"), "-y", "-o", trace, "-e", calls):
        for number in range(writes):
            ok(server.client.post(f"{C}/documents", json={"_id": number}), 201)
        time.sleep(linger)
    steps, unfinished = "", {}
    for line in trace.read_text().splitlines():
        pid, call = line.split(maxsplit=1)
        if "HTTP/1.1 201" in call:  # An answer counts from when it starts, the rest when they end.
            steps += "A"
        elif call.endswith("<unfinished ...>"):
            unfinished[pid] = call
        elif found := re.match(r"(\w+)\(\d+<.*/(data|journal)[./]", unfinished.pop(pid, "") + call):
            steps += "S" if "sync" in found[1] else found[2][0]
    return steps


@pytest.mark.slow
@needs_strace
def test_the_sync_precedes_the_answer(start, tmp_path):
    steps = steps_of_writes(start(workers=1), tmp_path / "trace", 5)
    assert re.match("(j+Sd+A){5}", steps), steps


@pytest.mark.slow
@needs_strace
def test_with_relaxed_syncing_the_sync_follows_the_answers(start, tmp_path):
    server = start("--sync-ms", 2000, workers=1)
    steps = steps_of_writes(server, tmp_path / "trace", 20, linger=2)
    assert steps.count("A") == 20 and steps.endswith("S"), steps
    assert steps[: steps.rindex("A")].count("S") < 10, steps


@pytest.mark.slow
@needs_strace
def test_a_failed_sync_stops_the_server(start):
    server = start(workers=1)
    ok(server.client.post(f"{C}/documents", json={"_id": 1}), 201)
    with traced(server.pids("writer"), "-o", os.devnull, "-e", "inject=fdatasync:error=ENOSPC"):
        with suppress(httpx.TransportError):
            refused(server.client.post(f"{C}/documents", json={"_id": 2}), 503, "outcome_unknown")
        assert server.process.wait(30) == 1
    assert "The disk failed to sync" in server.log()
    ok(start().client.get(f"{C}/documents/1"))


def add(client):
    return client.post(f"{C}/documents", json=incompressible(20, 3000))


def fill(client):
    for _ in range(2000):
        if not (response := add(client)).is_success:
            return refused(response, 507, "disk_full")
    raise AssertionError("it never filled")


@pytest.mark.slow
@pytest.mark.parametrize("freeing", ["delete", "drop"])
@pytest.mark.parametrize("limit", ["map", "disk"])
def test_deleting_makes_room_again(request, limit, freeing):
    options = {"data": request.getfixturevalue("small_disk") / "data"} if limit == "disk" else {}
    server = request.getfixturevalue("start")(
        *["--map-bytes", "8MiB"] * (limit == "map"), **options
    )
    client = server.client
    ok(client.post(f"{C}/indexes", json={"keys": {"s": 1}}), 201)
    for _ in range(2):
        fill(client)
        stored = count(client, C, {"s": {"$exists": True}})
        assert stored > 100 and stored % 20 == 0
        if freeing == "drop":
            ok(client.delete(C), 204)
        else:
            assert ok(client.post(f"{C}/delete", json={"filter": {}, "many": True})) == {
                "deleted": stored
            }
        wait_until(lambda: add(client).is_success and count(client, C) > 100)
    assert "replacing it" not in server.log()
    assert not list(offline.check(server.data))


def test_another_program_fills_the_disk(small_disk, start):
    server, other = start(data=small_disk / "data"), small_disk / "other"
    client = server.client
    first = ok(add(client), 201)["ids"][0]
    with other.open("wb", buffering=0) as file, suppress(OSError):
        while file.write(bytes(4096)):
            pass
    fill(client)
    refused(client.get("/ready"), 507, "disk_full")
    ok(client.get(f"{C}/documents/{first}"))
    ok(client.delete(f"{C}/documents/{first}"), 204)
    other.unlink()
    ok(add(client), 201)
    ok(client.get("/ready"))
    wait_until((server.data / "reserve").exists)
    assert not list(offline.check(server.data))


@pytest.mark.slow
def test_under_overload_memory_stays_flat_and_service_recovers(start):
    server = start("--write-queue", "20", workers=1)
    [writer], worker = server.pids("writer"), psutil.Process(*server.pids("worker"))
    write = request_bytes("POST", f"{C}/documents", b'{"t": "%b"}' % (b"x" * 50_000))

    def private_after_refusing(writes):
        with send(server, b"") as connection:
            for _ in range(writes):
                connection.sendall(write)
                refused(receive(connection), 503, "overloaded")
        memory = worker.memory_info()
        return memory.rss - getattr(memory, "shared", 0)

    def depth():
        return metric(server.client, "write_queue_depth")

    ok(server.client.put(C), 201)
    with ExitStack() as stack:
        os.kill(writer, signal.SIGSTOP)
        try:
            held = [stack.enter_context(send(server, write))]
            wait_until(lambda: depth() == 1)
            held += [stack.enter_context(send(server, write)) for _ in range(20)]
            wait_until(lambda: depth() == 21)
            before = private_after_refusing(100)
            assert private_after_refusing(1500) - before < 10 << 20  # They came to 75 MB.
            assert count(server.client, C) == 0
        finally:
            os.kill(writer, signal.SIGCONT)
        assert {receive(connection).status_code for connection in held} == {201}
    ok(server.client.post(f"{C}/documents", json={}), 201)
    assert count(server.client, C) == 22
