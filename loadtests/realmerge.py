"""Layer 1,000 corrections over real city and AS data, export the view, and check its readers."""

import argparse
import random
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from ipaddress import ip_network
from pathlib import Path
from typing import Any

import maxminddb

from loadtests.command import finish, parser_for, scratch
from loadtests.harness.processes import prepare_to_supervise
from loadtests.harness.sides import Lodestore
from loadtests.realdata import BATCH, run_command, sample_addresses
from loadtests.reporting.tables import keep

LAYERS = "mine,geo,asn"
CORRECTIONS = 1_000
#: mmdblookup prints each scalar on a line of its own, after the line with its name.
_PRINTED = re.compile(r'^ *"(\w+)": \n *(.*) <(\w+)>$', re.MULTILINE)


def correct(side: Lodestore, addresses: list[str]) -> None:
    chance = random.Random(0)
    networks = (ip_network((it, chance.randint(12, 32)), strict=False) for it in addresses)
    records = [{"net": str(it), "nearest_city": f"Office {n}"} for n, it in enumerate(networks)]
    side.call("POST", "mine/documents", records)
    side.call("POST", "mine/indexes", {"keys": {"net": "cidr"}})


def printed_by_mmdblookup(file: Path, address: str) -> dict[str, str]:
    command: list[str | Path] = ["mmdblookup", "--file", file, "--ip", address]
    output = subprocess.run(command, capture_output=True, text=True).stdout
    return {name: value for name, value, _ in _PRINTED.findall(output)}


def as_printed(document: dict[str, Any]) -> dict[str, str]:
    printed: dict[str, str] = {}
    for name, value in document.items():
        if isinstance(value, dict):
            printed |= as_printed(value)
        else:
            forms = {str: '"{}"', float: "{:f}"}
            printed[name] = forms.get(type(value), "{}").format(value)
    return printed


def compare(side: Lodestore, file: Path, addresses: list[str]) -> bool:
    hits = corrected = by_library = by_command = 0
    with maxminddb.open_database(file) as database, ThreadPoolExecutor(4) as pool:
        for start in range(0, len(addresses), BATCH):
            batch = addresses[start : start + BATCH]
            body = {"ips": batch, "collections": LAYERS, "merge": True}
            results = side.http.post("/v1/lookup", json=body).raise_for_status().json()["results"]
            printed = pool.map(partial(printed_by_mmdblookup, file), batch)
            for result, theirs in zip(results, printed, strict=True):
                ours = result["document"]
                hits += ours is not None
                corrected += "Office" in (ours or {}).get("nearest_city", "")
                by_library += ours != database.get(result["ip"])
                by_command += as_printed(ours or {}) != theirs
    print(f"{len(addresses):,} lookups, {hits:,} of them hits, and {corrected:,} corrected")
    print(f"  {by_library:,} differ from maxminddb, and {by_command:,} from mmdblookup")
    return not (by_library or by_command)


def run(options: argparse.Namespace) -> bool:
    prepare_to_supervise()
    work: Path = options.work
    with scratch(work) as folder, Lodestore(folder) as side:
        run_command(side, "import", "geo", options.cities)
        run_command(side, "import", "asn", options.numbers, "--schema", "asn")
        with maxminddb.open_database(options.cities) as database:
            addresses = sample_addresses(database, options.lookups)
        correct(side, addresses[:CORRECTIONS])
        file = side.folder / "merged.mmdb"
        cost = run_command(side, "export", "--collections", LAYERS, "--format", "mmdb", output=file)
        said = f"Exporting them as one `.mmdb` of {file.stat().st_size / 1e6:.0f} MB takes {cost}."
        mapped = [f"::ffff:{it}" for it in addresses[:CORRECTIONS] if ":" not in it]
        agreed = compare(side, file, addresses + mapped)
    if agreed:
        said += f"\n{options.lookups:,} merged lookups agree with `maxminddb` and `mmdblookup`."
        keep(work, "realmerge", said)
    return agreed


def parse_options() -> argparse.Namespace:
    parser = parser_for("realmerge", __doc__)
    add = parser.add_argument
    add("cities", type=Path, help="an .mmdb of cities")
    add("numbers", type=Path, help="a file of AS numbers")
    add("--lookups", type=int, default=100_000, help="how many to compare (default: 100,000)")
    return parser.parse_args()


if __name__ == "__main__":
    finish(run, parse_options(), "A lookup differed.")
