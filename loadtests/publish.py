"""Write the latest full result of each case into the tables and charts of docs/benchmarks.md.

A result is full if both sides ran on all the data, for three rounds or more. Any other is used only
where there is no other, and says so.
"""

import argparse
import re
import shutil
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import orjson

from loadtests import HarnessError, tools
from loadtests.command import finish, parser_for
from loadtests.crowd import SWEEP_POINTS
from loadtests.reporting import charts
from loadtests.reporting.charts import times
from loadtests.reporting.report import Entry
from loadtests.reporting.tables import kept, rate_text, table
from loadtests.workloads.catalogue import CLUSTER_WORKLOADS, WORKLOADS, Workload

FULL_ROUNDS = 3
SIDES = list(charts.SIDES)
TITLES = [title for title, _ in charts.SIDES.values()]
#: The README's chart has these cases.
HEADLINES = {
    ("geo-read", "lookup"): "Look an address up",
    ("geo-scan", "count"): "Count by two unindexed fields",
    ("geo-write", "post"): "Durable inserts, 64 clients",
    ("ycsb", "a"): "YCSB A over HTTP",
    ("files-latest", "find"): "An indexed query",
    ("geo-import", "ndjson"): "Import a file",
    ("ycsb", "wire-a"): "YCSB A, MongoDB's protocol",
    ("geo-single", "post"): "Durable inserts, one client",
    ("wide-docs", "wire-inc"): "One driver updating 16 KB documents",
}
#: A place in the page is a comment with a name, and runs to the next `<!-- end -->`.
_PLACE = re.compile(r"^<!-- (?!end)([\w-]+) -->\n.*?^<!-- end -->", re.MULTILINE | re.DOTALL)


def read_runs(folder: Path) -> list[Entry]:
    """Return the runs saved in a folder, oldest first. Files with no start time are skipped."""
    runs = (orjson.loads(path.read_bytes()) for path in sorted(folder.glob("*.json")))
    return [run for run in runs if "started" in run]


def latest(runs: Sequence[Entry], workloads: Iterable[Workload]) -> list[Entry]:
    """Return each workload's latest result, preferring a full one, with its run under `run`."""
    found = {
        (result["name"], result["case"]): {**result, "run": run}
        for run in sorted(runs, key=_is_full)
        if run["versions"].keys() >= set(SIDES)
        for result in run["results"]
    }
    return [found[key] for each in workloads if (key := (each.name, each.case)) in found]


def _is_full(run: Entry) -> bool:
    return bool(run["method"]["rounds"] >= FULL_ROUNDS and run["method"]["scale"] == 1)


def ratio_table(results: Iterable[Entry], titles: Sequence[str] = TITLES) -> str:
    rows = (
        [
            _label(result),
            *(_rate(result, series) for series in result["pair"]),
            "failed" if result["failures"] else times(result["ratio"]),
        ]
        for result in results
    )
    return table(["Workload", *(f"{title} /s" for title in titles), "Ratio"], rows)


def cost_table(results: Iterable[Entry]) -> str:
    rows = (
        [
            _label(result),
            title,
            f"{result['p999_ms'][side]:,.1f}",
            *(
                f"{cost[key] / cost['operations']:,.0f}"
                for key in ("bytes", "checkpointed_bytes", "device_bytes")
            ),
        ]
        for result in results
        for side, title in zip(SIDES, TITLES, strict=True)
        if (cost := result["written"].get(side)) and cost["operations"]
    )
    heading = ["Workload", "Side", "p99.9, ms", "Bytes written per operation", "With a checkpoint"]
    return table([*heading, "At the device"], rows, words=2)


def footprint_table(results: Iterable[Entry]) -> str:
    """A data set that is small beside the largest says little, and is left out."""
    runs = sorted((result["run"] for result in results), key=lambda run: run["started"])
    footprints = {name: sides for run in runs for name, sides in run["footprints"].items()}
    pairs = {name: [it[side] for side in SIDES] for name, it in footprints.items() if len(it) > 1}
    largest = max((theirs["disk_bytes"] for _, theirs in pairs.values()), default=0)
    rows = (
        [
            f"`{name}`",
            f"{ours['records']:,}",
            *(
                f"{held[column] / 1e6:,.0f}"
                for column in ("disk_bytes", "anonymous_bytes")
                for held in (ours, theirs)
            ),
        ]
        for name, (ours, theirs) in pairs.items()
        if 20 * theirs["disk_bytes"] >= largest
    )
    figures = (f"{title}'s {what}, MB" for what in ("disk", "memory") for title in TITLES)
    return table(["Data", "Records", *figures], rows)


def note_table(results: Iterable[Entry]) -> str:
    rows = (
        [_label(result), " ".join(". ".join(notes).split()).replace("|", "\\|")]
        for result in results
        if (notes := result["notes"] + result["failures"])
    )
    return table(["Workload", "Notes"], rows, words=2)


def crowd_table(points: Iterable[Entry]) -> str:
    columns = ("users", "arrived", "requests", "failures", "median_ms", "p99_ms")
    rows = (
        [
            point["user"] + (" (Locust's core was full)" if point["saturated"] else ""),
            charts.SIDES[point["side"]][0],
            *(f"{point[column]:,}" for column in columns),
            f"{point['anonymous_bytes'] / 1e6:,.0f}",
        ]
        for point in points
    )
    heading = ["User", "Side", "Users", "Arrived", "Requests", "Failures", "Median, ms", "p99, ms"]
    return table([*heading, "Largest process, MB"], rows, words=2)


def conditions(runs: Iterable[Entry]) -> str:
    """Return a sentence for each distinct machine and set of versions among the runs."""
    sentences = (
        f"Measured on {machine['cores']} cores of {machine['processor']} with"
        f" {machine['memory_bytes'] / 2**30:.0f} GiB, under {machine['platform']}:"
        f" {', '.join(f'{name} {version}' for name, version in run['versions'].items())}."
        for run in runs
        for machine in [run["machine"]]
    )
    return "\n".join(dict.fromkeys(sentences))


def publish(work: Path, page: Path, whole: bool = False) -> list[str]:
    """Write a page's tables and charts, and return the tables' names. A refusal changes nothing."""
    with TemporaryDirectory() as drafts:
        tables = drafted(work, Path(drafts), whole)
        page.write_text(filled(page.read_text(), tables, whole))
        (folder := page.with_name("charts")).mkdir(exist_ok=True)
        for chart in Path(drafts).iterdir():
            shutil.copy(chart, folder)
    return list(tables)


def drafted(work: Path, folder: Path, whole: bool = False) -> dict[str, str]:
    """Write the charts into a folder, and return the page's tables by the names of their places."""
    single = latest(read_runs(work / "results"), WORKLOADS)
    cluster = latest(read_runs(work / "cluster-results"), CLUSTER_WORKLOADS)
    sweeps = read_runs(work / "crowd-results")
    points = sweeps[-1]["results"] if sweeps else []
    absent = {
        "cases": len(WORKLOADS + CLUSTER_WORKLOADS) - len(single + cluster),
        "crowds": SWEEP_POINTS - len(points),
    }
    if whole and (gaps := [f"{number} of the {what}" for what, number in absent.items() if number]):
        raise HarnessError(f"There are no results for {' and '.join(gaps)}.")
    tables = kept(work)
    if single:
        compared = {(it["name"], it["case"]): it for it in single if charts.is_compared(it)}
        charts.ratios(single, folder / "ratios.svg")
        titled = [compared[key] | {"title": it} for key, it in HEADLINES.items() if key in compared]
        charts.ratios(titled, folder / "headlines.svg")
        tables |= {
            "conditions": conditions(result["run"] for result in single),
            "ratios": ratio_table(compared.values()),
            "rivals": ratio_table(
                (it for it in single if it["pair"] != SIDES), ["First", "Second"]
            ),
            "writes": cost_table(single),
            "notes": note_table(single),
            "footprints": footprint_table(single),
        }
    if points:
        charts.latencies(points, folder / "latency.svg")
        tables["crowds"] = crowd_table(points)
    if cluster:
        tables["cluster"] = ratio_table(cluster)
    if not tables:
        raise HarnessError(f"There are no results of both sides in {work}.")
    return tables


def filled(page: str, tables: Mapping[str, str], whole: bool = False) -> str:
    """Put each table in its place. A place that has no table stays as it is, unless `whole`."""
    places = set(_PLACE.findall(page))
    if homeless := tables.keys() - places:
        raise HarnessError(f"The page has no place for: {', '.join(sorted(homeless))}.")
    if whole and (stale := places - tables.keys()):
        raise HarnessError(f"There are no results for: {', '.join(sorted(stale))}.")
    return _PLACE.sub(
        lambda it: f"<!-- {it[1]} -->\n{tables[it[1]]}\n<!-- end -->" if it[1] in tables else it[0],
        page,
    )


def _label(result: Entry) -> str:
    method = result["run"]["method"]
    parts = [f"`{result['name']}` {result['case']}"]
    if result["pair"] != SIDES:
        parts.append(" against ".join(result["pair"]))
    if method["scale"] != 1:
        parts.append(f"scale {method['scale']:g}")
    if method["rounds"] < FULL_ROUNDS:
        parts.append(f"{method['rounds']} of {FULL_ROUNDS} rounds")
    return ", ".join(parts)


def _rate(result: Entry, series: str) -> str:
    if (rate := result["rates"].get(series)) is None:
        return ""
    return f"{rate_text(rate)} ±{result['spreads'][series]:.0%}"


def run(options: argparse.Namespace) -> None:
    page = tools.CHECKOUT / "docs/benchmarks.md"
    tables = publish(options.work, page, options.whole)
    print(f"Wrote into {page}: {', '.join(tables)}.")


if __name__ == "__main__":
    parser = parser_for("publish", __doc__)
    parser.add_argument(
        "--whole", action="store_true", help="fail if a table or case has no results"
    )
    finish(run, parser.parse_args())
