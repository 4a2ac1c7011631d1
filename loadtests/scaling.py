"""Measure each group's share of the work of one fixed load, on clusters of several sizes.

One machine cannot show that more groups are faster. It can show that each has less to do.
"""

import argparse
import random
import re
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from operator import sub
from pathlib import Path
from typing import Any, NamedTuple

import httpx
import orjson

from loadtests.command import finish, parser_for, scratch
from loadtests.harness.cluster import group_name, started
from loadtests.harness.processes import Program, free_ports
from loadtests.harness.sides import clean_environment
from loadtests.reporting.tables import table

_PATH = "/v1/collections/items"
_CLIENTS = 4
#: Each client imports so many files of so many documents.
_FILES, _FILE_DOCUMENTS = 50, 1000

#: A method, a path below the collection's, and a body.
Request = tuple[str, str, bytes | None]


class Work(NamedTuple):
    seconds: float
    stored_bytes: float
    #: What it appended to its log, barriers included, and what it asked other groups.
    log_messages: float
    questions: float


def parse_options() -> argparse.Namespace:
    parser = parser_for("scaling", __doc__)
    parser.add_argument("--groups", type=int, nargs="+", default=[1, 2, 4])
    return parser.parse_args()


def _document(dice: random.Random) -> dict[str, Any]:
    return {"kind": dice.randrange(20), "amount": dice.random(), "text": dice.randbytes(450).hex()}


def _imports(dice: random.Random, client: int) -> Iterator[Request]:
    for file in range(_FILES):
        lines = (
            orjson.dumps({"_id": f"{client}-{file}-{line}"} | _document(dice))
            for line in range(_FILE_DOCUMENTS)
        )
        yield "POST", "/import?format=ndjson", b"\n".join(lines)


def _searches(dice: random.Random, _: int) -> Iterator[Request]:
    """No index helps these."""
    for _ in range(25):
        filter = {"amount": {"$gt": dice.random()}}
        group = {"$group": {"_id": "$kind", "total": {"$sum": "$amount"}}}
        yield "POST", "/count", orjson.dumps({"filter": filter})
        yield "POST", "/find", orjson.dumps({"filter": filter, "sort": {"amount": 1}, "limit": 10})
        yield "POST", "/aggregate", orjson.dumps({"pipeline": [{"$match": filter}, group]})


def _by_id(dice: random.Random, client: int) -> Iterator[Request]:
    for _ in range(2500):
        path = f"/documents/{client}-{dice.randrange(_FILES)}-{dice.randrange(_FILE_DOCUMENTS)}"
        yield "GET", path, None
        yield "PUT", path, orjson.dumps(_document(dice))


#: The parts of the load, in their order.
_PARTS = {"imports": _imports, "searches": _searches, "by id": _by_id}


def measure(groups: int, work: Path) -> Iterator[tuple[str, list[Work], float]]:
    """For each part, yield each group's work and the processor time of NATS. A group is one node."""
    nats_port, route_port, *ports = free_ports(2 + groups)
    addresses = [f"127.0.0.1:{nats_port}:{route_port}"]
    with (
        scratch(work) as folder,
        started(folder, addresses, ports, (), clean_environment(), None, groups) as cluster,
        httpx.Client(trust_env=False, timeout=60) as http,
        ThreadPoolExecutor(_CLIENTS) as pool,
    ):
        urls, [nats] = list(cluster.nodes), cluster.servers.values()
        http.put(urls[0] + _PATH, json={"placement": {"sharded": True}}).raise_for_status()
        for name, requests in _PARTS.items():
            before, nats_before = (
                [_work(http, *it) for it in cluster.nodes.items()],
                nats.cpu_seconds(),
            )
            list(pool.map(partial(_send, urls, requests), range(_CLIENTS)))
            time.sleep(1.5)  # The state of the log is refreshed once a second.
            after = [_work(http, *it) for it in cluster.nodes.items()]
            spent = [Work(*map(sub, new, old)) for old, new in zip(before, after, strict=True)]
            yield name, spent, nats.cpu_seconds() - nats_before


def _send(
    urls: list[str], requests: Callable[[random.Random, int], Iterator[Request]], client: int
) -> None:
    """Requests go to the nodes in turn, as from a load balancer that knows nothing of the data."""
    with httpx.Client(trust_env=False, timeout=60) as http:
        for turn, (method, path, body) in enumerate(
            requests(random.Random(client), client), client
        ):
            url = urls[turn % len(urls)] + _PATH + path
            http.request(method, url, content=body).raise_for_status()


def _work(http: httpx.Client, url: str, node: Program) -> Work:
    seconds, state = node.cpu_seconds(), http.get(f"{url}/v1/cluster").json()
    asked = re.search(
        r"^lodestore_group_questions_total (.*)", http.get(f"{url}/metrics").text, re.M
    )
    stored = http.get(url + _PATH).json()["shards"][state["group"]]["bytes"]
    return Work(seconds, stored, state["log"]["last"], float(asked[1]) if asked else 0)


def run(options: argparse.Namespace) -> None:
    rows = []
    for groups in options.groups:
        for part, spent, nats in measure(groups, options.work):
            for number, it in enumerate(spent):
                figures = it.seconds, it.stored_bytes / 1e6, it.log_messages, it.questions
                cells = map(format, figures, (".1f", ".1f", ",.0f", ",.0f"))
                rows.append([str(groups), part, group_name(number), *cells])
            rows.append([str(groups), part, "NATS", f"{nats:.1f}", "", "", ""])
    measures = ["Processor seconds", "Stored MB", "Log messages", "Questions"]
    print(table(["Groups", "Part", "Group", *measures], rows, words=3))


if __name__ == "__main__":
    finish(run, parse_options())
