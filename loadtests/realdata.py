"""Import a real .mmdb, check lookups against maxminddb, and hold a crowd of readers on it."""

import argparse
import ipaddress
import os
import random
import statistics
import time
from pathlib import Path
from typing import Any, NamedTuple

import maxminddb

from loadtests import HarnessError
from loadtests.command import finish, parser_for, scratch
from loadtests.crowd import CROWDS, hold, watch
from loadtests.harness.processes import prepare_to_supervise, running
from loadtests.harness.sides import LODESTORE, Lodestore
from loadtests.reporting.tables import keep

BATCH = 10_000
MAX_PRIVATE_BYTES = 500_000_000
QUERY = "SELECT country_code, count(*) FROM geo GROUP BY 1 ORDER BY 2 DESC LIMIT 10"


class Cost(NamedTuple):
    seconds: float
    #: The most private memory that any one of the server's processes took.
    private_bytes: int

    def __str__(self) -> str:
        return f"{self.seconds:.0f} s, in at most {self.private_bytes / 1e6:.0f} MB a process"


def run_command(side: Lodestore, *arguments: str | Path, output: Path | None = None) -> Cost:
    """Run `lodestore`, and print what it says."""
    command = [LODESTORE, *arguments, "--url", side.url]
    if output:
        command = ["sh", "-c", 'exec "$@" > "$0"', output, *command]
    environment = {**os.environ, "LODESTORE_KEY": side.key}
    started = time.monotonic()
    with running(command, side.folder / "command.log", environment=environment) as program:
        peaks = watch(side, until=program)
    if program.process.returncode != 0:
        raise HarnessError(program.last_output())
    print(program.last_output().strip())
    return Cost(time.monotonic() - started, max(peak.private_bytes for peak in peaks.values()))


def time_query(side: Lodestore) -> float:
    started = time.monotonic()
    side.http.post("/v1/sql", json={"query": QUERY}).raise_for_status()
    return time.monotonic() - started


def sample_addresses(database: maxminddb.Reader, count: int) -> list[str]:
    """Pick addresses: half in the file's networks, however small, and half anywhere in IPv4."""
    chance = random.Random(0)
    share = count / 2 / database.metadata().node_count
    networks = [network for network, _ in database if chance.random() < share]
    inside = [n[chance.randrange(n.num_addresses)] for n in chance.choices(networks, k=count // 2)]
    anywhere = [ipaddress.IPv4Address(chance.getrandbits(32)) for _ in range(count - len(inside))]
    return [str(address) for address in inside + anywhere]


def expected(database: maxminddb.Reader, address: str) -> tuple[object, ...] | None:
    record: Any
    record, prefix = database.get_with_prefix_len(address)
    if record is None:
        return None
    if "country_code" in record:
        country, city, place = record["country_code"], record.get("city"), record
    else:
        country = record.get("country", {}).get("iso_code")
        city = record.get("city", {}).get("names", {}).get("en")
        place = record.get("location", {})
    network = str(ipaddress.ip_network((address, prefix), strict=False))
    position = place.get("latitude"), place.get("longitude")
    if country in (None, "", "ZZ"):
        country, position = None, (None, None) if position == (0, 0) else position
    return network, country, city or None, *position


def found(document: dict[str, Any] | None) -> tuple[object, ...] | None:
    if document is None:
        return None
    position = document.get("position", {})
    names = document["_id"], document.get("country_code"), document.get("nearest_city")
    return *names, position.get("lat"), position.get("lon")


def compare(side: Lodestore, file: Path, count: int, listing: Path) -> bool:
    """Return whether Lodestore and maxminddb agree on every lookup.

    Each address that is in a network is written to `listing`, together with that network.
    """
    hits, wrong = [], 0
    with maxminddb.open_database(file) as database:
        addresses = sample_addresses(database, count)
        for start in range(0, count, BATCH):
            batch = addresses[start : start + BATCH]
            response = side.http.post("/v1/collections/geo/lookup", json={"ips": batch})
            documents = response.raise_for_status().json()["documents"]
            for address, document in zip(batch, documents, strict=True):
                if theirs := expected(database, address):
                    hits.append(f"{address} {theirs[0]}\n")
                if (ours := found(document)) != theirs:
                    wrong += 1
                    if wrong <= 10:
                        print(f"  {address}: {ours}, but maxminddb has {theirs}")
    print(f"{count:,} lookups, {len(hits):,} of them hits: {wrong:,} differ from maxminddb")
    listing.write_text("".join(hits))
    return wrong == 0


def parse_options() -> argparse.Namespace:
    parser = parser_for("realdata", __doc__)
    add = parser.add_argument
    add("file", type=Path, help="an .mmdb in MaxMind's layout or DB-IP's")
    add("--lookups", type=int, default=100_000, help="how many to compare (default: 100,000)")
    add("--users", type=int, default=CROWDS["Reader"], help="the crowd's size (default: 10,000)")
    add("--seconds", type=int, default=60, help="how long to hold the crowd (default: 60)")
    options = parser.parse_args()
    if options.lookups < 100:
        parser.error("--lookups must be at least 100")
    return options


def run(options: argparse.Namespace) -> bool:
    prepare_to_supervise()
    work: Path = options.work
    with scratch(work) as folder, Lodestore(folder) as side:
        cost = run_command(side, "import", "geo", options.file)
        seconds = statistics.median(time_query(side) for _ in range(5))
        listing = side.folder / "networks.txt"
        agreed = compare(side, options.file, options.lookups, listing)
        data = ["--records=0", f"--networks={listing}"]
        passed = hold(side, "Listed", options.users, options.seconds, data).passed and agreed
        count = side.call("GET", "geo")["count"]
    if passed := passed and cost.private_bytes <= MAX_PRIVATE_BYTES:
        said = (
            f"Importing {count:,} networks takes {cost}.\n"
            f"Counting them by country in SQL takes {seconds:.2f} s, the median of five.\n"
            f"{options.lookups:,} lookups agree with `maxminddb`, and {options.users:,} users"
            " see no failure."
        )
        keep(work, "realdata", said)
    return passed


if __name__ == "__main__":
    finish(run, parse_options(), "A lookup differed, a user failed, or a process passed 500 MB.")
