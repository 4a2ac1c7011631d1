"""Start a server, load it with many Locust users, and report failures, latency and memory.

With --sweep, do so for Lodestore and for MongoDB with several numbers of users, and save the
results and a chart.
"""

import argparse
import csv
import math
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from itertools import product
from pathlib import Path

import psutil

from loadtests import HarnessError, tools
from loadtests.command import finish, parser_for, scratch
from loadtests.data.datasets import GEO
from loadtests.harness.processes import Program, prepare_to_supervise, running
from loadtests.harness.sides import SIDES, Lodestore, Side
from loadtests.reporting import charts, report

CROWDS = {"Writer": 4_000, "Reader": 10_000}
SWEEP = (1_000, 4_000, 7_000, 10_000)
SWEEP_POINTS = len(SIDES) * len(CROWDS) * len(SWEEP)
HOLD_SECONDS, SWEEP_HOLD_SECONDS = 20, 8
RECORDS = 100_000
USERS_A_SECOND = 1_000
SAMPLE_SECONDS = 0.5


@dataclass
class Peak:
    """A peak records the most memory and open files that one server process was seen to use."""

    command: str
    #: The history holds the process's private memory at each sample, in bytes.
    history: list[int] = field(default_factory=list)
    open_files: int = 0

    @property
    def private_bytes(self) -> int:
        return max(self.history, default=0)

    @property
    def late_growth(self) -> int:
        """Return how much the peak of private memory grew in the second half of the samples."""
        return self.private_bytes - max(self.history[: len(self.history) // 2], default=0)

    def sample(self, process: psutil.Process) -> None:
        # Private memory is Linux's RssAnon. It leaves out the mapped database, which is in the
        # kernel's page cache.
        memory = process.memory_info()
        self.history.append(memory.rss - memory.shared)
        self.open_files = max(self.open_files, process.num_fds())


@dataclass(frozen=True)
class Point:
    """A point records how one side served one crowd of users."""

    side: str
    user: str
    users: int
    arrived: int
    requests: int
    failures: int
    median_ms: int
    p99_ms: int
    anonymous_bytes: int
    """This is the peak private memory of the side's largest process."""
    saturated: bool
    """This is true if Locust warned that its own core was fully busy, which adds to the latency."""

    @property
    def passed(self) -> bool:
        return self.arrived == self.users and not self.failures


def hold(
    side: Side, user: str, users: int, seconds: int, data: list[str], core: int | None = None
) -> Point:
    """Run a crowd of users against a side for `seconds`, and print a report.

    Locust runs on `core`, if given. `data` holds the Locust options that tell the users which
    records the server has.
    """
    print(f"\n{users:,} {user} users on {side.name}, held for {seconds} s", flush=True)
    prefix = side.folder / f"{user}-{users}"
    command = [sys.executable, "-m", "locust", "-f", "loadtests/locustfile.py", user, "--headless"]
    command += [f"--host={side.url}", *data, f"--csv={prefix}", "--only-summary"]
    command += [f"--users={users}", f"--spawn-rate={USERS_A_SECOND}"]
    command += [f"--run-time={math.ceil(users / USERS_A_SECOND) + seconds}"]
    # The stop timeout is long enough for a hung request to time out, and so count as a failure.
    command += ["--stop-timeout=90"]
    with running(
        command,
        prefix.with_suffix(".log"),
        core=core,
        environment={**os.environ, "LODESTORE_KEY": side.key},
        folder=tools.CHECKOUT,
    ) as locust:
        peaks = watch(side, until=locust)

    history = read_table(prefix, "stats_history")
    if not history:
        raise HarnessError(f"Locust recorded nothing:\n{locust.last_output()}")
    held = max(int(moment["User Count"]) for moment in history)
    total = read_table(prefix, "stats")[-1]
    if total["Request Count"] == "0":
        raise HarnessError(f"Locust finished no request:\n{locust.last_output()}")
    print(f"  {held:,} users, {total['Request Count']} requests, {total['Failure Count']} failures")
    print(f"  median {total['50%']} ms, p99 {total['99%']} ms, slowest {total['100%']} ms")
    for pid, peak in peaks.items():
        usage = f"{peak.private_bytes / 1e6:.0f} MB private, {peak.open_files:,} open files"
        growth = f"{peak.late_growth / 1e6:.0f} MB of it in the second half"
        print(f"  process {pid} ({peak.command}): at most {usage}; {growth}")
    # Locust writes its tables once a second, so only its exit status covers the last requests.
    if locust.process.returncode != 0:
        print(locust.last_output())
    return Point(
        side.name,
        user,
        users,
        arrived=held,
        requests=int(total["Request Count"]),
        failures=max(int(total["Failure Count"]), int(locust.process.returncode != 0)),
        median_ms=int(total["50%"]),
        p99_ms=int(total["99%"]),
        anonymous_bytes=max(peak.private_bytes for peak in peaks.values()),
        saturated="CPU usage" in locust.log.read_text(errors="replace"),
    )


def watch(side: Side, until: Program) -> dict[int, Peak]:
    peaks: dict[int, Peak] = {}
    while until.process.poll() is None:
        for program in side.programs:
            program.check_alive()
            for process in program.family():
                with suppress(psutil.NoSuchProcess):
                    peaks.setdefault(process.pid, Peak(process.name())).sample(process)
        time.sleep(SAMPLE_SECONDS)
    return peaks


def read_table(prefix: Path, name: str) -> list[dict[str, str]]:
    with suppress(FileNotFoundError), Path(f"{prefix}_{name}.csv").open(newline="") as file:
        return list(csv.DictReader(file))
    return []


def parse_options() -> argparse.Namespace:
    parser = parser_for("crowd", __doc__)
    add = parser.add_argument
    add("--scale", type=float, default=1, help="share of the full data and crowds (default: 1)")
    add("--seconds", type=int, help="how long to hold each crowd (default: 20; 8 in a sweep)")
    add("--sweep", action="store_true", help="chart latency against users, for both sides")
    add("--side", choices=SIDES, help="default: lodestore; both in a sweep")
    options = parser.parse_args()
    if options.seconds is None:
        options.seconds = SWEEP_HOLD_SECONDS if options.sweep else HOLD_SECONDS
    if min(options.scale, options.seconds) <= 0:
        parser.error("--scale and --seconds must be positive")
    return options


def run(options: argparse.Namespace) -> bool:
    prepare_to_supervise()
    work: Path = options.work
    records = math.ceil(RECORDS * options.scale)
    if options.sweep:
        return sweep(options, work, records)
    data = [f"--records={records}"]
    with _loaded(options.side or Lodestore.name, work, records) as side:
        points = [
            hold(side, user, math.ceil(users * options.scale), options.seconds, data)
            for user, users in CROWDS.items()
        ]
    return all(point.passed for point in points)


def sweep(options: argparse.Namespace, work: Path, records: int) -> bool:
    """Run every crowd on each side in turn. The side has the last core, and Locust the first."""
    cores = sorted(os.sched_getaffinity(0))
    method = {"scale": options.scale, "seconds": options.seconds}
    record = report.Record(work / "crowd-results", method)
    crowds = dict.fromkeys(math.ceil(users * options.scale) for users in SWEEP)
    passed = True
    for name in [options.side] if options.side else SIDES:
        with _loaded(name, work, records, cores[-1]) as side:
            # Readers come first, while both sides hold the same records.
            for user, users in product(("Reader", "Writer"), crowds):
                point = hold(side, user, users, options.seconds, [f"--records={records}"], cores[0])
                record.add(asdict(point), [side])
                passed &= point.passed
    chart = work / "charts" / f"{record.path.stem}-latency.svg"
    charts.latencies(record.results, chart)
    print(f"\nSaved {record.path} and {chart}")
    return passed


@contextmanager
def _loaded(name: str, work: Path, records: int, core: int | None = None) -> Iterator[Side]:
    with (
        scratch(work) as folder,
        SIDES[name](folder, core) as side,
    ):
        side.load(GEO, records, work / "data")
        yield side


if __name__ == "__main__":
    finish(run, parse_options(), "Some users failed, or never arrived.")
