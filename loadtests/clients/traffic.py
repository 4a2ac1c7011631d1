"""This module builds the HTTP requests that workloads send.

The values in a query change from one request to the next, so that a server cannot reuse an answer.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import count, islice
from random import Random
from typing import Any, TypeVar

import orjson

from loadtests.clients.wrk import Request
from loadtests.data import generated, geo

Query = dict[str, Any]
Made = TypeVar("Made")

URI_BATCH = 1_000
LARGE_PRIME = 2**31 - 1


@dataclass
class Draw:
    """A draw supplies the record numbers and random values for all requests to one collection."""

    collection: str
    size: int
    """The size is the number of records that were loaded before the first request."""
    random: Random = field(default_factory=lambda: Random(0))
    unused: Iterator[int] = field(default_factory=count)
    """This iterator yields numbers that no request has used yet."""
    added: int = 0
    """This counts the new records that `new` has numbered."""
    acknowledged: int = 0
    """This counts the new records known to be stored, which a read may therefore ask for."""

    def stored(self) -> int:
        return self.random.randrange(self.size)

    def new(self) -> int:
        """Return the number of a new record, beyond those that were loaded."""
        self.added += 1
        return self.size + next(self.unused)

    def acknowledge(self) -> None:
        """Mark the new records as stored. Call this only once every request so far is answered."""
        self.acknowledged = self.added

    def request(self, method: str, route: str, body: object = None) -> Request:
        content = b"" if body is None else orjson.dumps(body)
        return Request(method, f"/v1/collections/{self.collection}/{route}", content)

    def stream(self, make: Callable[["Draw"], Made]) -> Iterator[Made]:
        while True:
            yield make(self)

    def sample(self, make: Callable[["Draw"], Made], length: int) -> list[Made]:
        return list(islice(self.stream(make), length))


Maker = Callable[[Draw], Request]


def geo_get(draw: Draw) -> Request:
    return draw.request("GET", f"documents/{geo.network(draw.stored())}")


def geo_lookup(draw: Draw) -> Request:
    return draw.request("GET", f"lookup/{geo.address(draw.stored())}")


def geo_read(draw: Draw) -> Request:
    return draw.random.choice((geo_get, geo_lookup))(draw)


def geo_post(draw: Draw) -> Request:
    return draw.request("POST", "documents", geo.record(geo.spare_network(next(draw.unused))))


def geo_count(draw: Draw) -> Request:
    return _count(draw, geo_filter(draw))


def geo_filter(draw: Draw) -> Query:
    radius = geo.MAX_RADIUS * draw.random.uniform(0.4, 0.6)
    timestamp = geo.FIRST_TIMESTAMP + round(geo.TIMESTAMP_SPAN * draw.random.uniform(0.4, 0.6))
    return {"radius": {"$gt": radius}, "timestamp": {"$lt": timestamp}}


def geo_group(draw: Draw) -> Request:
    average = f"radius{draw.stored()}"
    group = {"_id": "$country_code", average: {"$avg": "$radius"}}
    return draw.request(
        "POST", "aggregate", {"pipeline": [{"$group": group}, {"$sort": {"_id": 1}}]}
    )


def orders_of_customer(draw: Draw) -> Request:
    return _count(draw, customer_filter(draw))


def customer_filter(draw: Draw) -> Query:
    return {"customer": generated.order(draw.stored())["customer"]}


def orders_in_range(draw: Draw) -> Request:
    low = generated.MAX_TOTAL * draw.random.uniform(0, 0.75)
    return _count(draw, {"total": {"$gte": low, "$lt": low + generated.MAX_TOTAL / 4}})


def text_search(draw: Draw) -> Request:
    return _text_search(draw, {})


def text_scores(draw: Draw) -> Request:
    """Leave out all but the scores, since articles that tie may rightly come in any order."""
    return _text_search(draw, {"_id": 0, "none": 1})


def _text_search(draw: Draw, projection: dict[str, Any]) -> Request:
    words, score = generated.search_words(draw.random), {"score": {"$meta": "textScore"}}
    query = {"filter": {"$text": {"$search": words}}, "sort": score, "limit": 10}
    return draw.request("POST", "find", query | {"projection": projection | score})


def wide_load(draw: Draw) -> Request:
    return draw.request("POST", "documents", generated.wide(draw.new()))


def wide_save(draw: Draw) -> Request:
    document = wide_replacement(draw)
    return draw.request("PUT", f"documents/{document['_id']}", document)


def wide_inc(draw: Draw) -> Request:
    return _patch_wide(draw, wide_increment(draw))


def wide_set(draw: Draw) -> Request:
    return _patch_wide(draw, wide_assignment(draw))


def wide_delete(draw: Draw) -> Request:
    return draw.request("DELETE", f"documents/{wide_undeleted_id(draw)}")


def wide_audit(draw: Draw) -> Request:
    filter_ = {"_id": {"$in": wide_audited_ids(draw)}}
    return draw.request("POST", "find", {"filter": filter_, "sort": {"_id": 1}})


def wide_replacement(draw: Draw) -> generated.Record:
    return generated.wide(draw.new()) | {"_id": generated.wide_id(draw.stored())}


def wide_increment(draw: Draw) -> Query:
    return {"$inc": {draw.random.choice(generated.NUMBER_FIELDS): 1}}


def wide_assignment(draw: Draw) -> Query:
    text = draw.random.randbytes(3).hex()
    return {"$set": {draw.random.choice(generated.TEXT_FIELDS): text}}


def wide_undeleted_id(draw: Draw) -> str:
    # A prime stride visits every loaded document once before it repeats.
    return generated.wide_id(next(draw.unused) * LARGE_PRIME % draw.size)


def wide_audited_ids(draw: Draw) -> list[str]:
    """Return ten random ids, whose documents may have been loaded, deleted or added since."""
    return [generated.wide_id(draw.random.randrange(2 * draw.size)) for _ in range(10)]


def files_latest(draw: Draw) -> Request:
    filter_ = {"user_id": generated.file_owner(draw.stored())}
    return draw.request(
        "POST", "find", {"filter": filter_, "sort": {"last_updated": -1}, "limit": 10}
    )


def files_deleted(draw: Draw) -> Request:
    return _count(draw, {"server_id": draw.random.randrange(generated.SERVERS), "deleted": 1})


def file_post(draw: Draw) -> Request:
    return draw.request("POST", "documents", generated.file(draw.new()))


def uri_batch(draw: Draw) -> Request:
    return draw.request("POST", "documents", [generated.uri(draw.new()) for _ in range(URI_BATCH)])


def uri_range(draw: Draw) -> Request:
    filter_ = {"uri": {"$gte": generated.uri(draw.stored())["uri"]}}
    return draw.request("POST", "find", {"filter": filter_, "sort": {"uri": 1}, "limit": 1_000})


def uri_exact(draw: Draw) -> Request:
    return draw.request("POST", "find", {"filter": {"uri": generated.uri(draw.stored())["uri"]}})


def rare_a(draw: Draw) -> Query:
    return {"filter": {"a": generated.rare(draw.stored()), "b": "Y"}}


def rare_b(draw: Draw) -> Query:
    return {"filter": {"a": "X", "b": generated.rare(draw.stored())}}


def scores_from(draw: Draw) -> Query:
    # The upper half of the scores is left for later pages.
    filter_ = {"score": {"$gte": draw.random.randrange(generated.SCORES // 2)}}
    return {"filter": filter_, "sort": {"score": 1}, "limit": 10}


def _count(draw: Draw, filter_: Query) -> Request:
    return draw.request("POST", "count", {"filter": filter_})


def _patch_wide(draw: Draw, update: Query) -> Request:
    return draw.request("PATCH", f"documents/{generated.wide_id(draw.stored())}", update)
