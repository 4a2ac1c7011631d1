"""The clients of a long mixed load. Each repeats one kind of work on data that stays the same size."""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from itertools import count
from random import Random
from typing import Any, NamedTuple

import httpx
import orjson
from pymongo import MongoClient

from loadtests import HarnessError
from loadtests.clients import statements
from loadtests.data import generated, geo

EXPIRY_SECONDS = 20
_BASE = "/v1/collections"


class Server(NamedTuple):
    http: httpx.Client
    driver: MongoClient[dict[str, Any]]
    #: How many records `geo` and `orders` each have.
    size: int

    def call(self, method: str, path: str, **request: Any) -> httpx.Response:
        if (answer := self.http.request(method, path, **request)).is_error:
            raise HarnessError(answer.text[:300])
        return answer

    def sql(self, query: str, *parameters: Any) -> httpx.Response:
        request = statements.sql(query, *parameters)
        return self.call(request.method, request.path, content=request.body)


class Chore(NamedTuple):
    #: Each item that this yields ends one step.
    steps: Callable[[Server, Random], Iterator[object]]
    #: The client rests this long after a step. Only a step with no rest counts towards the latency.
    rest_seconds: float = 0


def _over_http(server: Server, dice: Random) -> Iterator[object]:
    while True:
        number = dice.randrange(server.size)
        path = f"{_BASE}/geo/documents/{geo.network(number)}"
        yield server.call("GET", path)
        yield server.call("GET", f"{_BASE}/geo/lookup/{geo.address(number)}")
        yield server.call("PUT", path, json=geo.numbered_record(number) | {"radius": dice.random()})
        query = {"filter": {"customer": generated.order(number)["customer"]}, "limit": 10}
        yield server.call("POST", f"{_BASE}/orders/find", json=query)


def _in_sql(server: Server, dice: Random) -> Iterator[object]:
    while True:
        order = generated.order(dice.randrange(server.size))
        # The text differs each time, as it does from a client that uses no parameters.
        for query in (
            f"SELECT count(*), max(total) FROM orders WHERE customer = ? AND total > {dice.random()}",
            f"UPDATE orders SET total = {dice.random()} WHERE customer = ?",
        ):
            yield server.sql(query, order["customer"])


def _over_the_wire(server: Server, dice: Random) -> Iterator[object]:
    orders, events = server.driver.default.orders, server.driver.default.events
    while True:
        first, second = (generated.order(dice.randrange(server.size))["_id"] for _ in range(2))
        yield orders.find_one({"_id": first})
        yield events.insert_one({"at": datetime.now(UTC), "text": dice.randbytes(200).hex()})
        with orders.find(batch_size=20) as cursor:
            yield next(cursor)
        with server.driver.start_session() as session:
            yield session.with_transaction(
                lambda it, ids=(first, second): [  # type: ignore[misc]
                    orders.update_one({"_id": id}, {"$inc": {"total": 1}}, session=it) for id in ids
                ]
            )


def _reports(server: Server, _: Random) -> Iterator[object]:
    while True:
        yield server.sql("SELECT country_code, avg(radius) FROM geo GROUP BY 1")
        with server.driver.default.events.watch() as stream:
            yield stream.try_next()
        yield server.driver.default.command("find", "orders", batchSize=20)  # Nothing closes this.


def _imports(server: Server, dice: Random) -> Iterator[object]:
    for turn in count():
        lines = (
            orjson.dumps(generated.order(number) | {"total": dice.random()})
            for number in range(server.size // 4)
        )
        path = f"{_BASE}/imported/import?format=ndjson&mode={('replace', 'upsert')[turn % 2]}"
        yield server.call("POST", path, content=b"\n".join(lines))


def _index_builds(server: Server, _: Random) -> Iterator[object]:
    while True:
        yield server.call("POST", f"{_BASE}/orders/indexes", json={"keys": {"total": 1}})
        yield server.call("DELETE", f"{_BASE}/orders/indexes/total_1")


def _backups(server: Server, _: Random) -> Iterator[object]:
    while True:
        with server.http.stream("GET", "/v1/backup") as answer:
            size = sum(map(len, answer.raise_for_status().iter_raw()))
        yield size


CHORES = {
    "HTTP": Chore(_over_http),
    "SQL": Chore(_in_sql),
    "wire": Chore(_over_the_wire),
    "reports": Chore(_reports, 1),
    "imports": Chore(_imports, 15),
    "index builds": Chore(_index_builds, 10),
    "backups": Chore(_backups, 45),
}
