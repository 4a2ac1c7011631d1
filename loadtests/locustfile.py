"""These Locust users read and write the `geo` collection, and count wrong answers as failures.

    locust -f loadtests/locustfile.py --host http://127.0.0.1:8000 Mixed

Readers ask for the first `--records` generated records, which are imported if they are missing.
`LODESTORE_KEY`, if set, is sent as the access key.
"""

import os
import random
import time
from argparse import ArgumentParser
from functools import cache
from ipaddress import IPv6Network
from pathlib import Path
from typing import Any

import httpx
import orjson
from locust import FastHttpUser, between, events, task
from locust.contrib.fasthttp import ResponseContextManager
from locust.env import Environment
from locust.runners import WorkerRunner

from loadtests.data import geo

GEO = "/v1/collections/geo"
HEADERS = {"Content-Type": "application/json"}
if key := os.environ.get("LODESTORE_KEY"):
    HEADERS["Authorization"] = f"Bearer {key}"
# The server returns these fields as they were sent. It returns the others in another form.
ECHOED = ("position", "radius", "country_code", "nearest_city", "timestamp")


class GeoUser(FastHttpUser):
    abstract = True
    default_headers = HEADERS

    def on_start(self) -> None:
        # Locust starts each second's users at once. Without a random delay they would queue inside
        # Locust, and that wait would count as latency.
        time.sleep(random.random())

    def stored_number(self) -> int:
        return random.randrange(self.environment.parsed_options.records)

    def expect(self, record: dict[str, Any], status: int, request: ResponseContextManager) -> None:
        with request as response:
            if response.status_code != status:
                response.failure(response.error or f"status {response.status_code}")
            elif not _is_answer_for(record, response.content):
                response.failure("the answer is not the expected record")


class Writer(GeoUser):
    wait_time = between(2, 6)

    @task
    def write(self) -> None:
        # The network has 56 random bits, so users in any process or run do not pick the same one.
        network = IPv6Network((0xFD << 120 | random.getrandbits(56) << 64, 64))
        record = geo.record(str(network))
        sent = self.client.post(f"{GEO}/documents", json=record, name="write", catch_response=True)
        self.expect(record, 201, sent)


class Reader(GeoUser):
    wait_time = between(5, 15)

    @task(2)
    def get(self) -> None:
        record = geo.numbered_record(self.stored_number())
        url = f"{GEO}/documents/{record['cidr']}"
        self.expect(record, 200, self.client.get(url, name="get", catch_response=True))

    @task(2)
    def lookup(self) -> None:
        number = self.stored_number()
        record = geo.numbered_record(number)
        url = f"{GEO}/lookup/{geo.address(number)}"
        self.expect(record, 200, self.client.get(url, name="lookup", catch_response=True))


class Listed(GeoUser):
    """This user reads real data, asking for the addresses and networks in the `--networks` file."""

    wait_time = between(5, 15)

    @task
    def read(self) -> None:
        address, network = random.choice(_listed(self.environment.parsed_options.networks))
        name, path = random.choice(
            [("get", f"documents/{network}"), ("lookup", f"lookup/{address}")]
        )
        sent = self.client.get(f"{GEO}/{path}", name=name, catch_response=True)
        self.expect({"cidr": network}, 200, sent)


@cache
def _listed(file: str) -> list[list[str]]:
    return [line.split() for line in Path(file).read_text().splitlines()]


class Mixed(Writer, Reader):
    """This user makes four reads for each write, and waits between them as a `Writer` does."""


def _is_answer_for(record: dict[str, Any], body: bytes) -> bool:
    try:
        answer = orjson.loads(body)
        echoed = record.keys() & ECHOED
        return answer["_id"] == record["cidr"] and all(answer[f] == record[f] for f in echoed)
    except (ValueError, LookupError, TypeError):
        return False


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--records", type=int, default=10_000, help="Records for readers to ask for"
    )
    parser.add_argument("--networks", default="", help="A file of lines `ADDRESS NETWORK`")


def import_records(environment: Environment) -> None:
    if isinstance(environment.runner, WorkerRunner):
        return
    assert environment.parsed_options is not None
    size = environment.parsed_options.records
    if not size:
        return
    url = f"{environment.host}{GEO}"
    with httpx.Client(base_url=url, headers=HEADERS, timeout=600, trust_env=False) as http:
        if not http.get(f"/documents/{geo.network(size - 1)}").is_success:
            lines = b"\n".join(orjson.dumps(geo.numbered_record(n)) for n in range(size))
            http.post("/import?format=ndjson", content=lines).raise_for_status()


events.init_command_line_parser.add_listener(add_options)  # type: ignore[no-untyped-call]
events.test_start.add_listener(import_records)  # type: ignore[no-untyped-call]
