"""Generated cases, put to a real MongoDB and a real Lodestore."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor

import pytest

from tests.compat import lodestore as lodestore_side
from tests.compat import mongodb as mongodb_side
from tests.compat.generators import filters, sweeps, writes
from tests.compat.generators.cases import generate, seeds
from tests.compat.judge import Judge
from tests.compat.tally import Tally

pytestmark = pytest.mark.compat

CASES = int(os.environ.get("CASES") or 10_000)
SEED = int(os.environ.get("SEED") or 1)
PROCESSES = min(os.cpu_count(), 4)

#: Bugs to plant, as code that each of the server's processes runs as it starts.
BUGS = {
    "$gte is strict": """
from storage.query.filter.matcher import _ACCEPTS
_ACCEPTS["$gte"] = _ACCEPTS["$gt"]
""",
    "a sort reads only the first part of a path": """
from storage.query import sort
kernel = sort.SortKey
sort.SortKey = lambda fields, *rest: kernel([(p.split(".")[0], d) for p, d in fields], *rest)
""",
    "$inc turns a long into an int": """
from bson import Int64
from storage.query import arithmetic
add = arithmetic.add
arithmetic.add = lambda *pair: int(total) if type(total := add(*pair)) is Int64 else total
""",
}


def judge_share(folder, share):
    """Judge some of the collections, with a pair of servers that serves no others."""
    with mongodb_side.started(folder) as mongodb, lodestore_side.started(folder) as lodestore:
        judge = Judge(mongodb, lodestore)
        return judge.reports(generate(share)), judge.tally


def test_random_cases_are_answered_alike(tmp_path_factory, capsys):
    mongodb_side.install()  # Not in every process at once.
    drawn = seeds(CASES, SEED)
    shares = [drawn[first::PROCESSES] for first in range(PROCESSES)]
    folders = [tmp_path_factory.mktemp("share") for _ in shares]
    reports, tally = [], Tally()
    with ProcessPoolExecutor(PROCESSES, multiprocessing.get_context("spawn")) as pool:
        for more_reports, more_tally in pool.map(judge_share, folders, shares):
            reports += more_reports
            tally.merge(more_tally)
    with capsys.disabled():
        print(f"\n{tally}")
    assert not reports, "\n".join(reports)


@pytest.mark.parametrize("sweep", [sweeps.comparisons, sweeps.patterns, sweeps.arithmetic])
def test_every_pair_of_values_is_answered_alike(mongodb, lodestore, sweep):
    reports = Judge(mongodb, lodestore).reports(sweep())
    assert not reports, "\n".join(reports)


@pytest.mark.parametrize("bug", BUGS)
def test_a_planted_bug_is_caught(mongodb, tmp_path, bug):
    (tmp_path / "sitecustomize.py").write_text(BUGS[bug])
    with lodestore_side.started(tmp_path, {"PYTHONPATH": str(tmp_path)}) as broken:
        assert Judge(mongodb, broken).reports(generate(seeds(20_000, 1)), most=1)


def test_random_cases_often_match_or_modify_and_use_every_operator(mongodb):
    tally = Tally()
    for case in generate(seeds(6000, 1)):
        tally.add(case, mongodb.answer(case))
    assert tally.least_effect() > 0.1, str(tally)
    assert tally.operators >= filters.OPERATORS.keys() | writes.OPERATORS.keys()
