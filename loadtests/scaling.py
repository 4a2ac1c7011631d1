"""Measure each group's share of the work of one fixed load, on clusters of several sizes.

One machine cannot show that more groups are faster. It can show that each has less to do.
"""

import argparse
import random
import re
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import httpx
import orjson
import psutil

from loadtests import HarnessError
from loadtests.harness.cluster import group_name, started
from loadtests.harness.processes import Program, free_ports
from loadtests.harness.sides import clean_environment

_PATH = "/v1/collections/items"
_CLIENTS = 4
#: Of every thousand requests, half store a document and all but one of the rest read one. That one
#: groups the whole collection.
_ROUND = 1000
_PIPELINE = [{"$group": {"_id": "$kind", "total": {"$sum": "$amount"}}}]


class Work(NamedTuple):
    seconds: float
    stored_bytes: float
    #: What it appended to its log, barriers included, and what it asked other groups.
    log_messages: float
    questions: float


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m loadtests.scaling", description=__doc__)
    parser.add_argument("--groups", type=int, nargs="+", default=[1, 2, 4])
    parser.add_argument("--requests", type=int, default=40_000)
    return parser.parse_args()


def measure(groups: int, requests: int) -> tuple[dict[str, Work], float]:
    """Return each group's work, and the processor time of NATS. Each group is one node."""
    nats_port, route_port, *ports = free_ports(2 + groups)
    with (
        TemporaryDirectory() as folder,
        started(
            Path(folder),
            [f"127.0.0.1:{nats_port}:{route_port}"],
            ports,
            (),
            clean_environment(),
            None,
            groups,
        ) as cluster,
        httpx.Client(trust_env=False, timeout=60) as http,
        ThreadPoolExecutor(_CLIENTS) as pool,
    ):
        urls, [nats] = list(cluster.nodes), cluster.servers.values()
        http.put(urls[0] + _PATH, json={"placement": {"sharded": True}}).raise_for_status()
        before, nats_before = [_work(http, *it) for it in cluster.nodes.items()], _seconds(nats)
        list(pool.map(partial(_send, urls, requests // _CLIENTS), range(_CLIENTS)))
        after, nats_after = [_work(http, *it) for it in cluster.nodes.items()], _seconds(nats)
    spent = (
        Work(*(new - old for old, new in zip(*it, strict=True)))
        for it in zip(before, after, strict=True)
    )
    return {group_name(number): it for number, it in enumerate(spent)}, nats_after - nats_before


def _send(urls: list[str], count: int, number: int) -> None:
    """Each request goes to a node at random, as from a load balancer that knows nothing of the data."""
    dice = random.Random(number)
    with httpx.Client(trust_env=False, timeout=60) as http:
        for method, path, body in _requests(number, count):
            http.request(
                method, dice.choice(urls) + _PATH + path, content=body and orjson.dumps(body)
            ).raise_for_status()


def _requests(client: int, count: int) -> Iterator[tuple[str, str, Any]]:
    dice = random.Random(f"requests {client}")
    for turn in range(count):
        if turn % 2 == 0:
            document = {
                "kind": dice.randrange(20),
                "amount": dice.random(),
                "text": dice.randbytes(450).hex(),
            }
            yield "PUT", f"/documents/{client}-{turn}", document
        elif turn % _ROUND == _ROUND - 1:
            yield "POST", "/aggregate", {"pipeline": _PIPELINE}
        else:
            yield "GET", f"/documents/{client}-{dice.randrange(0, turn, 2)}", None


def _work(http: httpx.Client, url: str, node: Program) -> Work:
    time.sleep(1.5)  # The state of the log is refreshed once a second.
    seconds, state = _seconds(node), http.get(f"{url}/v1/cluster").json()
    asked = re.search(
        r"^lodestore_group_questions_total (.*)", http.get(f"{url}/metrics").text, re.M
    )
    stored = http.get(url + _PATH).json()["shards"][state["group"]]["bytes"]
    return Work(seconds, stored, state["log"]["last"], float(asked[1]) if asked else 0)


def _seconds(program: Program) -> float:
    parent = psutil.Process(program.process.pid)
    return float(sum(sum(it.cpu_times()[:2]) for it in (parent, *parent.children())))


def run(options: argparse.Namespace) -> None:
    print(
        "| Groups | Group | Processor seconds | Stored MB | Log messages | Questions | NATS's seconds |"
    )
    print("|---:|---|---:|---:|---:|---:|---:|")
    for groups in options.groups:
        spent, nats = measure(groups, options.requests)
        for name, it in spent.items():
            cells = (
                f"{it.seconds:.1f}",
                f"{it.stored_bytes / 1e6:.1f}",
                f"{it.log_messages:,.0f}",
                f"{it.questions:,.0f}",
            )
            print(
                f"| {groups} | {name} | {' | '.join(cells)} | {f'{nats:.1f}' * (name == 'main')} |",
                flush=True,
            )


if __name__ == "__main__":
    try:
        run(parse_options())
    except HarnessError as error:
        sys.exit(str(error))
