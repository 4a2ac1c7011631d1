"""The smallest real sharded MongoDB: a config server, one shard and a mongos, all on loopback."""

import socket
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from pymongo import MongoClient
from pymongo.errors import ServerSelectionTimeoutError

from loadtests import tools
from loadtests.harness.processes import free_port, running
from tests.support.server import wait_until

PACKAGE = "mongodb=8.0.23"
HOST = "127.0.0.1"
START_SECONDS = 120


def programs():
    return tools.install(PACKAGE)


@contextmanager
def started(folder: Path):
    """Yield the URL of the mongos. Test commands are off, so there are no fail points."""
    with ExitStack() as stack:
        port = stack.enter_context(port_without_neighbour())
        config = stack.enter_context(replica_set(folder, "config", "--configsvr"))
        shard = stack.enter_context(replica_set(folder, "shard", "--shardsvr"))
        options = [
            "--configdb",
            config,
            "--setParameter",
            "mongosShutdownTimeoutMillisForSignaledShutdown=0",
        ]
        router = stack.enter_context(_serving("mongos", port, options, folder / "mongos.log"))
        router.admin.command("addShard", shard)
        yield f"mongodb://{HOST}:{port}"


@contextmanager
def port_without_neighbour():
    """Yield a free port, and hold the next one shut: pymongo's tests seek a second mongos there."""
    while True:
        port = free_port()
        with socket.socket() as neighbour:
            try:
                neighbour.bind((HOST, port + 1))
            except (OSError, OverflowError):
                continue
            yield port
            return


@contextmanager
def replica_set(folder, name, *role, port=None):
    """Yield the address of a set with one member."""
    data, port = folder / name, port or free_port()
    data.mkdir(parents=True)
    options = [*role, "--replSet", name, "--dbpath", data, "--oplogSize", "200"]
    options += ["--wiredTigerCacheSizeGB", "1"]  # With less, it refuses the largest batches.
    options += ["--setParameter", "shutdownTimeoutMillisForSignaledShutdown=0"]
    with _serving("mongod", port, options, folder / f"{name}.log") as client:
        members = [{"_id": 0, "host": f"{HOST}:{port}"}]
        client.admin.command("replSetInitiate", {"_id": name, "members": members})
        wait_until(lambda: client.admin.command("hello")["isWritablePrimary"], START_SECONDS)
        yield f"{name}/{HOST}:{port}"


@contextmanager
def _serving(name, port, options, log):
    command = [programs() / name, "--port", str(port), *options]
    command += ["--bind_ip", HOST, "--nounixsocket", "--quiet"]
    with (
        running(command, log) as program,
        MongoClient(HOST, port, directConnection=True, serverSelectionTimeoutMS=1000) as client,
    ):

        def answers():
            program.check_alive()
            with suppress(ServerSelectionTimeoutError):
                return client.admin.command("ping")

        wait_until(answers, START_SECONDS)
        yield client
