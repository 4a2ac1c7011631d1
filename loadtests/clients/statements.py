"""This module builds requests in SQL, each with the request that asks the same in MongoDB's language."""

from collections.abc import Callable
from typing import Any, NamedTuple

import orjson

from loadtests.clients import traffic
from loadtests.clients.traffic import Draw
from loadtests.clients.wrk import Request
from loadtests.data import generated, geo


class Pair(NamedTuple):
    sql: Request
    query: Request


PairMaker = Callable[[Draw], Pair]


def sql(query: str, *parameters: Any) -> Request:
    return Request("POST", "/v1/sql", orjson.dumps({"query": query, "parameters": parameters}))


def geo_point(draw: Draw) -> Pair:
    network, fields = geo.network(draw.stored()), ("country_code", "nearest_city", "radius")
    find = {"filter": {"_id": network}, "projection": dict.fromkeys(fields, 1)}
    statement = f"SELECT _id, {', '.join(fields)} FROM geo WHERE _id = ?"
    return Pair(sql(statement, network), draw.request("POST", "find", find))


def geo_count(draw: Draw) -> Pair:
    filter_ = traffic.geo_filter(draw)
    statement = "SELECT count(*) AS count FROM geo WHERE radius > ? AND timestamp < ?"
    limits = filter_["radius"]["$gt"], filter_["timestamp"]["$lt"]
    return Pair(sql(statement, *limits), draw.request("POST", "count", {"filter": filter_}))


def file_point(draw: Draw) -> Pair:
    file = generated.file(draw.stored())
    filter_ = {"user_id": file["user_id"], "path": file["path"]}
    statement = "SELECT * FROM files WHERE user_id = ? AND path = ?"
    return Pair(
        sql(statement, *filter_.values()), draw.request("POST", "find", {"filter": filter_})
    )


def file_count(draw: Draw) -> Pair:
    filter_ = {"server_id": draw.random.randrange(generated.SERVERS), "deleted": 1}
    statement = "SELECT count(*) AS count FROM files WHERE server_id = ? AND deleted = ?"
    return Pair(
        sql(statement, *filter_.values()), draw.request("POST", "count", {"filter": filter_})
    )
