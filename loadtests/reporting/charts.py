"""This module draws charts as small SVG files. Equal results give equal bytes.

Each chart has a background of its own, so that it reads the same on a light page as on a dark one.
"""

from collections.abc import Sequence
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator, StrMethodFormatter

from loadtests.reporting.report import Entry

BLUE, ORANGE, INK, GRID = "#0b6bcb", "#c9540a", "#24292f", "#e3e6ea"
SIDES = {"lodestore": ("Lodestore", BLUE), "mongodb": ("MongoDB", ORANGE)}


def is_compared(result: Entry) -> bool:
    """Return whether a result compares Lodestore with MongoDB."""
    return list(result["pair"]) == list(SIDES) and bool(result["ratio"] or result["failures"])


def ratios(results: Sequence[Entry], path: Path) -> None:
    """Draw a bar from 1 to each result's ratio over MongoDB, in the colour of the faster side."""
    rows = list(filter(is_compared, results))
    figure = Figure(figsize=(8, 1 + 0.22 * len(rows)), layout="constrained")
    axes = figure.subplots()
    axes.set_xscale("log")
    labels = []
    for place, row in enumerate(rows):
        ratio = row["ratio"]
        if ratio:
            axes.barh(place, ratio - 1, 0.6, left=1, color=BLUE if ratio >= 1 else ORANGE)
        labels.append("failed" if row["failures"] else times(ratio))
    places = range(len(rows))
    axes.axvline(1, color=INK, linewidth=0.8)

    shown = [1, *(row["ratio"] for row in rows if row["ratio"])]
    axes.set(xlim=(min(shown) / 1.5, max(shown) * 1.5), ylim=(len(rows) - 0.3, -0.7))
    axes.set_xlabel("Lodestore's throughput over MongoDB's")
    axes.set_yticks(places, [row.get("title") or f"{row['name']} {row['case']}" for row in rows])
    axes.secondary_yaxis("right").set_yticks(places, labels)
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}\N{MULTIPLICATION SIGN}"))
    axes.grid(axis="x", color=GRID)
    axes.set_axisbelow(True)
    _save(figure, path)


def latencies(points: Sequence[Entry], path: Path) -> None:
    """Plot median and p99 latency against users, a panel for each kind, and mark any failures."""
    users = list(dict.fromkeys(point["user"] for point in points))
    figure = Figure(figsize=(8, 4), layout="constrained")
    panels = figure.subplots(1, len(users), sharey=True, squeeze=False)[0]
    for axes, user in zip(panels, users, strict=True):
        for side, (name, color) in SIDES.items():
            line = [each for each in points if (each["user"], each["side"]) == (user, side)]
            crowds = [point["users"] for point in line]
            for figure_name, style in (("median", "o-"), ("p99", "o--")):
                heights = [max(1, point[f"{figure_name}_ms"]) for point in line]
                axes.plot(crowds, heights, style, color=color, ms=4, label=f"{name} {figure_name}")
            for point in line:
                if trouble := _trouble(point):
                    at = (point["users"], max(1, point["p99_ms"]))
                    axes.plot(*at, "X", color=color, ms=10)
                    axes.annotate(
                        trouble, at, (-4, 8), textcoords="offset points", ha="right", color=color
                    )
        axes.set(title=f"{user}s", xlabel="Users", yscale="log", xlim=(0, None))
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
        axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
        axes.yaxis.set_minor_locator(NullLocator())
        axes.grid(color=GRID)
    highest = max(1, *(point["p99_ms"] for point in points))
    panels[0].set(ylabel="Latency, ms", ylim=(0.8, 4 * highest))
    handles = panels[0].get_legend_handles_labels()[0]
    figure.legend(handles=handles, loc="outside upper center", ncols=4, frameon=False)
    _save(figure, path)


def times(ratio: float | None) -> str:
    if ratio is None:
        return ""
    digits = f"{ratio:.0f}" if ratio >= 100 else f"{ratio:.{2 if ratio < 1 else 3}g}"
    return f"{digits}\N{MULTIPLICATION SIGN}"


def _trouble(point: Entry) -> str:
    troubles = {"failed": point["failures"], "absent": point["users"] - point["arrived"]}
    return ", ".join(f"{number:,} {word}" for word, number in troubles.items() if number)


def _save(figure: Figure, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "lodestore"}):
        figure.savefig(path, facecolor="white", metadata={"Date": None, "Creator": None})
