"""Tables and charts show the right results, and hide no failure."""

from types import SimpleNamespace

import pytest

from loadtests import HarnessError, publish, soak
from loadtests.clients.wrk import Round
from loadtests.reporting import charts, report
from loadtests.workloads.catalogue import WORKLOADS
from loadtests.workloads.rounds import Method, Result
from tests.support.loadtests import needs_linux


def test_a_ratio_is_of_medians_and_a_failure_withholds_it():
    def result(failures):
        rates = {"lodestore": [900, 400, 300], "mongodb": [100, 100, 100]}
        rounds = {side: [Round(n, n, 0, 1) for n in each] for side, each in rates.items()}
        return Result(rounds, failures)

    expected = "geo-read get 400 ±75% 100 ± 0% 4.00x"
    assert report.row(WORKLOADS[0], result([])).split() == expected.split()
    assert result(["an error"]).ratio is None
    assert "FAILED" in report.row(WORKLOADS[0], result(["an error"]))


@needs_linux
def test_the_latest_full_result_of_each_case_is_published(tmp_path):
    def save(name, workload, rate, rounds=3, scale=1, ran=("lodestore", "mongodb")):
        record = report.Record(tmp_path / "results", Method(rounds, 1, scale, 0))
        record.path = record.path.with_stem(name)
        series = {side: [Round(n, n, 0, 1)] for side, n in zip(ran, (rate, 100), strict=False)}
        versions = [SimpleNamespace(name=side, version="1") for side in ran]
        record.add(report.entry(workload, Result(series)), versions)

    save("1", WORKLOADS[0], 200)
    save("2", WORKLOADS[0], 300)
    save("3", WORKLOADS[0], 400, rounds=1)
    save("4", WORKLOADS[0], 500, ran=["lodestore"])
    save("5", WORKLOADS[1], 600, scale=0.25)
    page, chart = tmp_path / "page.md", tmp_path / "charts/ratios.svg"
    page.write_text("")
    with pytest.raises(HarnessError, match="no place for"):
        publish.publish(tmp_path, page)
    places = ("conditions", "ratios", "rivals", "writes", "notes", "footprints")
    page.write_text(blank := "".join(f"<!-- {it} -->\n<!-- end -->\n" for it in places))
    sweep = report.Record(tmp_path / "crowd-results", {})
    sweep.add({"side": "mongodb", "user": "Writer", "users": 1000}, [])
    with pytest.raises(HarnessError, match=r"for \d+ of the cases and 15 of the crowds"):
        publish.publish(tmp_path, page, whole=True)
    sweep.path.unlink()
    assert (page.read_text(), chart.exists()) == (blank, False)

    publish.publish(tmp_path, page)
    assert "| `geo-read` get | 300 ±0% | 100 ±0% |" in page.read_text()
    assert "| `geo-read` lookup, scale 0.25 | 600 ±0% |" in page.read_text()
    drawn = chart.read_bytes()
    publish.publish(tmp_path, page)
    assert chart.read_bytes() == drawn


def test_a_table_replaces_only_what_is_in_its_place():
    page = "One\n<!-- a -->\nold\n<!-- end -->\nTwo\n<!-- b -->\nkept\n<!-- end -->\n"
    assert publish.filled(page, {"a": r"| \1 |"}) == page.replace("old", r"| \1 |")
    with pytest.raises(HarnessError, match="no place for: c"):
        publish.filled(page, {"c": ""})
    with pytest.raises(HarnessError, match="no results for: b"):
        publish.filled(page, {"a": ""}, whole=True)


def test_a_measure_that_keeps_growing_fails_the_soak():
    rows = [[min(100 + 50 * n, 200), 300 + 20 * n, 40, 9 + n % 2, 90] for n in range(12)]
    assert soak.growing(rows) == ["Disk, MB"]
    creeping = [[240 + 4.5 * n, 380, 40, 9, 90] for n in range(12)]
    assert soak.growing(creeping) == ["Memory, MB"]


def test_the_latency_chart_shows_failures(tmp_path):
    point = {"side": "mongodb", "user": "Writer", "users": 100, "arrived": 98, "failures": 7}
    charts.latencies([point | {"median_ms": 0, "p99_ms": 900}], tmp_path / "chart.svg")
    assert "7 failed, 2 absent" in (tmp_path / "chart.svg").read_text()
