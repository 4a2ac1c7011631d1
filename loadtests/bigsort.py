"""Sort more documents than memory may hold, and report the time and each process's memory."""

import argparse
import random
import time
from concurrent.futures import ThreadPoolExecutor

import orjson

from loadtests import HarnessError
from loadtests.command import finish, parser_for, scratch
from loadtests.harness.processes import prepare_to_supervise
from loadtests.harness.sides import Lodestore
from loadtests.reporting.tables import keep

DOCUMENT_BYTES = 1000
BATCH = 1000


def read_sorted(side: Lodestore) -> int:
    """Return how many documents came, or raise if one was out of order."""
    body = {"pipeline": [{"$sort": {"rank": 1}}], "timeout_ms": 3_600_000}
    headers = {"Accept": "application/x-ndjson"}
    count, last = 0, -1.0
    with side.http.stream(
        "POST", "/v1/collections/big/aggregate", json=body, headers=headers
    ) as answer:
        for line in answer.raise_for_status().iter_lines():
            if last > (last := orjson.loads(line)["rank"]):
                raise HarnessError("The documents came out of order.")
            count += 1
    return count


def run(options: argparse.Namespace) -> None:
    count, work = options.documents, options.work
    prepare_to_supervise()
    chance = random.Random(0)
    with scratch(work) as folder, Lodestore(folder) as side:
        for _ in range(0, count, BATCH):
            texts = (chance.randbytes(DOCUMENT_BYTES // 2).hex() for _ in range(BATCH))
            side.call(
                "POST", "big/documents", [{"rank": chance.random(), "text": it} for it in texts]
            )
        started, peak = time.monotonic(), 0
        with ThreadPoolExecutor(1) as pool:
            reading = pool.submit(read_sorted, side)
            while not reading.done():
                peak = max(peak, side.anonymous_bytes())
                time.sleep(0.1)
        took = f"{reading.result():,} documents of 1 KB in {time.monotonic() - started:.0f} s"
    keep(work, "bigsort", f"A `$sort` returns {took}, in {peak / 1e6:.0f} MB for all processes.")


if __name__ == "__main__":
    parser = parser_for("bigsort", __doc__)
    parser.add_argument("--documents", type=int, default=1_000_000, help="each takes 1 KB")
    finish(run, parser.parse_args())
