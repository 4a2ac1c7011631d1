"""The workloads load each data set once, and report what would make a result misleading."""

from itertools import groupby

import pytest

from loadtests.clients import calls
from loadtests.clients.driver import Outcome
from loadtests.clients.wrk import Round
from loadtests.workloads.catalogue import WORKLOADS
from loadtests.workloads.rounds import take_turns
from loadtests.workloads.trials.wire import check_outcomes


@pytest.mark.parametrize(
    ("answers", "agree"),
    [
        ([[{"a": 1}], [{"a": 1}]], True),
        ([[{"a": 1}], [{"a": 2}]], False),
        ([1, calls.MissError()], False),
        ([calls.MissError()], False),
    ],
)
def test_calls_must_succeed_and_agree(answers, agree):
    outcomes = {f"side {n}": [Outcome(0, 0, 1), Outcome(a, 1, 2)] for n, a in enumerate(answers)}
    assert (check_outcomes(outcomes) == []) == agree


def test_no_data_set_is_loaded_twice():
    loads = [name for name, _ in groupby(each.trial.dataset.collection for each in WORKLOADS)]
    assert len(loads) == len(set(loads))


def test_a_full_load_generator_is_named():
    def turn(_share):
        return {
            "lodestore": Round(9, 9, 0, 1, load_seconds=0.97),
            "mongodb": Round(3, 3, 0, 1, load_seconds=0.3),
        }

    (note,) = take_turns([turn], rounds=1).notes
    assert note.startswith("lodestore: limited by the load generator")
