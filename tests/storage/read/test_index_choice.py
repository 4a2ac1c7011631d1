"""No choice of indexes changes an answer: a collection with them, against a twin with none."""

import os
from contextlib import closing

import pytest

from storage.admin import checker
from storage.engine.catalog import schema_bytes
from storage.write.commands.collections import Create, Drop
from storage.write.commands.indexes import DeclareIndex
from storage.write.commands.target import Target
from storage.write.limits import Limits
from storage.write.outcomes import result_of
from storage.write.store import WritableStore
from tests.storage.read.twins import SCHEMA, Dice, change, compare, run

SEEDS = int(os.environ.get("LODESTORE_SEEDS", 40))


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with closing(WritableStore(tmp_path_factory.mktemp("choice"), Limits())) as store:
        yield store


def trial(store, seed):
    dice = Dice(seed)
    targets = []
    for name in ("indexed", "plain"):
        run(store, Drop(name))
        result_of(run(store, Create(name, schema_bytes(SCHEMA if dice.typed else None))))
        with store.snapshot() as snapshot:
            targets.append(Target(name, snapshot.catalog.named(name).id))
    for number in range(3):
        run(store, DeclareIndex(targets[0], dice.index(number)))
    used = 0
    for _ in range(2):
        for _ in range(40):
            change(dice, store, targets)
        with store.snapshot() as snapshot:
            used += sum(compare(dice, snapshot) for _ in range(25))
            assert not list(checker.check(snapshot))
    return used


@pytest.mark.slow
def test_indexes_change_no_answer(store):
    used = sum(trial(store, seed) for seed in range(SEEDS))
    assert used > SEEDS * 50 // 5, "too few queries matched by way of an index"
