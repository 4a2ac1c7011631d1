"""Commands that share a batch, when one of them runs out of time."""

from contextlib import closing

import pytest

from schemas.errors import Code
from schemas.indexes import IndexDefinition
from storage.write import batch
from storage.write.commands.documents import Insert
from storage.write.commands.indexes import DeclareIndex, FillIndex, being_built
from storage.write.limits import Limits
from tests.support.stores import TARGETS, create, encode, insert, run

PLAIN = TARGETS["plain"]


@pytest.mark.parametrize(
    ("keys", "heavy"),
    [
        (
            (("a", "2dsphere"),),
            [{"type": "Point", "coordinates": [n / 99, 0]} for n in range(9000)],
        ),
        ((("a.0.x", 1),), [{"x": n} for n in range(100_000)]),
    ],
    ids=["places", "a position in a path"],
)
def test_an_insert_that_runs_out_of_time_takes_no_other_with_it(tmp_path, keys, heavy):
    late = Insert(PLAIN, [encode("plain", 1), encode("plain", 2, a=heavy)])
    requests = [batch.WriteRequest(insert("plain", 0)), batch.WriteRequest(late, seconds=0.001)]
    with closing(create(tmp_path)) as store:
        run(store, DeclareIndex(PLAIN, IndexDefinition("a", keys)))
        with store.begin() as transaction:
            batch.execute(transaction, requests, outcomes := [])
            batch.execute(transaction, requests[len(outcomes) :], outcomes)
            store.commit(transaction)
        assert (outcomes[0].count, outcomes[1].code) == (1, Code.TIMEOUT)
        with store.snapshot() as snapshot:
            assert [key for key, _ in snapshot.named("plain").walk()] == [encode("plain", 0).key]


def test_a_step_of_a_build_is_bounded_where_large_documents_stand_together(tmp_path):
    large = [encode("plain", n, a=[f"{n} {m}" for m in range(2000)]) for n in range(200)]
    with closing(create(tmp_path, Limits())) as store:
        run(store, Insert(PLAIN, large), insert("plain", *range(5120, 60_000)))
        index = IndexDefinition("a", (("a", 1),))
        [declared] = run(store, DeclareIndex(PLAIN, index))
        index = being_built(index, declared)
        [step] = run(store, FillIndex(PLAIN, index, b""))
        assert b"" < step.document < max(record.key for record in large)
