"""This module lists every benchmark, with its data set and the trial that measures it."""

from dataclasses import dataclass, replace
from functools import partial

from loadtests.clients import calls, statements, traffic, ycsb
from loadtests.data.datasets import (
    ACCOUNTS,
    ARTICLES,
    FEW_URIS,
    FILES,
    GEO,
    MANY_SCORES,
    ORDERS,
    SCORES,
    SKEW_A,
    SKEW_B,
    URIS,
    WIDE,
    WIRE_WIDE,
    YCSB,
)
from loadtests.harness.rivals import Constant, Maxminddb
from loadtests.workloads.trials import Trial
from loadtests.workloads.trials.capped import Capped
from loadtests.workloads.trials.ceilings import Against, AgainstNumpy, SecondWorker
from loadtests.workloads.trials.filling import Filling
from loadtests.workloads.trials.growth import Growth
from loadtests.workloads.trials.importing import Import
from loadtests.workloads.trials.indexing import IndexBuild
from loadtests.workloads.trials.layers import Enrich, MergedLookup
from loadtests.workloads.trials.plans import Plans
from loadtests.workloads.trials.replay import Replay
from loadtests.workloads.trials.sql import AgainstQuery, JoinByCountry
from loadtests.workloads.trials.wire import Wire


@dataclass(frozen=True)
class Workload:
    name: str
    case: str
    trial: Trial


_scan = partial(Replay, samples=2)
_wide = partial(Replay, WIDE, quota=3_000, minimal=True, audit=traffic.wide_audit, samples=10)
_wire_wide = partial(Wire, WIRE_WIDE, quota=3_000, audit=calls.wide_audit, samples=10)
_uris = partial(Replay, URIS, samples=2)
_files = partial(Replay, FILES, connections=64)
_uri_range = _uris(traffic.uri_range, writer=traffic.uri_batch)
_geo_read_writing = Replay(GEO, traffic.geo_read, 64, writer=traffic.geo_post, writers=8)
_accounts = partial(Wire, ACCOUNTS, audit=calls.accounts_audit, samples=2)
_ycsb_http = partial(Replay, YCSB, connections=ycsb.CLIENTS, minimal=True, meter=True)
_ycsb_wire = partial(Wire, YCSB, quota=60_000, clients=ycsb.CLIENTS, meter=True, replayed=True)


def _ycsb(
    case: str, mix: ycsb.Mix, quota: int | None = None, racing: bool = False
) -> list[Workload]:
    probe = ycsb.PROBE if racing else mix
    audit = ycsb.PROBE if racing else ycsb.D
    http = _ycsb_http(mix.request, quota=quota, probe=probe.request, audit=audit.request)
    wire = _ycsb_wire(mix.call, probe=probe.call, audit=audit.call)
    return [
        Workload("ycsb", case, http),
        Workload("ycsb", f"wire-{case}", wire),
    ]


# The workloads run in this order. Those of one data set are adjacent, so that it is loaded once.
# The faster side stores more in a timed round, so on each data set the reads come first, while both
# sides hold the same records.
WORKLOADS = (
    Workload("geo-read", "get", Replay(GEO, traffic.geo_get, connections=64)),
    Workload("geo-read", "lookup", Replay(GEO, traffic.geo_lookup, connections=64)),
    Workload("geo-read", "scoped", Replay(GEO, traffic.geo_get, connections=64, scoped=True)),
    Workload("geo-read", "maxminddb", Against(Maxminddb, GEO, traffic.geo_lookup)),
    Workload("geo-crowd", "read", Replay(GEO, traffic.geo_read, connections=4000)),
    Workload("geo-single", "read", Replay(GEO, traffic.geo_read)),
    Workload("geo-scan", "count", _scan(GEO, traffic.geo_count)),
    Workload("geo-scan", "group", _scan(GEO, traffic.geo_group, tolerance=1e-9)),
    Workload("sql", "point", AgainstQuery(GEO, statements.geo_point, connections=64)),
    Workload("sql", "count", AgainstQuery(GEO, statements.geo_count)),
    Workload("ceiling", "get", Against(Constant, GEO, traffic.geo_get)),
    Workload("ceiling", "scan", AgainstNumpy(GEO, traffic.geo_filter)),
    Workload("layers", "merged", MergedLookup()),
    Workload("layers", "enrich", Enrich()),
    Workload("geo-read", "workers", SecondWorker(GEO, traffic.geo_read)),
    Workload("geo-read", "writing", _geo_read_writing),
    Workload("geo-write", "post", Replay(GEO, traffic.geo_post, connections=64)),
    Workload("geo-crowd", "post", Replay(GEO, traffic.geo_post, connections=4000)),
    Workload("geo-single", "post", Replay(GEO, traffic.geo_post)),
    Workload("geo-import", "ndjson", Import(GEO)),
    Workload("docs-scan", "equality", _scan(ORDERS, traffic.orders_of_customer)),
    Workload("docs-scan", "range", _scan(ORDERS, traffic.orders_in_range)),
    Workload("sql", "join", JoinByCountry()),
    Workload(
        "index-build", "customer", IndexBuild(ORDERS, {"customer": 1}, traffic.customer_filter)
    ),
    Workload(
        "text-search",
        "find",
        Replay(ARTICLES, traffic.text_search, 8, probe=traffic.text_scores, tolerance=1e-9),
    ),
    Workload("wide-docs", "load", _wide(traffic.wide_load)),
    Workload("wide-docs", "save", _wide(traffic.wide_save)),
    Workload("wide-docs", "inc", _wide(traffic.wide_inc)),
    Workload("wide-docs", "set", _wide(traffic.wide_set)),
    Workload("wide-docs", "delete", _wide(traffic.wide_delete)),
    Workload("wide-docs", "wire-load", _wire_wide(calls.wide_load)),
    Workload("wide-docs", "wire-save", _wire_wide(calls.wide_save)),
    Workload("wide-docs", "wire-inc", _wire_wide(calls.wide_inc)),
    Workload("wide-docs", "wire-set", _wire_wide(calls.wide_set)),
    Workload("wide-docs", "wire-delete", _wire_wide(calls.wide_delete)),
    Workload("files-latest", "find", _files(traffic.files_latest)),
    Workload("files-count", "count", _files(traffic.files_deleted)),
    Workload("sql", "indexed-point", AgainstQuery(FILES, statements.file_point, connections=64)),
    Workload("sql", "indexed-count", AgainstQuery(FILES, statements.file_count, connections=64)),
    Workload("files-mixed", "find", _files(traffic.files_latest, writer=traffic.file_post)),
    Workload("uri-insert", "batch", _uris(traffic.uri_batch, quota=200, audit=traffic.uri_range)),
    Workload("uri-range", "find", _uri_range),
    # By now the faster side has stored more, so an exact read is compared instead of the range.
    Workload(
        "uri-range", "capped", Capped(replace(_uri_range, probe=traffic.uri_exact, warm_up=1.5))
    ),
    Workload("uri-insert", "capped", Capped(Filling(FEW_URIS, traffic.uri_batch, 200, 6))),
    # Inserts have a quota, so that the sides hold the same records for the cases that follow.
    *_ycsb("c", ycsb.C),
    *_ycsb("load", ycsb.LOAD, quota=12_000),
    *_ycsb("d", ycsb.D, quota=18_000),
    *_ycsb("b", ycsb.B, racing=True),
    *_ycsb("a", ycsb.A, racing=True),
    Workload(
        "ycsb", "c-capped", Capped(_ycsb_http(ycsb.C.request, probe=ycsb.PROBE.request, warm_up=3))
    ),
    Workload("transaction", "long", _accounts(calls.transfers(1_000), quota=12)),
    Workload("transaction", "short", _accounts(calls.transfers(2), quota=3_000, clients=8)),
    Workload("skew", "a-first", Plans(SKEW_A, {"a_1": traffic.rare_a, "b_1": traffic.rare_b})),
    Workload("skew", "b-first", Plans(SKEW_B, {"b_1": traffic.rare_b, "a_1": traffic.rare_a})),
    Workload("growth", "query", Growth(SCORES, MANY_SCORES, traffic.scores_from, page=1)),
    Workload("growth", "page", Growth(SCORES, MANY_SCORES, traffic.scores_from, page=1_000)),
)

CLUSTER_WORKLOADS = tuple(each for each in WORKLOADS if each.name in ("geo-write", "wide-docs"))
