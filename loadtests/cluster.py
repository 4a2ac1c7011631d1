"""Run three NATS servers and some Lodestore nodes on loopback, until Ctrl-C."""

import argparse
import os
import signal
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from loadtests import HarnessError, tools
from loadtests.harness.cluster import SIZE, started


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m loadtests.cluster", description=__doc__)
    add = parser.add_argument
    add(
        "--groups",
        type=int,
        choices=range(1, 9),
        default=1,
        help="one group has three nodes; several have two each",
    )
    add("--port", type=int, default=8000, help="first of the nodes' HTTP ports (default: 8000)")
    add("--mongo-port", type=int, help="first of the ports for MongoDB's clients (default: none)")
    add(
        "--nats-port", type=int, default=4222, help="first of a new cluster's three (default: 4222)"
    )
    add("--data", type=Path, help="folder for data and logs (default: in .cluster)")
    return parser.parse_args()


def run(options: argparse.Namespace) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, _interrupt)
    groups, usual = options.groups, tools.CHECKOUT / ".cluster"
    folder: Path = (
        options.data or (usual if groups == 1 else usual / f"{groups}-groups")
    ).resolve()
    nodes = SIZE if groups == 1 else 2 * groups
    addresses = [f"127.0.0.1:{port}" for port in _ports(options.nats_port, SIZE)]
    ports, wire_ports = _ports(options.port, nodes), _ports(options.mongo_port, nodes)
    with started(folder, addresses, ports, wire_ports, os.environ, None, groups) as cluster:
        alive = cluster.programs
        for name, program in alive.items():
            print(f"{name} is process {program.process.pid}")
        print(f"The cluster is ready. Data and logs are in {folder}. Ctrl-C stops it.", flush=True)
        # A program that ends is not restarted, so that the user can watch the others carry on.
        while alive:
            time.sleep(0.5)
            for name in [name for name, each in alive.items() if each.process.poll() is not None]:
                print(f"{name} has ended; see {alive.pop(name).log}", flush=True)


def _ports(first: int | None, count: int) -> Sequence[int]:
    return () if first is None else range(first, first + count)


def _interrupt(_number: int, _frame: object) -> None:
    # `make` passes Ctrl-C on as a second signal, which must not interrupt the shutdown.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    sys.exit(0)


if __name__ == "__main__":
    try:
        run(parse_options())
    except HarnessError as error:
        sys.exit(str(error))
