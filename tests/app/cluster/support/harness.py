"""A real cluster: NATS servers and Lodestore nodes, each of which can be made to fail.

A node and a server both have `kill`, `pause`, `resume`, `restart` and `wipe`. Each keeps its port
and its identity as an object through all of them.
"""

import asyncio
import json
import random
import re
import shutil
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path

import httpx
import nats
import psutil

from app.cluster.jetstream.log import stream_of
from loadtests.nats import install
from tests.support.answers import ok
from tests.support.server import LODESTORE, Server, has_ended, lodestore, wait_until

STREAM = "LODESTORE"
#: Only a hang should exhaust this: it is several elections on a busy machine.
PATIENCE = 90

#: Below those that the kernel gives to clients, one of which might take a killed server's.
_PORTS = range(10_000, 32_000)
_ports = iter(random.SystemRandom().sample(_PORTS, len(_PORTS)))


def free_port(*offsets):
    """Return a free port. The ports at each of `offsets` above it are free too."""
    for port in _ports:
        if all(_is_free(port + offset) for offset in (0, *offsets)):
            return port
    raise AssertionError("no port is free")


def _is_free(port):
    with socket.socket() as probe, suppress(OSError):
        probe.bind(("127.0.0.1", port))
        return port in _PORTS
    return False


class Loopback:
    """Where a process runs. `tests.app.cluster.support.network` has hosts that can be cut off."""

    address = "127.0.0.1"
    entered = nullcontext


class Fallible:
    """What can befall a `process` and its children, given its `data` folder and a `start`."""

    paused = False

    @property
    def running(self):
        return self.process.poll() is None and not self.paused

    def _family(self):
        if self.process.poll() is not None:
            return []
        parent = psutil.Process(self.process.pid)
        return [parent, *parent.children(recursive=True)]

    def _each(self, act):
        family = self._family()
        for process in family:
            with suppress(psutil.NoSuchProcess):
                act(process)
        return family

    def kill(self):
        family = self._each(psutil.Process.kill)
        self.process.wait()
        wait_until(lambda: all(map(has_ended, family)))
        self.paused = False

    def pause(self):
        self.paused = True
        self._each(psutil.Process.suspend)

    def resume(self):
        self._each(psutil.Process.resume)
        self.paused = False

    def restart(self):
        """Start again, after a kill -9 if it still lives."""
        self.kill()
        self.start()

    def wipe(self):
        """Kill it and remove its data. It stays down until `restart`."""
        self.kill()
        shutil.rmtree(self.data)


class NatsServer(Fallible):
    def __init__(self, config, host, port):
        self.host, self.port = host, port
        self.name, self.data = config.stem, config.with_suffix("")
        self._config, self._log = config, config.with_suffix(".log")
        self.start()

    def start(self):
        command = [install(), "--config", self._config]
        with self._log.open("a") as log, self.host.entered():
            self.process = subprocess.Popen(command, stdout=log, stderr=log)
        wait_until(self._listens, PATIENCE)

    def _listens(self):
        assert self.process.poll() is None, self.log()
        with socket.socket() as probe:
            return probe.connect_ex((self.host.address, self.port)) == 0

    def log(self):
        return self._log.read_text()


class Node(Fallible, Server):
    def __init__(self, data, host, flags, env, program):
        self.program = program
        self.data, self.host, self.flags, self.env = Path(data), host, list(flags), env
        self.port = free_port()
        self._earlier = ""

    def start(self):
        """Return once it has joined."""
        if hasattr(self, "client"):
            self.client.close()
            self._earlier = self.log()
        flags = ["--host", self.host.address, "--port", self.port, *self.flags]
        watchdog = threading.Timer(PATIENCE, self.kill)
        watchdog.start()
        try:
            with self.host.entered():
                Server.__init__(
                    self, self.data, *flags, env=self.env, workers=1, program=self.program
                )
        finally:
            watchdog.cancel()

    def log(self):
        """Return what it has logged in all of its lives."""
        return self._earlier + super().log()

    def status(self):
        return ok(self.client.get("/v1/cluster"))

    def member(self):
        """Return its own entry among the members."""
        return next(member for member in self.status()["members"] if member["self"])

    @property
    def group(self):
        return self.flags[self.flags.index("--group") + 1] if "--group" in self.flags else "main"

    def known_groups(self):
        return {name for name, it in self.status()["groups"].items() if it["quorum"]}

    def answers(self, path):
        with suppress(httpx.TransportError):
            return self.client.get(path).status_code == 200
        return False


class Cluster:
    """2F+1 NATS servers and some nodes, all ready. `flags` and `env` are for every node.

    `main` has as many nodes as `nodes` says, and so has each of the other `groups`.
    """

    def __init__(self, folder, tolerate=1, nodes=3, flags=(), env=None, hosts=None, groups=()):
        self._groups = groups
        self.folder, self.tolerate = Path(folder), tolerate
        self.flags, self.env = list(flags), dict(env or {})
        self.hosts = hosts or [Loopback()] * (2 * tolerate + 1)
        self.nodes, self.servers = [], []
        self._size = nodes

    def __enter__(self):
        with ExitStack() as stack:
            stack.push(self)
            self._start_servers()
            for _ in range(self._size):
                self.add_node()
            self.add_groups(*self._groups)
            self.wait_ready()
            stack.pop_all()
        return self

    def __exit__(self, failure, *_):
        started = [node for node in self.nodes if hasattr(node, "process")]
        for each in [*started, *self.servers]:
            each.kill()
        for node in started:
            if hasattr(node, "client"):
                node.client.close()
            node.data.with_suffix(".log").write_text(node.log())
        for node in started:
            if failure:
                print(f"--- {node.data.name}, on port {node.port}\n{node.log()[-4000:]}")
            else:
                assert "Traceback" not in node.log(), node.log()

    def _start_servers(self):
        places = [(host, free_port()) for host in self.hosts]
        addresses = [f"{host.address}:{port}:{free_port()}" for host, port in places]
        folder = self.folder / "nats"
        self.folder.mkdir(parents=True, exist_ok=True)
        done = lodestore("cluster", "config", *addresses, "--out", folder)
        assert done.returncode == 0, done.stderr
        given = dict(
            re.findall(r"(?m)^(\w+)=['\"]?([^'\"\n]*)", (folder / "cluster.env").read_text())
        )
        self.system = given["LODESTORE_NATS_SYSTEM"]
        self.urls = given["LODESTORE_CLUSTER"].split(",")
        self.env = {n: given[n] for n in ("LODESTORE_CLUSTER", "LODESTORE_CLUSTER_KEY")} | self.env
        for number, (host, port) in enumerate(places, 1):
            self.servers.append(NatsServer(folder / f"nats-{number}.conf", host, port))

    def add_node(self, *flags, data=None, env=None, program=LODESTORE):
        """Start one more node, on a new folder unless one is given."""
        return self._started([self._new_node(flags, data, env, program)])[0]

    def add_groups(self, *names):
        """Start the nodes of some more groups, all at once, and wait until every node knows of them."""
        nodes = self._started(
            [self._new_node(("--group", it)) for it in names for _ in range(self._size)]
        )
        wait_until(lambda: all(set(names) <= it.known_groups() for it in self.running), PATIENCE)
        return nodes

    def _started(self, nodes):
        with ThreadPoolExecutor(len(nodes) or 1) as pool:
            list(pool.map(Node.start, nodes))
        return nodes

    def _new_node(self, flags, data=None, env=None, program=LODESTORE):
        number = len(self.nodes)
        node = Node(
            data or self.folder / f"node-{number + 1}",
            self.hosts[number % len(self.hosts)],
            ["--tolerate", self.tolerate, *self.flags, *flags],
            self.env | (env or {}),
            program,
        )
        self.nodes.append(node)
        return node

    @property
    def running(self):
        """The nodes that are neither dead nor paused."""
        return [node for node in self.nodes if node.running]

    def restore(self):
        """Resume all that is paused, and start all that is dead."""
        for group in (self.servers, self.nodes):
            for each in group:
                each.resume()
            with ThreadPoolExecutor() as pool:
                list(pool.map(Fallible.restart, [each for each in group if not each.running]))

    @contextmanager
    def connection(self):
        """Connect to NATS as a node does, and give a function that makes one request."""
        urls = [url for url, server in zip(self.urls, self.servers, strict=True) if server.running]

        async def ignore(_):
            pass

        with asyncio.Runner() as runner:
            connection = runner.run(nats.connect(urls, error_cb=ignore, max_reconnect_attempts=2))

            def request(subject, body=b"", headers=None, seconds=10):
                return runner.run(connection.request(subject, body, seconds, headers=headers))

            try:
                yield request
            finally:
                runner.run(connection.close())

    def stream(self, group="main"):
        """Return NATS's own description of the log, once it has a leader that is running."""
        names = {server.name for server in self.servers if server.running}

        def described():
            with suppress(nats.errors.Error, TimeoutError), self.connection() as request:
                info = json.loads(
                    request(f"$JS.API.STREAM.INFO.{stream_of(group)}", seconds=2).data
                )
                if "state" in info and (len(self.servers) == 1 or _leader(info) in names):
                    return info
            return None

        return wait_until(described, PATIENCE)

    def log_leader(self, group="main"):
        """Return the NATS server that leads the log."""
        name = _leader(self.stream(group))
        return next((server for server in self.servers if server.name == name), self.servers[0])

    def of(self, group):
        return [node for node in self.nodes if node.group == group]

    def leading_node(self, group="main"):
        """Return the node to which a group's writes are forwarded."""
        return wait_until(
            lambda: next(
                (it for it in self.of(group) if it.running and it.member()["leads"]), None
            ),
            PATIENCE,
        )

    def settle(self):
        """Wait until no slots are moving."""
        wait_until(lambda: self.running[0].answers("/v1/collections"), PATIENCE)
        wait_until(lambda: not any(node.status()["moves"] for node in self.running), PATIENCE)

    def wait_ready(self):
        wait_until(lambda: all(node.answers("/ready") for node in self.running), PATIENCE)

    def converge(self):
        """Wait until every running node has passed a barrier, and each group is at one revision."""

        def level():
            return all(node.answers("/v1/collections") for node in self.running) and len(
                {(it.group, it.member()["revision"]) for it in self.running}
            ) == len({it.group for it in self.running})

        wait_until(level, PATIENCE)


def _leader(info):
    return info.get("cluster", {}).get("leader")
