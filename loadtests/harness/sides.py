"""A side is one of the servers in a comparison. This module starts, loads and pauses each."""

import os
import secrets
import signal
import sys
import sysconfig
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, ClassVar, Self
from urllib.parse import quote

import bson
import httpx
import psutil
from bson.raw_bson import DEFAULT_RAW_BSON_OPTIONS
from pymongo import MongoClient

from loadtests import HarnessError, tools
from loadtests.data.datasets import Dataset
from loadtests.harness.cgroups import Cgroup, evict
from loadtests.harness.processes import Program, free_port, running
from loadtests.peer import DATABASE
from loadtests.peer.store import Document

LODESTORE = Path(sysconfig.get_path("scripts"), "lodestore")
MONGODB = "mongodb=7.0.34"
MONGO_TOOLS = "mongo-tools"
START_SECONDS = 60
SETTLE_SECONDS = 30
CHECKPOINT_SECONDS = 600
POLL_SECONDS = 0.05
IDLE_CPU_SHARE = 0.25
# The overhead is the memory that mongod and the peer need besides WiredTiger's cache. However low
# the memory cap, the cache gets at least `SMALLEST_CACHE_BYTES`.
PEER_OVERHEAD_BYTES, SMALLEST_CACHE_BYTES = 200 << 20, 32 << 20
REPLICA_SET = "peer"
# Without the shutdown timeout of 0, each member lingers for 15 s when it is stopped.
REPLICA_OPTIONS = ["--replSet", REPLICA_SET, "--setParameter"]
REPLICA_OPTIONS += ["shutdownTimeoutMillisForSignaledShutdown=0"]
UNCOUNTED_FOLDERS = {"journal", "diagnostic.data"}


@dataclass(frozen=True)
class Footprint:
    records: int
    disk_bytes: int
    anonymous_bytes: int
    """This counts a page that several processes share once."""


class Side(ABC):
    """A side is a running service. Its files are in `folder`, and it runs on `core`, if given."""

    name: ClassVar[str]
    database: ClassVar[str]
    """In this database, a MongoDB driver finds the collections that are served over HTTP."""
    version: str
    wire_url: str
    """A MongoDB driver reaches the database at this URL, over TCP."""

    def __init__(self, folder: Path, core: int | None = None) -> None:
        self.folder = folder
        self.core = core
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.key = secrets.token_urlsafe()
        self.headers = {"Authorization": f"Bearer {self.key}", "Content-Type": "application/json"}
        self.programs: list[Program] = []
        self._cgroup: Cgroup | None = None
        self._exits = ExitStack()

    def __enter__(self) -> Self:
        self.folder.mkdir(parents=True, exist_ok=True)
        with ExitStack() as self._exits:
            self.http = self._exits.enter_context(
                httpx.Client(base_url=self.url, headers=self.headers, timeout=600, trust_env=False)
            )
            self._start()
            self._exits = self._exits.pop_all()
        return self

    def __exit__(self, *_exception: object) -> None:
        self._exits.close()

    @abstractmethod
    def _start(self) -> None:
        """Start the programs, wait until they serve, and set `version` and `wire_url`."""

    @abstractmethod
    def _store(self, dataset: Dataset, size: int, cache: Path) -> None:
        """Store the first `size` records of a data set, by the quickest way."""

    def time_import(self, dataset: Dataset, file: Path) -> float:
        """Return the seconds that the side's own command takes to import NDJSON as a collection."""
        raise HarnessError(f"{self.name} has no import command.")

    def load(self, dataset: Dataset, size: int, cache: Path) -> None:
        """Store the first `size` records of a data set, and index them."""
        self._store(dataset, size, cache)
        for index in dataset.indexes:
            self.call("POST", f"{dataset.collection}/indexes", index)
        self.checkpoint()  # Otherwise the load's checkpoint could fall in a measured round.

    def scoped_headers(self, collection: str) -> dict[str, str]:
        """Return the header of a key that reads only one collection, if the side has such keys."""
        return {}

    def checkpoint(self) -> None:  # noqa: B027
        """Return once the side has written to disk whatever it had deferred."""

    def restart_within(self, cgroup: Cgroup) -> None:
        """Drop the side's files from the page cache, and restart it on them under a memory cap."""
        self._exits.close()
        self.programs.clear()
        evict(self.folder)
        self._cgroup = cgroup
        self.__enter__()

    def footprint(self, records: int) -> Footprint:
        return Footprint(records, self.disk_bytes(), self.anonymous_bytes())

    def anonymous_bytes(self) -> int:
        return sum(map(_anonymous_bytes, self._processes()))

    def cpu_seconds(self) -> float:
        return sum(program.cpu_seconds() for program in self.programs)

    def disk_bytes(self) -> int:
        """Return the disk space that the side's data takes.

        Logs are left out. So is each side's journal, whose size follows from its settings.
        """
        return sum(
            512 * path.stat().st_blocks
            for path in self.folder.glob("*/**/*")
            if path.parent.name not in UNCOUNTED_FOLDERS
        )

    def written_bytes(self) -> int:
        return sum(process.io_counters().write_bytes for process in self._processes())

    def call(self, method: str, route: str, body: object = None) -> Any:
        """Send a request under /v1/collections and return its answer, or raise HarnessError."""
        response = self.http.request(method, f"/v1/collections/{route}", json=body)
        if not response.is_success:
            said = f"{response.status_code} {response.text[:500]}"
            raise HarnessError(f"{self.name} answered {method} {route} with {said}")
        return response.json() if response.content else None

    def pause(self) -> None:
        for program in self.programs:
            program.send(signal.SIGSTOP)

    @contextmanager
    def awake(self, settle: bool = True) -> Iterator[None]:
        """Resume a paused side, let it fall idle if `settle`, and pause it again after the block."""
        for program in self.programs:
            program.send(signal.SIGCONT)
        try:
            if settle:
                self._wait_until(self._is_idle, SETTLE_SECONDS, "fall idle")
            yield
        finally:
            self.pause()

    @contextmanager
    def unpinned(self) -> Iterator[None]:
        for program in self.programs:
            program.pin(os.sched_getaffinity(0))
        yield
        if self.core is not None:
            for program in self.programs:
                program.pin({self.core})

    def _processes(self) -> list[psutil.Process]:
        return [process for program in self.programs for process in program.family()]

    def _run(self, name: str, command: Sequence[str | Path], **settings: str) -> None:
        self.programs.append(self._exits.enter_context(self._running(name, command, **settings)))

    def _time(self, name: str, command: Sequence[str | Path], **settings: str) -> float:
        started = time.monotonic()
        with self._running(name, command, **settings) as program:
            if program.process.wait() != 0:
                raise HarnessError(f"{name} failed:\n{program.last_output()}")
            return time.monotonic() - started

    def _running(
        self, name: str, command: Sequence[str | Path], **settings: str
    ) -> AbstractContextManager[Program]:
        return running(
            self._cgroup.enclose(command) if self._cgroup else command,
            self.folder / f"{name}.log",
            core=self.core,
            environment=clean_environment() | settings,
            folder=tools.CHECKOUT,
        )

    def _wait_until(self, condition: Callable[[], bool], seconds: float, goal: str) -> None:
        deadline = time.monotonic() + seconds
        while True:
            for program in self.programs:
                program.check_alive()
            if condition():
                return
            if time.monotonic() > deadline:
                raise HarnessError(f"{self.name} did not {goal} in {seconds} s.")
            time.sleep(POLL_SECONDS)

    def _is_ready(self) -> bool:
        try:
            return self.http.get("/ready").is_success
        except httpx.TransportError:
            return False

    def _is_idle(self) -> bool:
        before = self.cpu_seconds()
        time.sleep(POLL_SECONDS)
        return self.cpu_seconds() - before < IDLE_CPU_SHARE * POLL_SECONDS


class Lodestore(Side):
    name = "lodestore"
    database = "default"

    def _start(self) -> None:
        # The default is a worker for each usable core, so a pinned server has one.
        if not LODESTORE.exists():
            raise HarnessError(f"Lodestore is not installed at {LODESTORE}.")
        options = ["--data", str(self.folder / "data"), "--port", str(self.port)]
        wire_port = free_port()
        options += ["--mongo-port", str(wire_port)]
        self.wire_url = f"mongodb://admin:{self.key}@127.0.0.1:{wire_port}"
        self._run("lodestore", [LODESTORE, "serve", *options], LODESTORE_ADMIN_KEY=self.key)
        self._wait_until(self._is_ready, START_SECONDS, "start")
        self.version = self.http.get("/openapi.json").json()["info"]["version"]

    def time_import(self, dataset: Dataset, file: Path) -> float:
        self._create(dataset)
        arguments = ["import", dataset.collection, str(file), "--url", self.url]
        return self._time("import", [LODESTORE, *arguments], LODESTORE_KEY=self.key)

    def scoped_headers(self, collection: str) -> dict[str, str]:
        key = {"name": secrets.token_hex(), "role": "read", "collections": [collection]}
        with self.awake():
            secret = self.http.post("/v1/keys", json=key).raise_for_status().json()["key"]
        return {"Authorization": f"Bearer {secret}"}

    def checkpoint(self) -> None:
        def is_saved() -> bool:  # Lodestore takes a checkpoint by itself when the writes stop.
            return self._is_idle() and all(
                file.with_name("checkpoint").stat().st_mtime >= file.stat().st_mtime
                for file in self.folder.glob("*/data.mdb")
            )

        self._wait_until(is_saved, CHECKPOINT_SECONDS, "take a checkpoint")

    def _create(self, dataset: Dataset) -> None:
        self.call("PUT", dataset.collection, {"schema": dataset.schema} if dataset.schema else {})

    def _store(self, dataset: Dataset, size: int, cache: Path) -> None:
        self._create(dataset)
        path = f"/v1/collections/{dataset.collection}/import?format=ndjson"
        with dataset.ndjson(size, cache).open("rb") as file:
            response = self.http.post(path, content=file)
        if not response.is_success or response.json()["imported"] != size:
            raise HarnessError(f"Lodestore did not import {size} records: {response.text[:500]}")


class TwoWorkers(Lodestore):
    name = "two workers"

    def __init__(self, folder: Path, core: int | None, second_core: int) -> None:
        super().__init__(folder)
        self._cores = f"{core},{second_core}"

    def _run(self, name: str, command: Sequence[str | Path], **settings: str) -> None:
        super()._run(name, ["taskset", "--cpu-list", self._cores, *command], **settings)


class Peer(Side):
    name = "mongodb"
    database = DATABASE

    def _start(self) -> None:
        port = free_port()
        self.wire_url = f"mongodb://127.0.0.1:{port}"
        options = []
        if self._cgroup:
            # The cache gets half of what remains, as it does by default on a larger machine.
            cache = max(SMALLEST_CACHE_BYTES, (self._cgroup.limit - PEER_OVERHEAD_BYTES) // 2)
            options = [f"--wiredTigerEngineConfigString=cache_size={cache >> 20}M"]
        self._start_peer(self._start_mongod("mongod", port, *options))

    def _start_mongod(self, name: str, port: int, *options: str) -> str:
        """Start mongod, and return the URI of its Unix socket, which is faster than TCP."""
        data = self.folder / name
        data.mkdir(exist_ok=True)
        mongod = [tools.install(MONGODB) / "mongod", "--dbpath", data, "--port", str(port)]
        self._run(name, [*map(str, mongod), "--bind_ip", "127.0.0.1", "--quiet", *options])
        socket = Path(f"/tmp/mongodb-{port}.sock")
        self._wait_until(socket.exists, START_SECONDS, "start")
        self._exits.callback(socket.unlink, missing_ok=True)  # A killed mongod leaves it behind.
        return f"mongodb://{quote(str(socket), safe='')}"

    def _start_peer(self, uri: str) -> None:
        self._uri = uri
        with MongoClient[Document](self._uri) as client:
            self.version = release_version(client.server_info())

        options = ["--mongo", self._uri, "--port", str(self.port)]
        self._run("peer", [sys.executable, "-m", "loadtests.peer", *options])
        self._wait_until(self._is_ready, START_SECONDS, "start")

    def time_import(self, dataset: Dataset, file: Path) -> float:
        options = [f"--uri={self._uri}", f"--db={DATABASE}", f"--collection={dataset.collection}"]
        options += ["--writeConcern={w: 1, j: true}", f"--file={file}"]
        return self._time("mongoimport", [tools.install(MONGO_TOOLS) / "mongoimport", *options])

    def checkpoint(self) -> None:
        with MongoClient[Document](self._uri) as client:
            client.admin.command("fsync")

    def _store(self, dataset: Dataset, size: int, cache: Path) -> None:
        path = dataset.bson(size, cache)
        with path.open("rb") as file, MongoClient[Document](self._uri) as client:
            collection = client[DATABASE][dataset.collection]
            documents = bson.decode_file_iter(file, DEFAULT_RAW_BSON_OPTIONS)
            while batch := list(islice(documents, 10_000)):
                collection.insert_many(batch, ordered=False)


class TransactionalPeer(Peer):
    """This is MongoDB as a replica set of one member, the least that has transactions."""

    def _start(self) -> None:
        host = f"127.0.0.1:{(port := free_port())}"
        socket = self._start_mongod("mongod", port, *REPLICA_OPTIONS)
        self.wire_url = f"mongodb://{host}/?directConnection=true"
        with MongoClient[Document](self.wire_url) as client:
            members = [{"_id": 0, "host": host}]
            client.admin.command("replSetInitiate", {"_id": REPLICA_SET, "members": members})
            self._wait_until(lambda: client.is_primary, START_SECONDS, "become primary")
        self._start_peer(f"{socket}/?directConnection=true")


def _anonymous_bytes(process: psutil.Process) -> int:
    words = Path(f"/proc/{process.pid}/smaps_rollup").read_text().split()
    return 1024 * int(words[words.index("Pss_Anon:") + 1])


def clean_environment() -> dict[str, str]:
    """Return the environment without `LODESTORE_` settings, which would change what is measured."""
    return {k: v for k, v in os.environ.items() if not k.startswith("LODESTORE_")}


def release_version(build_info: Document) -> str:
    """Return MongoDB's version. A debug build is refused, because it would flatter Lodestore."""
    if build_info["debug"]:
        raise HarnessError(f"MongoDB {build_info['version']} is a debug build, too slow to time.")
    return str(build_info["version"])


SIDES: dict[str, type[Side]] = {side.name: side for side in (Lodestore, Peer)}
TRANSACTIONAL_SIDES = SIDES | {Peer.name: TransactionalPeer}
