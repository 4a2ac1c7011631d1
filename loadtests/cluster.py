"""Run three NATS servers and three Lodestore nodes on loopback, until Ctrl-C."""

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
    add("--port", type=int, default=8000, help="first of three HTTP ports (default: 8000)")
    add("--mongo-port", type=int, help="first of three ports for MongoDB's clients (default: none)")
    add(
        "--nats-port", type=int, default=4222, help="first of a new cluster's three (default: 4222)"
    )
    add("--data", type=Path, default=tools.CHECKOUT / ".cluster", help="folder for data and logs")
    return parser.parse_args()


def run(options: argparse.Namespace) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, _interrupt)
    folder: Path = options.data.resolve()
    addresses = [f"127.0.0.1:{port}" for port in _three(options.nats_port)]
    ports, wire_ports = _three(options.port), _three(options.mongo_port)
    with started(folder, addresses, ports, wire_ports, os.environ) as cluster:
        alive = cluster.programs
        for name, program in alive.items():
            print(f"{name} is process {program.process.pid}")
        print(f"The cluster is ready. Data and logs are in {folder}. Ctrl-C stops it.", flush=True)
        # A program that ends is not restarted, so that the user can watch the others carry on.
        while alive:
            time.sleep(0.5)
            for name in [name for name, each in alive.items() if each.process.poll() is not None]:
                print(f"{name} has ended; see {alive.pop(name).log}", flush=True)


def _three(first: int | None) -> Sequence[int]:
    return () if first is None else range(first, first + SIZE)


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
