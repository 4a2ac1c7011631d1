"""Long jobs on one collection, with their steps in every order."""

import math
import random
from contextlib import closing
from itertools import combinations, combinations_with_replacement

import pytest

from schemas.errors import Code, Problem
from schemas.indexes import IndexDefinition
from storage.admin import checker
from storage.write import maintenance
from storage.write.commands import collections, indexes
from storage.write.commands.documents import Insert, Load
from storage.write.commands.target import Target
from storage.write.interactive import InteractiveTransaction
from storage.write.limits import Limits
from storage.write.outcomes import result_of
from storage.write.store import WritableStore
from tests.support.stores import LIMITS, encode, run

INDEX = IndexDefinition("n", (("n", 1),))
STEPS = 3


def records(*numbers):
    return sorted((encode("plain", n, n=n) for n in numbers), key=lambda record: record.key)


class Script:
    """Each job is a generator of three steps. It notes its success, and ends at a refusal."""

    def __init__(self, store):
        self.store, self.done = store, set()
        for name in "cd":
            run(store, collections.Drop(name))
        self.reclaim()
        self.do(Insert(Target("c", 0), records(0, 1, 2)))

    def do(self, command):
        return result_of(*run(self.store, command))

    def target(self):
        with self.store.snapshot() as snapshot:
            return Target("c", snapshot.named_or_empty("c").collection.id)

    def reclaim(self):
        while maintenance.step(self.store):
            pass

    def build(self, _):
        declared = self.do(indexes.DeclareIndex(self.target(), INDEX))
        target, index = Target("c", declared.collection), indexes.being_built(INDEX, declared)
        try:
            if index:
                yield
                self.do(indexes.FillIndex(target, index, b""))
                yield
                self.do(indexes.PublishIndex(target, index))
        except Problem:
            self.do(indexes.AbandonIndex(target.id, index))
            raise

    def redeclare(self, _):
        self.do(indexes.DropIndex("c", "n"))
        yield
        self.reclaim()
        yield
        self.do(indexes.DeclareIndex(self.target(), INDEX))

    def drop(self, _):
        self.do(collections.Drop("c"))
        yield
        self.reclaim()
        yield
        self.do(Insert(self.target(), records(3)))

    def rename(self, _):
        self.do(collections.Rename("c", "d"))
        yield
        self.do(Insert(self.target(), records(4)))
        yield
        self.do(collections.Rename("d", "c", replace=True))

    def load(self, first):
        staged = Target("c", self.do(collections.StageCollection(self.target())).collection)
        try:
            yield
            self.do(Load(staged, records(first, first + 1), False, False))
            yield
            self.do(collections.Publish(staged))
        finally:
            self.do(collections.Unstage(staged))

    def transact(self, first):
        with closing(InteractiveTransaction(self.store, LIMITS, True)) as work:
            for number in (first, first + 1):
                Insert(
                    Target("c", work.named_or_empty("c").collection.id), records(number)
                ).execute(work)
                yield
            self.do(work.commit_command())

    def play(self, names, order):
        jobs = [getattr(self, name)(10 + 10 * number) for number, name in enumerate(names)]
        for number in order:
            try:
                if jobs[number]:
                    next(jobs[number])
            except StopIteration:
                jobs[number] = self.done.add(number)
            except Problem as problem:
                assert problem.code.status in (404, 409), (names, order, problem.detail)
                jobs[number] = None
        assert not any(jobs)
        self.verify(names, order)

    def verify(self, names, order):
        with self.store.snapshot() as snapshot:
            assert not list(checker.check(snapshot)), (names, order)
            live = [snapshot.named(name) for name in snapshot.catalog.live]
            held = [{each.decode(stored)["n"] for _, stored in each.walk()} for each in live]
            has_index = bool(snapshot.named_or_empty("c").collection.definition.live_indexes)
        for number, name in enumerate(names):
            pair, others = (
                {10 + 10 * number, 11 + 10 * number},
                {*names[:number], *names[number + 1 :]},
            )
            found = [pair & each for each in held if pair & each]
            assert found in ([[], [pair]] if number in self.done else [[]]), (names, order)
            if (
                number in self.done
                and others <= {"build", "transact"}
                and name in ("load", "transact")
            ):
                assert found, (names, order)
            if number in self.done and others <= {"build", "transact", "load"} and name == "build":
                assert has_index, (names, order)


JOBS = ("build", "redeclare", "drop", "rename", "load", "transact")


@pytest.fixture
def store(tmp_path):
    # The check reads the whole history, so none is kept.
    with closing(WritableStore(tmp_path, Limits(log_bytes=1), sync_seconds=math.inf)) as store:
        yield store


@pytest.mark.parametrize("names", list(combinations_with_replacement(JOBS, 2)), ids="-".join)
def test_two_jobs_in_every_order(store, names):
    for turns in combinations(range(2 * STEPS), STEPS):
        Script(store).play(names, [int(turn in turns) for turn in range(2 * STEPS)])


def test_four_jobs_in_seeded_orders(store):
    for dice in map(random.Random, range(150)):
        Script(store).play(dice.choices(JOBS, k=4), dice.sample([*range(4)] * STEPS, 4 * STEPS))


def test_a_paused_build_cannot_publish_the_one_that_replaced_it(store):
    script = Script(store)
    first = script.build(0)
    next(first), next(first)
    list(script.redeclare(0))
    with pytest.raises(Problem) as caught:
        next(first)
    assert caught.value.code is Code.INDEX_CONFLICT
    with store.snapshot() as snapshot:
        [index] = snapshot.catalog.named("c").definition.indexes
    assert index.state == "building"
