"""This module runs NATS servers and Lodestore nodes on loopback."""

import socket
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import httpx

from loadtests import HarnessError, nats
from loadtests.harness.processes import Program, running
from loadtests.harness.sides import LODESTORE, POLL_SECONDS, START_SECONDS

SIZE = 3


@dataclass(frozen=True)
class Cluster:
    servers: dict[str, Program]
    """The NATS servers are keyed by name."""
    nodes: dict[str, Program]
    """The Lodestore nodes are keyed by URL."""

    @property
    def programs(self) -> dict[str, Program]:
        return self.nodes | self.servers


@contextmanager
def started(
    folder: Path,
    nats_addresses: Sequence[str],
    ports: Sequence[int],
    wire_ports: Sequence[int],
    environment: Mapping[str, str],
    core: int | None = None,
    groups: int = 1,
) -> Iterator[Cluster]:
    """Run the cluster in `folder`, and yield it once it is ready to serve.

    `nats_addresses` is ignored if the folder already holds a cluster's configuration. The nodes are
    dealt out to the groups in turn, and each group survives as many failures as the NATS servers do.
    """
    binary = nats.install()
    settings = _configure(folder / "nats", nats_addresses)
    nats_ports = [urlsplit(url).port or 0 for url in settings["LODESTORE_CLUSTER"].split(",")]
    for port in (*nats_ports, *ports, *wire_ports):
        _check_free(port)

    cluster = Cluster({}, {})
    with ExitStack() as stack:
        for number in range(1, len(nats_ports) + 1):
            name = f"nats-{number}"
            command: list[str | Path] = [binary, "--config", folder / "nats" / f"{name}.conf"]
            program = running(command, folder / f"{name}.log", core=core)
            cluster.servers[name] = stack.enter_context(program)
        for index, port in enumerate(ports):
            name = f"node-{index + 1}"
            command = [
                LODESTORE,
                "serve",
                "--data",
                folder / name,
                "--tolerate",
                str(len(nats_ports) // 2),
            ]
            command += ["--group", group_name(index % groups)]
            command += ["--host", "127.0.0.1", "--port", str(port)]
            command += ["--mongo-port", str(wire_ports[index])] if wire_ports else []
            variables = {"LODESTORE_WORKERS": "1", **environment, **settings}
            program = running(command, folder / f"{name}.log", core=core, environment=variables)
            cluster.nodes[f"http://127.0.0.1:{port}"] = stack.enter_context(program)
        _wait_until_ready(cluster)
        yield cluster


def group_name(number: int) -> str:
    return f"g{number}" if number else "main"


def _configure(folder: Path, addresses: Sequence[str]) -> dict[str, str]:
    file = folder / "cluster.env"
    if not file.exists():
        command = [str(LODESTORE), "cluster", "config", *addresses, "--out", str(folder)]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            raise HarnessError(done.stderr.strip())
    written = dict(line.partition("=")[::2] for line in file.read_text().splitlines())
    return {name: written[name] for name in ("LODESTORE_CLUSTER", "LODESTORE_CLUSTER_KEY")}


def _check_free(port: int) -> None:
    """Refuse a port that is in use, or another program's answers could pass for the cluster's."""
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except (OSError, OverflowError):
        raise HarnessError(f"Cannot listen on port {port}; it may be in use.") from None


def _wait_until_ready(cluster: Cluster) -> None:
    deadline = time.monotonic() + START_SECONDS
    with httpx.Client(trust_env=False, timeout=2) as http:
        for url, node in cluster.nodes.items():
            while True:
                for program in cluster.programs.values():
                    program.check_alive()
                with suppress(httpx.TransportError):
                    if http.get(f"{url}/ready").is_success:
                        break
                if time.monotonic() > deadline:
                    raise HarnessError(f"{url} did not become ready:\n{node.last_output()}")
                time.sleep(POLL_SECONDS)
