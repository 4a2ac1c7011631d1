"""Every kind of index agrees with a scan while writes, merges, builds and kills are interleaved."""

import math
import os
from collections import Counter

import pytest
from bson.datetime_ms import DatetimeMS
from msgspec.structs import replace

from app.admin.folder import open_for_writing
from schemas.indexes import CreateIndex
from storage.admin import checker
from storage.engine.catalog import codec_for, schema_bytes
from storage.engine.environment import DEFAULT_MAP_BYTES
from storage.query.collation import collating, collation_of, spec_of
from storage.write import maintenance
from storage.write.commands import indexes
from storage.write.commands.collections import Create
from storage.write.commands.documents import Save
from storage.write.commands.indexes import (
    DeclareIndex,
    DropIndex,
    FillIndex,
    PublishIndex,
    being_built,
)
from storage.write.commands.target import DocumentRef, Target
from storage.write.commands.updates import DeleteWhere, Where
from storage.write.outcomes import Refusal, result_of
from storage.write.store import WritableStore
from tests.storage.read.twins import SCHEMA, Dice, answer, change, compare, run
from tests.support import stores

SEEDS = int(os.environ.get("LODESTORE_SEEDS", 40)) // 10
TARGETS = [Target("indexed", 1), Target("plain", 2)]
CASELESS = {"locale": "en", "strength": 2}


def triangle(x, y, side):
    return {"type": "Polygon", "coordinates": [[[x, y], [x + side, y], [x, y + side], [x, y]]]}


#: These are the kinds of index that `Dice.index` does not make, each with a filter that it serves.
OTHER_KINDS = [
    ({"keys": {"u": 1}, "unique": True, "sparse": True}, {"u": {"$gt": "u5"}}),
    ({"keys": {"until": -1}, "expire_after_seconds": 9}, {"until": {"$gt": DatetimeMS(5 << 44)}}),
    ({"keys": {"at": "2dsphere"}}, {"at": {"$geoWithin": {"$box": [[0, 0], [20, 9]]}}}),
    (
        {"keys": {"area": "2dsphere"}},
        {"area": {"$geoIntersects": {"$geometry": triangle(0, 0, 15)}}},
    ),
    (
        {"keys": {"at": "2d"}, "min": -50, "max": 50},
        {"at": {"$geoWithin": {"$center": [[5, 5], 12]}}},
    ),
    ({"keys": {"u": "hashed"}}, {"u": {"$in": ["taken", None]}}),
    ({"keys": {"tags.$**": 1}}, {"tags.k1": {"$gte": 5}}),
    ({"keys": {"words": -1}, "collation": CASELESS}, {"words": {"$lt": "Dog"}}),
    ({"keys": {"words": "text"}}, {"$text": {"$search": "dog"}}),
]


def definition_of(index):
    return CreateIndex(**index).definition(
        spec_of(index["collation"]) if "collation" in index else None
    )


class Model:
    def __init__(self, folder, seed, tally):
        self.dice, self.tally = Dice(seed), tally
        self.dice.ids = 1500
        self.schema = schema_bytes(SCHEMA if self.dice.typed else None)
        self.store = WritableStore(folder, stores.LIMITS)
        #: Each unfinished index has the key at which its build goes on.
        self.builds = {}
        self.waiting = [self.dice.index(number) for number in range(9)]
        if not self.dice.typed:
            self.waiting += [definition_of(index) for index, _ in OTHER_KINDS]
        for target in TARGETS:
            result_of(run(self.store, Create(target.name, self.schema)))

    def write_many(self):
        dice, commands = self.dice, []
        with self.store.snapshot() as snapshot:
            clashes = 0.02 * ("u_1" in snapshot.named("indexed").collection.index_numbers)
        for id in dice.sample(range(dice.ids), dice.choice([5, 60, 300])):
            document = dice.document(id)
            if not dice.typed:
                document["u"] = "taken" if dice.random() < clashes else f"u{dice.random() * 9:<90}"
                document["until"] = DatetimeMS(dice.randrange(1, 9) << 44)
                document["at"] = [dice.uniform(-40, 40), dice.uniform(-40, 40)]
                document["area"] = triangle(*document["at"], 10 ** dice.uniform(-3, 1.5))
                document["tags"] = {f"k{dice.randrange(3)}": [dice.randrange(9), 0]}
                document["words"] = " ".join(
                    dice.choices(["cat", "Cats", "dog", "DOGS", "eel"], k=2)
                )
            record = codec_for(self.schema).encode(document)[1]
            commands.append(Save(TARGETS[0], record, DocumentRef(record.key)))
        outcomes = zip(commands, stores.run(self.store, *commands), strict=True)
        kept = [command for command, outcome in outcomes if not isinstance(outcome, Refusal)]
        stores.run(self.store, *(replace(command, target=TARGETS[1]) for command in kept))

    def write_one(self):
        change(self.dice, self.store, TARGETS)

    def delete_many(self):
        where = Where.of({"_id": {"$mod": [7, self.dice.randrange(7)]}}, many=True)
        one, other = stores.run(self.store, *(DeleteWhere(target, where) for target in TARGETS))
        assert one.count == other.count

    def declare(self):
        if self.waiting:
            index = self.waiting.pop()
            outcome = run(self.store, DeclareIndex(TARGETS[0], index))
            if not isinstance(outcome, Refusal) and outcome.building is not None:
                self.builds[being_built(index, outcome)] = b""

    def build(self):
        for index, start in list(self.builds.items()):
            outcome = run(self.store, FillIndex(TARGETS[0], index, start))
            self.builds[index] = not isinstance(outcome, Refusal) and outcome.document
            if not self.builds[index]:
                del self.builds[index]
                failed = isinstance(outcome, Refusal)
                ending = (
                    DropIndex("indexed", index.name) if failed else PublishIndex(TARGETS[0], index)
                )
                result_of(run(self.store, ending))
                self.tally["built"] += not failed

    def merge(self):
        self.store.busy_at = -math.inf
        self.tally["merged"] += maintenance.step(self.store)

    def kill(self):
        stores.kill(self.store)
        self.store = open_for_writing(
            self.store.environment.folder, stores.LIMITS, DEFAULT_MAP_BYTES
        )

    def verify(self):
        with self.store.snapshot() as snapshot:
            self.tally["used"] += sum(compare(self.dice, snapshot) for _ in range(2))
            indexed, plain = (snapshot.named(target.name) for target in TARGETS)
            live = {index.name for index in indexed.collection.definition.live_indexes}
            for index, filter in OTHER_KINDS:
                definition = definition_of(index)
                if (name := definition.name) not in live:
                    continue
                request = {"filter": filter, "sort": {"_id": 1}, "limit": 1000}
                hinted = request if definition.text else request | {"hint": name}
                if definition.text:
                    request = request | {"filter": {"words": {"$regex": "(?i)dog"}}}
                with collating(collation_of(definition.collation or b"")):
                    assert answer(indexed, hinted)[0] == answer(plain, request)[0]
                self.tally[name] += 1
            numbers = indexed.collection.index_numbers.values()
            self.tally["in runs"] += any(indexed.kernel.size(number)[1] > 2 for number in numbers)


@pytest.mark.slow
def test_indexes_agree_with_a_scan(tmp_path, monkeypatch):
    for name, value in (("_STEP_RECORDS", 300), ("_FILL_SECONDS", 0)):
        monkeypatch.setattr(indexes, name, value)
    monkeypatch.setattr(maintenance, "_TREE_STEP_BYTES", 20_000)
    steps = {"write_many": 6, "write_one": 4, "delete_many": 1, "declare": 3, "build": 6}
    steps |= {"merge": 4, "kill": 1, "verify": 3}
    tally = Counter()
    for seed in range(SEEDS):
        (folder := tmp_path / str(seed)).mkdir()
        model = Model(folder, seed, tally)
        for step in model.dice.choices(list(steps), list(steps.values()), k=160):
            getattr(model, step)()
        with model.store.snapshot() as snapshot:
            assert not list(checker.check(snapshot))
        model.store.close()
    assert len(+tally) == 4 + len(OTHER_KINDS), tally
