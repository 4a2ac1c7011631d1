"""Every benchmark: what it sends, over how many connections, and the ratio it should reach."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count
from random import Random

import orjson

from loadtests import geo
from loadtests.datasets import GEO, Dataset
from loadtests.wrk import Request


@dataclass(frozen=True)
class Draw:
    """What a request is made from. One is shared by a whole run."""

    size: int
    """How many records were loaded."""
    random: Random
    unused: Iterator[int]
    """Numbers that no request has had yet."""

    @classmethod
    def seeded(cls, size: int) -> "Draw":
        return cls(size, Random(0), count())

    def stored(self) -> int:
        return self.random.randrange(self.size)


@dataclass(frozen=True)
class Workload:
    name: str
    case: str
    dataset: Dataset
    request: Callable[[Draw], Request]
    connections: int
    now: float
    """The ratio to MongoDB's throughput that Lodestore must reach."""
    goal: float
    """The ratio that it is heading for."""
    writes: bool = False
    ceiling: int = 40_000
    """Requests to prepare for each second. A side that is faster still ends its round early."""
    samples: int = 100
    """Requests whose answers are compared between the sides."""


def geo_get(draw: Draw) -> Request:
    return Request("GET", f"/v1/collections/geo/documents/{geo.network(draw.stored())}")


def geo_lookup(draw: Draw) -> Request:
    return Request("GET", f"/v1/collections/geo/lookup/{geo.address(draw.stored())}")


def geo_read(draw: Draw) -> Request:
    return draw.random.choice((geo_get, geo_lookup))(draw)


def geo_post(draw: Draw) -> Request:
    record = geo.record(geo.spare_network(next(draw.unused)))
    return Request("POST", "/v1/collections/geo/documents", orjson.dumps(record))


def geo_count(draw: Draw) -> Request:
    # The bounds change with every request, so no answer can be reused.
    radius = geo.MAX_RADIUS * draw.random.uniform(0.4, 0.6)
    timestamp = geo.FIRST_TIMESTAMP + round(geo.TIMESTAMP_SPAN * draw.random.uniform(0.4, 0.6))
    filter_ = {"radius": {"$gt": radius}, "timestamp": {"$lt": timestamp}}
    return Request("POST", "/v1/collections/geo/count", orjson.dumps({"filter": filter_}))


WORKLOADS = (
    Workload("geo-read", "get", GEO, geo_get, connections=64, now=8, goal=15),
    Workload("geo-read", "lookup", GEO, geo_lookup, connections=64, now=8, goal=15),
    Workload("geo-write", "post", GEO, geo_post, connections=64, now=6, goal=15, writes=True),
    Workload("geo-crowd", "read", GEO, geo_read, connections=4000, now=5, goal=15),
    Workload("geo-crowd", "post", GEO, geo_post, connections=4000, now=5, goal=15, writes=True),
    Workload("geo-single", "read", GEO, geo_read, connections=1, now=1.5, goal=5),
    Workload("geo-single", "post", GEO, geo_post, connections=1, now=1.5, goal=5, writes=True),
    Workload(
        "geo-scan", "count", GEO, geo_count, connections=1, now=10, goal=30, ceiling=1000, samples=3
    ),
)
