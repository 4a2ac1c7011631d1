"""The server's processes: replaced when they die, drained when told, and gone with their parent."""

import os
import select
import signal
import socket
from contextlib import ExitStack, contextmanager, suppress

import psutil
import pytest

from tests.support.answers import count, exchange, head, ok, receive, refused, request_bytes, send
from tests.support.server import Server, has_ended, lodestore, wait_until

INSERT = request_bytes("POST", "/v1/collections/c/documents", b"{}")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("processes"), "--write-queue", 2, workers=1) as running:
        yield running


@contextmanager
def paused(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        wait_until(lambda: psutil.Process(pid).status() == psutil.STATUS_STOPPED)
        yield
    finally:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGCONT)


def only(server, role):
    (pid,) = wait_until(lambda: server.pids(role))
    return pid


def catch_up(server):
    """Return once the only worker has read what was sent before."""
    for _ in range(2):
        ok(exchange(server, head("GET", "/health")))


def is_listening(server):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", server.port)) == 0


@pytest.mark.parametrize("role", ["worker", "writer"])
def test_a_dead_process_is_replaced(server, role):
    path = f"/v1/collections/{role}/documents/a"
    ok(exchange(server, request_bytes("PUT", path, b"{}")), 201)
    dead = only(server, role)
    os.kill(dead, signal.SIGKILL)
    wait_until(lambda: server.pids(role) not in ([], [dead]))
    ok(exchange(server, request_bytes("PUT", path, b"{}")))


def test_a_write_that_its_writer_took_to_the_grave_has_an_unknown_outcome(server):
    ok(exchange(server, INSERT), 201)
    with paused(writer := only(server, "writer")), send(server, INSERT) as waiting:
        catch_up(server)
        os.kill(writer, signal.SIGKILL)
        refused(receive(waiting), 503, "outcome_unknown")
    ok(exchange(server, INSERT), 201)


def test_a_full_queue_refuses_writes_while_reads_go_on(server):
    insert = request_bytes("POST", "/v1/collections/queue/documents", b"{}")
    ok(exchange(server, insert), 201)
    with ExitStack() as connections, server.connect() as client:
        with paused(only(server, "writer")):
            waiting = []
            for _ in range(3):  # One that was sent to the writer, and two in the queue.
                waiting.append(connections.enter_context(send(server, insert)))
                catch_up(server)
            refused(exchange(server, insert), 503, "overloaded")
            refused(client.get("/ready"), 503, "overloaded")
            assert count(client, "/v1/collections/queue") == 1
            assert not select.select(waiting, [], [], 0)[0]
        for connection in waiting:
            ok(receive(connection), 201)
        assert count(client, "/v1/collections/queue") == 4
        ok(client.get("/ready"))


@pytest.mark.slow
def test_a_second_server_is_refused(server, tmp_path):
    for data, port, reason in (
        (server.data, 0, "already using"),
        (tmp_path, server.port, "already in use"),
    ):
        result = lodestore("serve", "--data", data, "--port", port)
        assert result.returncode and reason in result.stderr and result.stderr.count("\n") == 1
    ok(exchange(server, INSERT), 201)


def test_sigterm_finishes_the_requests_in_progress(start):
    server = start(workers=1)
    children = psutil.Process(server.process.pid).children()
    with send(server, INSERT[:-1]) as slow:
        catch_up(server)
        # A service manager signals them all.
        for process in (server.process, *children):
            process.terminate()
        wait_until(lambda: not is_listening(server))
        slow.sendall(INSERT[-1:])
        ok(receive(slow), 201)
    assert server.process.wait(30) == 0
    assert all(map(has_ended, children))


def test_sigterm_does_not_wait_for_ever(start):
    server = start("--drain-seconds", 0.1, workers=1)
    with send(server, INSERT[:-1]):
        catch_up(server)
        server.process.terminate()
        assert server.process.wait(30) == 0


def test_nothing_outlives_a_killed_parent(start):
    server = start()
    children = psutil.Process(server.process.pid).children()
    assert len(children) == 4
    server.process.kill()
    wait_until(lambda: all(map(has_ended, children)))
