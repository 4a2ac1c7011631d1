"""This module keeps the server's metrics, and sums them over its processes.

The counters live in shared memory that is mapped before the child processes are forked. Each child
adds only to its own row of counters, so counting needs no lock, and a child that replaces a dead
one carries on from its counts.
"""

import mmap
from collections.abc import Iterator, Sequence
from enum import Enum
from itertools import accumulate

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector

from native.kernels import Histogram
from schemas.errors import Code

_SECONDS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30)
_SIZES = (1, 2, 4, 8, 16, 32, 64, 128, 256, 1024, 4096)
_STATUSES = sorted({200, 201, 204, 304, 307, *(code.status for code in Code)})
#: Each metric's name has a description, and a value or else one for each group.
Readings = dict[str, tuple[str, float | dict[str, float]]]


class Gauge(Enum):
    """A value that each process sets for itself, with how those are combined, and a description."""

    WRITE_QUEUE_DEPTH = sum, "Writes waiting for their answer."
    UNSENT_BYTES = sum, "Bytes of answers waiting for slow clients."
    LONG_QUERIES = sum, "Queries that have run for more than a time slice."
    QUERY_BYTES = sum, "The memory that those queries have taken."
    SNAPSHOT_AGE_SECONDS = max, "The age of the oldest snapshot of a query or a transaction."
    PINNED_BYTES = max, "About how much room that snapshot keeps from being reused."

    __hash__ = object.__hash__  # Enum's own is written in Python, and each write sets a gauge.


_CELLS = {gauge: cell for cell, gauge in enumerate(Gauge)}
_WRITTEN, _QUESTIONS = len(Gauge), len(Gauge) + 1


class _Place:
    """Locates one histogram's cells in a row. `native.kernels.Histogram` defines their order."""

    def __init__(self, start: int, bounds: Sequence[float], tags: Sequence[int] = ()) -> None:
        self._start = start
        self._bounds = bounds
        self._tags = tags
        self._tags_start = start + len(bounds) + 2
        self.end = self._tags_start + len(tags)

    def within(self, row: "memoryview[float]") -> Histogram:
        return Histogram(row[self._start : self.end], self._bounds, self._tags)

    def by_tag(self, totals: list[float]) -> dict[int, float]:
        counts = zip(self._tags, totals[self._tags_start : self.end], strict=True)
        return {tag: count for tag, count in counts if count}

    def report(
        self, family: HistogramMetricFamily, labels: Sequence[str], totals: list[float]
    ) -> None:
        *counts, total = totals[self._start : self._tags_start]
        buckets = zip([*map(str, self._bounds), "+Inf"], accumulate(counts), strict=True)
        family.add_metric(labels, list(buckets), total)


class Metrics(Collector):
    """Counts one process's requests and commits, and reports the totals of all the processes."""

    def __init__(self, routes: Sequence[tuple[str, str]], processes: int) -> None:
        """`routes` holds methods and path templates, so no client's text ever becomes a label."""
        self._batches = _Place(_QUESTIONS + 1, _SIZES)
        self._syncs = _Place(self._batches.end, _SECONDS)
        self._routes: dict[tuple[str, str], _Place] = {}
        self._width = self._syncs.end
        for route in routes:
            self._routes[route] = _Place(self._width, _SECONDS, _STATUSES)
            self._width = self._routes[route].end
        self._cells = memoryview(mmap.mmap(-1, 8 * self._width * processes)).cast("d")
        self._gauges: Readings = {}

    def claim(self, process: int) -> None:
        self._row = row = self._cells[process * self._width : (process + 1) * self._width]
        self._commits = self._batches.within(row), self._syncs.within(row)
        #: Each route has a histogram, which records the duration and the status of its answers.
        self.answers = {route: place.within(row) for route, place in self._routes.items()}
        for gauge in Gauge:
            self.set(gauge, 0)

    def commit(self, commands: int, seconds: float) -> None:
        batches, syncs = self._commits
        batches.observe(commands)
        syncs.observe(seconds)

    def set(self, gauge: Gauge, value: float) -> None:
        self._row[_CELLS[gauge]] = value

    def total(self, gauge: Gauge) -> float:
        return float(gauge.value[0](self._cells[_CELLS[gauge] :: self._width]))

    def count_question(self) -> None:
        self._row[_QUESTIONS] += 1

    def wrote(self, size: int) -> None:
        self._cells[_WRITTEN] += size

    @property
    def written_bytes(self) -> float:
        """About how many bytes of pages the writer has written."""
        return self._cells[_WRITTEN]

    def render(self, gauges: Readings) -> bytes:
        """Return all the metrics as text.

        `gauges` holds further metrics that the caller has read.
        """
        self._gauges = gauges
        registry = CollectorRegistry()
        registry.register(self)
        return generate_latest(registry)

    def collect(self) -> Iterator[Metric]:
        totals = [sum(self._cells[cell :: self._width]) for cell in range(self._width)]
        labels = ["method", "route"]
        requests = CounterMetricFamily("lodestore_requests", "Answers.", labels=[*labels, "status"])
        latency = HistogramMetricFamily(
            "lodestore_request_seconds", "Time to answer.", labels=labels
        )
        for route, histogram in self._routes.items():
            counts = histogram.by_tag(totals)
            for status, count in counts.items():
                requests.add_metric([*route, str(status)], count)
            if counts:
                histogram.report(latency, route, totals)
        yield from (requests, latency)
        if totals[_QUESTIONS]:
            text = "Questions that this node has sent to other groups."
            yield CounterMetricFamily("lodestore_group_questions", text, totals[_QUESTIONS])
        for name, text, histogram in (
            ("batch_size", "Commands in each commit.", self._batches),
            ("fsync_seconds", "Time to write and sync each commit.", self._syncs),
        ):
            histogram.report(family := HistogramMetricFamily(f"lodestore_{name}", text), [], totals)
            yield family
        own: Readings = {gauge.name.lower(): (gauge.value[1], self.total(gauge)) for gauge in Gauge}
        for name, (text, value) in (own | self._gauges).items():
            if isinstance(value, dict):
                by_group = GaugeMetricFamily(f"lodestore_{name}", text, labels=["group"])
                for group, each in value.items():
                    by_group.add_metric([group], each)
                yield by_group
            else:
                yield GaugeMetricFamily(f"lodestore_{name}", text, value)
