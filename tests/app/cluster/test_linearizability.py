"""Histories are linearizable through crashes and pauses, and are not without the read barrier."""

import random

import pytest

from tests.app.cluster.support.copies import assert_equal_and_sound
from tests.app.cluster.support.faults import follower, killed, lagging, paused
from tests.app.cluster.support.harness import Cluster
from tests.app.cluster.support.history import History
from tests.app.cluster.support.workload import IMPATIENT, SEED
from tests.support.forms import SHORT

pytestmark = pytest.mark.cluster
ROUNDS = 1 if SHORT else 2


def kills(cluster, dice):
    yield killed(cluster, cluster.leading_node())
    yield killed(cluster, cluster.log_leader())
    if not SHORT:
        yield killed(cluster, follower(cluster, dice))
        yield killed(cluster, cluster.leading_node(), cluster.log_leader())


def pauses(cluster, dice):
    yield paused(cluster.leading_node())
    yield paused(cluster.log_leader())
    if not SHORT:
        yield paused(follower(cluster, dice))
        yield lagging(cluster.leading_node())


def lags(cluster, dice):
    yield lagging(follower(cluster, dice))


def record(cluster, schedules, **options):
    dice = random.Random(SEED)
    with History(cluster, **options) as history:
        history.advance(on=cluster.nodes)
        for schedule in schedules * ROUNDS:
            for fault in schedule(cluster, dice):
                history.endure(fault)
    return history


def test_histories_are_linearizable_through_kills_and_pauses(tmp_path):
    with Cluster(tmp_path, flags=IMPATIENT) as cluster:
        assert record(cluster, [lags, kills, pauses]).verdict() == "Ok"
        assert_equal_and_sound(cluster)


def test_the_same_check_fails_without_the_barrier(tmp_path):
    with Cluster(tmp_path, flags=IMPATIENT) as cluster:
        assert record(cluster, [lags], barrier=False).verdict(draw=False) == "Illegal"
