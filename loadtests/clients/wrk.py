"""This module measures peak throughput by having wrk replay a list of requests."""

import math
import shutil
import subprocess
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import NamedTuple

import orjson

from loadtests import HarnessError
from loadtests.harness.processes import pinned

REPLAY = Path(__file__).with_name("replay.lua")
DRAIN_SECONDS = 60
# A busy event loop is slow to accept connections. So when there are more than `CROWD`, they are
# given `CONNECT_SECONDS` to open before any of them sends.
CROWD = 256
CONNECT_SECONDS = 1.5
# A round that starts at a given time needs this long to get ready.
GATHER_SECONDS = 0.5


class Request(NamedTuple):
    method: str
    path: str
    body: bytes = b""


@dataclass(frozen=True)
class Round:
    sent: int
    answers: int
    errors: int
    """The errors are the answers that were not 2xx, and the requests that got no answer."""
    seconds: float
    median_ms: float = math.nan
    p99_ms: float = math.nan
    p999_ms: float = math.nan
    slowest_ms: float = math.nan
    load_seconds: float = 0
    """This is the processor time that the load generator used."""

    @property
    def rate(self) -> float:
        return self.answers / self.seconds if self.answers else 0.0


def check_installed() -> None:
    if shutil.which("wrk") is None:
        raise HarnessError("The benchmarks need wrk on PATH (on Debian: apt-get install wrk).")


def replay(
    requests: Iterable[Request],
    url: str,
    *,
    headers: Mapping[str, str],
    connections: int,
    seconds: float,
    core: int | None = None,
    start: float = 0,
) -> Round:
    """Send requests until they or the time run out, and wait for the answers.

    Nothing is sent before `time.monotonic()` reaches `start`.
    """
    lead = CONNECT_SECONDS if connections > CROWD else 0
    limit = math.ceil(lead + seconds + DRAIN_SECONDS)
    command = ["wrk", "--threads=1", f"--connections={connections}", f"--script={REPLAY}"]
    command += [f"--duration={limit}", f"--timeout={limit}"]
    command += [f"--header={name}: {value}" for name, value in headers.items()]
    with NamedTemporaryFile() as script:
        script.writelines(
            b"%b %b %b\n" % (method.encode(), target.encode(), body)
            for method, target, body in requests
        )
        script.flush()
        command += [url, "--", script.name, str(seconds), str(lead), str(start)]
        result = subprocess.run(pinned(command, core), capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise HarnessError(f"wrk failed: {(result.stderr or result.stdout).strip()}")
    return Round(**orjson.loads(result.stdout.splitlines()[-1]))
