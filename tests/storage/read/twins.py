"""Random documents, indexes and queries, for a collection with indexes and a twin with none."""

import random

import orjson

from schemas import extjson
from schemas.api.requests import Find
from schemas.errors import Code
from schemas.fields import Schema
from schemas.indexes import CreateIndex
from storage.read.find import Search, find
from storage.read.selection import Selection
from storage.write.commands.documents import Save
from storage.write.commands.target import pack_request
from storage.write.commands.updates import DeleteWhere, UpdateWhere, Where
from storage.write.outcomes import Refusal
from tests.support import stores

LONG = "x" * 600
SCALARS = [None, True, 0, 1, 1.0, -0.0, 2, 2.5, 3, 2**60 + 1, "", "a", "ab", "b", LONG, LONG + "a"]
SCALARS += extjson.loads(
    b'[{"$numberLong": "2"}, {"$numberDouble": "NaN"}, {"$date": 5}, {"$minKey": 1}]'
)
NETWORKS = ["0.0.0.0/0", "10.0.0.0/8", "10.1.0.0/16", "10.1.2.3", "9.0.0.0/8", "2001:db8::/32"]
TYPED = {
    "a": ("int32", [0, 1, 2, 3]),
    "b": ("symbol", ["", "a", "ab", "b"]),
    "c": ("float64", [-0.0, 1.0, 2.5]),
    "net": ("cidr", NETWORKS),
}
SCHEMA = Schema.model_validate(
    {"fields": {name: {"type": type, "optional": True} for name, (type, _) in TYPED.items()}}
)


class Dice(random.Random):
    def __init__(self, seed):
        super().__init__(seed)
        #: The ids of the documents lie below this.
        self.ids = 60
        self.typed = seed % 4 == 0
        self.arrays = seed % 4 > 1
        self.paths = list(TYPED) if self.typed else ["a", "b", "c", "o.x", "o.y", "a.0"]
        self.paths = self.sample(self.paths, 3)

    def value(self, path, depth=0):
        if self.typed and path in TYPED:
            return self.choice(TYPED[path][1])
        if path == "_id":
            return self.randrange(self.ids)
        if self.arrays and depth < 2 and self.random() < 0.2:
            return [self.value(path, depth + 1) for _ in range(self.randrange(4))]
        return self.choice([*SCALARS, {"k": 1}]) if self.random() < 0.5 else self.randrange(3)

    def document(self, id):
        names = list(TYPED) if self.typed else ["a", "b", "c"]
        fields = {n: self.value(n) for n in self.sample(names, len(names)) if self.random() < 0.85}
        if not self.typed and self.random() < 0.8:
            inner = [
                {n: self.value(n) for n in self.sample("xy", self.randint(1, 2))} for _ in range(2)
            ]
            fields["o"] = inner if self.arrays and self.random() < 0.4 else inner[0]
        return {"_id": id, **fields}

    def condition(self, path):
        op = self.choice(["$eq", "$eq", "$eq", "$in", "$gt", "$gte", "$lt", "$lte", "$ne", "other"])
        if op == "$in":
            return {op: [self.value(path) for _ in range(self.randrange(4))]}
        if op != "other":
            return {op: self.value(path)}
        if path == "net":
            return {self.choice(["$contains", "$within", "$overlaps"]): self.value(path)}
        return self.choice(
            [
                {"$exists": self.random() < 0.7},
                {"$regex": self.choice(["^a", "^x{3}", "^" + LONG, "b$"])},
                {"$gt": 0, "$lt": 3},
                {"$not": {"$gt": self.value(path)}},
                {"$elemMatch": {"$gt": 0, "$lte": 2}},
            ]
        )

    def filter(self, depth=0):
        paths = self.sample([*self.paths, *self.paths, "_id"], self.choice([0, 1, 1, 1, 2, 2]))
        filter = {path: self.condition(path) for path in paths}
        if depth == 0 and self.random() < 0.2:
            filter["$or"] = [self.filter(1), self.filter(1)]
        if self.arrays and self.random() < 0.05:
            filter["o"] = {"$elemMatch": {"x": self.condition("x"), "y": self.condition("y")}}
        return filter

    def keys(self, most):
        paths = self.sample([*self.paths, "_id"], self.randint(1, most))
        return {path: self.choice([1, -1]) for path in paths}

    def index(self, number):
        index = {"keys": self.keys(3), "name": f"i{number}", "clustering": self.random() < 0.2}
        option = self.random()
        if option < 0.15:
            index["sparse"] = True
        elif option < 0.3:
            index["partial_filter"] = {self.paths[0]: self.choice([{"$exists": True}, {"$gt": 0}])}
        return CreateIndex.model_validate(index).definition()


def run(store, command):
    return stores.run(store, command)[0]


def answer(records, request):
    documents, cursor = [], None
    while True:
        query = Find(**request)
        search = Search(query.filter, query.sort, query.projection, query.hint)
        page = find(records, search, cursor, query.skip, query.limit, 1 << 30)
        documents += page.documents
        if (cursor := page.next) is None:
            return documents, page.selection.explain()["index"]


def change(dice, store, targets):
    """Make one change to both collections, unless an index refuses it."""
    with store.snapshot() as snapshot:
        codec = snapshot.catalog.named("plain").codec
    one = Where.of({"_id": dice.randrange(dice.ids)}, many=True)
    path = dice.choice([path for path in dice.paths if path != "a.0"])
    update = dice.choice([{"$set": {path: dice.value(path)}}, {"$unset": {path: 1}}])
    record = codec.encode(dice.document(dice.randrange(dice.ids)))[1]
    command = dice.choice(
        [lambda target: Save(target, record)] * 3
        + [lambda target: UpdateWhere(target, one, pack_request([update, None]), False)] * 2
        + [lambda target: DeleteWhere(target, one)]
    )
    if not isinstance(outcome := run(store, command(targets[0])), Refusal):
        assert run(store, command(targets[1])).count == outcome.count
    else:
        assert outcome.code is not Code.INTERNAL


def compare(dice, snapshot):
    """Return whether the query matched something by way of an index."""
    indexed, plain = snapshot.named("indexed"), snapshot.named("plain")
    request = {"filter": dice.filter(), "limit": dice.choice([1, 3, 100]) * dice.ids // 60}
    names = [index.definition.name for index in indexed.indexes()]
    if dice.random() < 0.6:
        request["sort"] = dice.keys(1 if dice.arrays else 3)
    if dice.random() < 0.4:
        request["projection"] = dict.fromkeys(
            dice.sample([p for p in dice.paths if p != "a.0"], 2), 1
        )
    expected, _ = answer(plain, request)
    whole = [
        i.definition.name
        for i in indexed.indexes()
        if i.definition.state == "live"
        and i.codec.computed is None
        and not (i.definition.sparse or i.codec.partial)
    ]
    used = None
    for hint in (*whole, None):
        found, used = answer(indexed, request | {"hint": hint})
        assert found == expected if "sort" in request else sorted(found) == sorted(expected), (
            request,
            hint,
        )
    assert Selection(indexed, request["filter"]).count() == len(expected), request
    assert len({orjson.loads(text)["_id"] for text in expected}) == len(expected)
    return bool(expected) and used in names
