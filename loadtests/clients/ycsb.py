"""This module builds the core mixes of the Yahoo! Cloud Serving Benchmark (YCSB).

Each mix can be sent as HTTP requests or as pymongo calls. As in YCSB, keys are hashed, so inserts
are scattered; a read takes all ten fields; an update sets one; and popularity is Zipfian with the
constant 0.99.
"""

from base64 import b64encode
from bisect import bisect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import accumulate

from loadtests.clients import calls
from loadtests.clients.calls import Call
from loadtests.clients.traffic import LARGE_PRIME, Draw, Query
from loadtests.clients.wrk import Request
from loadtests.data.generated import Record
from loadtests.data.usertable import FIELDS, RANDOM_BYTES, key, ycsb_record

ZIPFIAN_CONSTANT = 0.99
CLIENTS = 96


@dataclass(frozen=True)
class Read:
    key: str


@dataclass(frozen=True)
class Update:
    key: str
    operators: Query


@dataclass(frozen=True)
class Insert:
    document: Record


Operation = Read | Update | Insert


@dataclass(frozen=True)
class Mix:
    choose: Callable[[Draw], Operation]

    def request(self, draw: Draw) -> Request:
        match self.choose(draw):
            case Read(id_):
                return draw.request("GET", f"documents/{id_}")
            case Update(id_, operators):
                return draw.request("PATCH", f"documents/{id_}", operators)
            case Insert(document):
                return draw.request("POST", "documents", document)

    def call(self, draw: Draw) -> Call:
        match self.choose(draw):
            case Read(id_):
                return Call(calls.get, (id_,))
            case Update(id_, operators):
                return Call(calls.update, (id_, operators))
            case Insert(document):
                return Call(calls.insert, (document,))


def rank(draw: Draw) -> int:
    """Draw a record's rank in popularity, where 0 is the most popular."""
    weights = _cumulative_weights(draw.size)
    return bisect(weights, draw.random.random() * weights[-1], hi=draw.size - 1)


@cache
def _cumulative_weights(size: int) -> list[float]:
    return list(accumulate(place**-ZIPFIAN_CONSTANT for place in range(1, size + 1)))


def _insert(draw: Draw) -> Operation:
    return Insert(ycsb_record(draw.new()))


def _update(draw: Draw, number: int) -> Operation:
    value = b64encode(draw.random.randbytes(RANDOM_BYTES)).decode()
    return Update(key(number), {"$set": {draw.random.choice(FIELDS): value}})


def _updating(share: float) -> Mix:
    def choose(draw: Draw) -> Operation:
        # The stride keeps popular records from lying together in the order of loading.
        number = rank(draw) * LARGE_PRIME % draw.size
        return _update(draw, number) if draw.random.random() < share else Read(key(number))

    return Mix(choose)


def _insert_or_read_latest(draw: Draw) -> Operation:
    if draw.random.random() < 0.05:
        return _insert(draw)
    return Read(key(draw.size + draw.acknowledged - 1 - rank(draw)))


def _probe(draw: Draw) -> Operation:
    chance = draw.random.random()
    if chance < 0.2 or not draw.added:
        return _insert(draw)
    newest = draw.size + draw.added - 1
    return _update(draw, newest) if chance < 0.6 else Read(key(newest))


LOAD = Mix(_insert)
A, B, C = _updating(0.5), _updating(0.05), _updating(0)
D = Mix(_insert_or_read_latest)
PROBE = Mix(_probe)
"""This mix touches only new records, so its answers can be compared between the sides.

The loaded records cannot be compared once concurrent updates have reached them in different orders.
"""
