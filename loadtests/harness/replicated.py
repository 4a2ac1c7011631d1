"""These sides keep three copies of their data, and acknowledge a write once a majority has it.

Clients connect to the member that leads: Lodestore's leading node, or MongoDB's primary.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pymongo import MongoClient

from loadtests import nats
from loadtests.harness import cluster
from loadtests.harness.processes import Program, free_ports
from loadtests.harness.sides import (
    REPLICA_OPTIONS,
    REPLICA_SET,
    SETTLE_SECONDS,
    START_SECONDS,
    Lodestore,
    Peer,
    Side,
    clean_environment,
)
from loadtests.peer.store import Document

MAJORITY = "w=majority&journal=true"


class Unpaused(Side):
    """This side idles between its turns, because pausing its processes would cause an election."""

    def pause(self) -> None:
        # The members share one core, and each has its own merges to finish.
        self._wait_until(self._is_idle, cluster.SIZE * SETTLE_SECONDS, "fall idle")

    @contextmanager
    def awake(self, settle: bool = True) -> Iterator[None]:
        if settle:
            self.pause()
        yield
        self.pause()  # Otherwise its followers would catch up during the other side's turn.


class LodestoreCluster(Unpaused, Lodestore):
    def _start(self) -> None:
        free = free_ports(4 * cluster.SIZE)
        ports, wire_ports, *nats_ports = (free[start::4] for start in range(4))
        addresses = [f"127.0.0.1:{port}:{route}" for port, route in zip(*nats_ports, strict=True)]
        environment = clean_environment() | {"LODESTORE_ADMIN_KEY": self.key}
        self.cluster = self._exits.enter_context(
            cluster.started(self.folder, addresses, ports, wire_ports, environment, self.core)
        )
        self.programs += self.cluster.programs.values()
        self.wire_urls = {
            url: f"mongodb://admin:{self.key}@127.0.0.1:{port}"
            for url, port in zip(self.cluster.nodes, wire_ports, strict=True)
        }
        self._wait_until(lambda: len(self._leading_nodes()) == 1, START_SECONDS, "choose a leader")
        self.http.base_url = self.url = self.leading_node()
        self.wire_url = self.wire_urls[self.url]
        version = self.http.get("/openapi.json").json()["info"]["version"]
        self.version = f"{version} on NATS {nats.VERSION}"

    def leading_node(self) -> str:
        """Return the URL of the node to which the others forward writes."""
        return self._leading_nodes()[0]

    def log_leader(self) -> Program:
        return self.cluster.servers[self._status(self.url)["log"]["leader"]]

    def _leading_nodes(self) -> list[str]:
        return [
            url
            for url in self.cluster.nodes
            if any(each["self"] and each["leads"] for each in self._status(url)["members"])
        ]

    def _status(self, url: str) -> Any:
        return self.http.get(f"{url}/v1/cluster").raise_for_status().json()


class ReplicaSet(Unpaused, Peer):
    def _start(self) -> None:
        sockets = {
            f"127.0.0.1:{port}": self._start_mongod(f"mongod-{n}", port, *REPLICA_OPTIONS)
            for n, port in enumerate(free_ports(cluster.SIZE), 1)
        }
        self._members = dict(zip(sockets, self.programs, strict=True))
        for host in sockets:
            with MongoClient[Document](host, directConnection=True) as client:
                client.admin.command("ping")  # Every member must be listening before the set forms.
        members = [{"_id": n, "host": host} for n, host in enumerate(sockets)]
        with MongoClient[Document](next(iter(sockets)), directConnection=True) as client:
            client.admin.command("replSetInitiate", {"_id": REPLICA_SET, "members": members})

            def formed() -> bool:
                status = client.admin.command("replSetGetStatus")
                states = sorted(member["stateStr"] for member in status["members"])
                # A new member does not vote at first. Until it does, a write needs fewer copies
                # to count as stored by a majority.
                voters = status.get("votingMembersCount")
                return states == ["PRIMARY", "SECONDARY", "SECONDARY"] and voters == cluster.SIZE

            self._wait_until(formed, START_SECONDS, "elect a primary")
        self.wire_url = f"mongodb://{','.join(sockets)}/?replicaSet={REPLICA_SET}&{MAJORITY}"
        self._start_peer(f"{sockets[self._primary()]}/?directConnection=true&{MAJORITY}")

    def primary(self) -> Program:
        return self._members[self._primary()]

    def _primary(self) -> str:
        with MongoClient[Document](self.wire_url) as client:
            return str(client.admin.command("hello")["primary"])


REPLICATED_SIDES: dict[str, type[Side]] = {
    side.name: side for side in (LodestoreCluster, ReplicaSet)
}
