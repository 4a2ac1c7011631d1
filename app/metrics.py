"""Metrics, summed over the processes.

They live in memory that is shared before the children are forked. Each child adds only to its own
row, so counting takes no lock, and a replacement carries on from its predecessor's counts.
"""

import mmap
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import accumulate

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector

from schemas.errors import Code

_SECONDS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30)
_SIZES = (1, 2, 4, 8, 16, 32, 64, 128, 256, 1024, 4096)
_STATUSES = sorted({200, 201, 204, 304, 307, *(code.status for code in Code)})
_STATUS_CELLS = {status: cell for cell, status in enumerate(_STATUSES)}


class _Histogram:
    """Cells for each bucket, one above them, and the sum."""

    def __init__(self, start: int, bounds: Sequence[float]) -> None:
        self._start = start
        self._bounds = bounds
        self.end = start + len(bounds) + 2

    def observe(self, row: "memoryview[float]", value: float) -> None:
        row[self._start + bisect_left(self._bounds, value)] += 1.0
        row[self.end - 1] += value

    def report(
        self, family: HistogramMetricFamily, labels: Sequence[str], totals: list[float]
    ) -> None:
        *counts, total = totals[self._start : self.end]
        buckets = zip([*map(str, self._bounds), "+Inf"], accumulate(counts), strict=True)
        family.add_metric(labels, list(buckets), total)


class Metrics(Collector):
    def __init__(self, routes: Sequence[tuple[str, str]], processes: int) -> None:
        """`routes` are methods and path templates: what a client sent never becomes a label."""
        self._batches = _Histogram(1, _SIZES)  # Cell 0 is the depth of the queue.
        self._syncs = _Histogram(self._batches.end, _SECONDS)
        self._routes: dict[tuple[str, str], _Histogram] = {}
        self._width = self._syncs.end
        for route in routes:
            self._routes[route] = _Histogram(self._width, _SECONDS)
            self._width = self._routes[route].end + len(_STATUSES)
        self._cells = memoryview(mmap.mmap(-1, 8 * self._width * processes)).cast("d")
        self._gauges: dict[str, tuple[str, float]] = {}

    def claim(self, process: int) -> None:
        self._row = self._cells[process * self._width : (process + 1) * self._width]
        self.queued(0)

    def request(self, route: tuple[str, str], status: int, seconds: float) -> None:
        latency = self._routes[route]
        latency.observe(self._row, seconds)
        self._row[latency.end + _STATUS_CELLS[status]] += 1.0

    def commit(self, commands: int, seconds: float) -> None:
        self._batches.observe(self._row, commands)
        self._syncs.observe(self._row, seconds)

    def queued(self, writes: int) -> None:
        self._row[0] = writes

    def render(self, gauges: dict[str, tuple[str, float]]) -> bytes:
        """`gauges` are read by the caller: by name, a description and a value."""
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
            counts = {
                s: n for s, cell in _STATUS_CELLS.items() if (n := totals[histogram.end + cell])
            }
            for status, count in counts.items():
                requests.add_metric([*route, str(status)], count)
            if counts:
                histogram.report(latency, route, totals)
        yield from (requests, latency)
        for name, text, histogram in (
            ("batch_size", "Commands in each commit.", self._batches),
            ("fsync_seconds", "Time to write and sync each commit.", self._syncs),
        ):
            histogram.report(family := HistogramMetricFamily(f"lodestore_{name}", text), [], totals)
            yield family
        depth = {"write_queue_depth": ("Writes waiting for their answer.", totals[0])}
        for name, (text, value) in (depth | self._gauges).items():
            yield GaugeMetricFamily(f"lodestore_{name}", text, value)
