"""Merge the latest full result of each case, write the charts, and print the tables as Markdown.

A result is full if both sides ran for three rounds or more. One with fewer rounds is used only
where there is no other, and says so.
"""

import argparse
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import orjson

from loadtests import HarnessError, tools
from loadtests.reporting import charts
from loadtests.reporting.charts import times
from loadtests.reporting.report import Entry
from loadtests.workloads.catalogue import CLUSTER_WORKLOADS, WORKLOADS, Workload

FULL_ROUNDS = 3
SIDES = list(charts.SIDES)
TITLES = [title for title, _ in charts.SIDES.values()]


def read_runs(folder: Path) -> list[Entry]:
    """Return the runs saved in a folder, oldest first. Files with no start time are skipped."""
    runs = (orjson.loads(path.read_bytes()) for path in sorted(folder.glob("*.json")))
    return [run for run in runs if "started" in run]


def latest(runs: Sequence[Entry], workloads: Iterable[Workload]) -> list[Entry]:
    """Return each workload's latest result, preferring a full one, with its run under `run`."""
    found = {
        (result["name"], result["case"]): {**result, "run": run}
        for run in sorted(runs, key=lambda run: run["method"]["rounds"] >= FULL_ROUNDS)
        if run["versions"].keys() >= set(SIDES)
        for result in run["results"]
    }
    return [found[key] for each in workloads if (key := (each.name, each.case)) in found]


def table(heading: Sequence[str], rows: Iterable[Sequence[str]], words: int = 1) -> str:
    """Return a Markdown table, or an empty string if there are no rows.

    The first `words` columns hold text. The others hold figures, and are aligned to the right.
    """
    rule = "|" + "---|" * words + "--:|" * (len(heading) - words)
    first, *rest = (f"| {' | '.join(cells)} |" for cells in (heading, *rows))
    return "\n".join([first, rule, *rest]) if rest else ""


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
    runs = sorted((result["run"] for result in results), key=lambda run: run["started"])
    footprints = {name: sides for run in runs for name, sides in run["footprints"].items()}
    columns = ("disk_bytes", "anonymous_bytes", "resident_bytes")
    rows = (
        [f"`{name}`", title, f"{held['records']:,}", *(f"{held[c] / 1e6:,.0f}" for c in columns)]
        for name, sides in footprints.items()
        for side, title in zip(SIDES, TITLES, strict=True)
        if (held := sides.get(side))
    )
    heading = ["Data", "Side", "Records", "Disk, MB", "Anonymous, MB", "Resident, MB"]
    return table(heading, rows, words=2)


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


def publish(work: Path, folder: Path) -> Iterator[str]:
    """Write the charts into a folder, and yield the page's blocks."""
    single = latest(read_runs(work / "results"), WORKLOADS)
    cluster = latest(read_runs(work / "cluster-results"), CLUSTER_WORKLOADS)
    crowds = read_runs(work / "crowd-results")[-1:]
    if not (single or cluster or crowds):
        raise HarnessError(f"There are no results of both sides in {work}.")

    if single:
        charts.ratios(single, folder / "ratios.svg")
        yield "## Results"
        yield conditions(result["run"] for result in single)
        yield "![Lodestore's throughput over MongoDB's](charts/ratios.svg)"
        yield ratio_table(each for each in single if charts.is_compared(each))
        yield ratio_table((each for each in single if each["pair"] != SIDES), [TITLES[0], "Rival"])
        yield from (cost_table(single), note_table(single))
        yield from ("## Disk and memory", footprint_table(single))
    for crowd in crowds:
        charts.latencies(crowd["results"], folder / "latency.svg")
        yield from ("## Crowds", conditions([crowd]))
        yield "![Latency against users](charts/latency.svg)"
        yield crowd_table(crowd["results"])
    if cluster:
        yield from ("## Cluster", conditions(result["run"] for result in cluster))
        yield from (ratio_table(cluster), note_table(cluster))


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
    return f"{rate:,.{0 if rate >= 100 else 1}f} ±{result['spreads'][series]:.0%}"


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m loadtests.publish", description=__doc__)
    add = parser.add_argument
    add("--work", type=Path, default=tools.CHECKOUT / ".bench", help="folder that holds results")
    add("--charts", type=Path, default=tools.CHECKOUT / "docs/charts", help="folder for charts")
    return parser.parse_args()


if __name__ == "__main__":
    options = parse_options()
    try:
        print("\n\n".join(filter(None, publish(options.work, options.charts))))
    except HarnessError as error:
        sys.exit(str(error))
