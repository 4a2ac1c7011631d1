"""The kernels that read a folder answer or raise when its tables are damaged, and never panic."""

from contextlib import closing, suppress
from types import SimpleNamespace

import pytest

from native import kernels
from schemas.errors import Problem
from schemas.indexes import CreateIndex
from storage.engine import tables
from storage.engine.environment import after
from storage.engine.store import Snapshot
from storage.query.filter.matcher import compile_filter
from storage.query.filter.parser import parse_filter
from storage.write.commands.indexes import DeclareIndex
from tests.native.harm import NETWORK, REFUSALS, ROUNDS, Harm, predicate, top, word
from tests.support.mutation import rounds
from tests.support.stores import SCHEMAS, TARGETS, create, insert, run


def uses_of(records, harm):
    kernel, name, totals = records.kernel, records.collection.name, records.totals
    key, reader = insert(name, 1).records[0].key, kernels.Reader(records.kernel)
    matcher = compile_filter(parse_filter({"region": {"$in": ["r", 1]}, "radius": {"$lt": 2}}))
    sort = kernels.SortKey([("radius", True)], None, None)

    def walk():
        ranges, dice = harm([(b"", key), (key, b"\xff")]), harm.dice
        index, residual = dice.choice([None, 0, 1]), dice.choice([None, matcher])
        reverse, *covers = (dice.random() < 0.5 for _ in range(3))
        return reader.walk(index, [(b"", ranges)], reverse, residual, tuple(covers), ranges)

    def put():
        record = insert(name, harm.dice.randrange(400), region="new").records[0]
        record.key, record.body, record.symbols = map(
            harm, (record.key, record.body, record.symbols)
        )
        kernel.put(totals, record, harm(9), harm.dice.random() < 0.5, harm(9999))
        kernel.insert(totals, [record], harm(9), harm(9999))

    def page():
        projection = harm.dice.choice([None, kernels.Projection(harm(["region", "a.b"]), True)])
        reader.page(walk(), harm((1, 9, 999)), True, harm.dice.random() < 0.5, projection)

    def layers():
        index = harm.dice.choice([None, 0, 1])
        return kernels.Layers([(name, kernel, index, harm("cidr"))] * harm.dice.choice([1, 2]))

    def flatten():
        flags = {flag: harm.dice.random() < 0.5 for flag in ("nests", "collapses")}
        tests = {"record_filter": None, "filter": matcher, "projection": None}
        options = SimpleNamespace(holes=harm([(0, 9)]), **flags, **tests)
        kernels.Flattened(layers(), options, int).take(harm(99_999))

    def scan():
        return kernels.Scan(kernel, harm(totals.rows), predicate(harm), int, lambda _: None)

    uses = [
        lambda: kernel.json(harm(kernel.get(harm(key)))),
        lambda: kernel.decode(harm(kernel.numbered(harm(3)))),
        lambda: kernel.inserted(harm(kernel.number(harm(key))), harm(False), harm(999)),
        lambda: kernel.count(harm(0), harm([(b"", key)]), harm(99)),
        lambda: records.mender.verify((tables.INDEXES, harm(0)), harm(b""), harm(999)),
        lambda: records.mender.verify_documents(),
        lambda: records.mender.clear_unused(records.mender.verify_records(harm(0), harm(9999))[1]),
        lambda: records.start_rebuilding((tables.KEYS, 0)) or records.refill(harm(99_999)),
        lambda: kernels.is_settled(harm(key), harm(kernels.seal(bytes(8), key))),
        lambda: reader.position(sort, kernels.Match(harm(key))),
        lambda: [reader.decode(match, None) for match in walk()],
        lambda: walk().count(),
        lambda: walk().top(sort, harm(key), harm(3), harm(99)),
        page,
        put,
        lambda: kernel.delete(totals, harm(key)),
        lambda: kernel.backfill(harm(0), harm([key]), harm(1000)),
        kernel.flush,
        lambda: kernel.settle(harm(9999), harm(9999)),
    ]
    of_rows = [
        lambda: kernel.bson(harm(kernel.look_up(None, NETWORK))),
        lambda: layers().answer(harm("10.0.1.1"), False, None),
        lambda: layers().answers(harm(["10.0.2.1", "10.0.1.1"]), True, None, harm(999), int),
        lambda: layers().body(NETWORK),
        flatten,
        lambda: kernel.symbol_number(harm(kernel.symbol_text(harm(1)))),
        lambda: scan().count(),
        lambda: scan().share(harm(2)),
        lambda: scan().numbers(),
        lambda: scan().select(top(harm)),
        lambda: scan().group([word(harm)], [(harm("$avg"), word(harm), harm(772))], lambda _: None),
    ]
    return of_rows * (name == "geo") + uses


@pytest.mark.parser
@pytest.mark.parametrize("name", SCHEMAS)
def test_damaged_tables_are_answered_or_refused(tmp_path, name):
    """Half of the damage gets a right checksum, so that it reaches the code behind that check."""
    answered, prefix = set(), TARGETS[name].id.to_bytes(4)
    own = (
        [tables.BLOCKS, tables.SYMBOLS, tables.SYMBOL_NUMBERS]
        if name == "geo"
        else [tables.DOCUMENTS]
    )
    with closing(create(tmp_path)) as store:
        for index in (
            {"keys": {"region": 1, "radius": -1}},
            {"keys": {"cidr": 1}, "clustering": True},
        ):
            run(store, DeclareIndex(TARGETS[name], CreateIndex(**index).definition()))
        for numbers in (range(0, 400, 2), range(1, 400, 50)):
            run(store, insert(name, *numbers, region="r", radius=1.5))
        for seed in rounds(ROUNDS):
            harm, txn = Harm(seed), store.environment.begin(write=True)
            table = harm.dice.choice([*own, tables.KEYS, tables.INDEXES, tables.TOTALS])
            entries = [(k, bytes(v)) for k, v in txn.scan(table, prefix + b"\0", after(prefix))]
            key, value = harm.dice.choice(entries)
            covered = b"" if table == tables.BLOCKS else key[:9]
            value = (
                kernels.seal(harm.always(value[:-4]), covered) if seed % 2 else harm.always(value)
            )
            txn.put(table, prefix + harm(key[4:]) + b"\0" * (not key[4:]), value)
            with suppress(ValueError, Problem):  # The harm may have hit the collection's totals.
                records = Snapshot(store, txn, store.committed_catalog(txn)).named(name)
                for number, use in enumerate(uses_of(records, harm)):
                    with suppress(*REFUSALS):
                        use()
                        answered.add(number)
            txn.abort()
    assert len(answered) == number + 1
