"""An interactive transaction's checks, under interleavings that a client cannot arrange."""

from contextlib import closing

from schemas.errors import Code
from storage.read.selection import Selection
from storage.write.commands.collections import Create, Rename
from storage.write.commands.documents import Insert
from storage.write.commands.target import Target
from storage.write.interactive import InteractiveTransaction
from tests.support.stores import LIMITS, create, encode, insert, run


def test_a_search_of_a_missing_collection_conflicts_with_one_renamed_into_its_place(tmp_path):
    with (
        closing(create(tmp_path)) as store,
        closing(InteractiveTransaction(store, LIMITS, True)) as work,
    ):
        assert Selection(work.named_or_empty("x"), {"a": 1}).count() == 0
        insert("plain", 0).execute(work)
        run(
            store,
            Create("other"),
            Insert(Target("other", 3), [encode("plain", n, a=1) for n in range(300)]),
        )
        command = work.commit_command()
        assert run(store, Rename("other", "x", False), command)[1].code is Code.EXPECTATION_FAILED


def test_large_searches_count_toward_the_memory_and_are_bounded(tmp_path):
    with (
        closing(create(tmp_path)) as store,
        closing(InteractiveTransaction(store, LIMITS, True)) as work,
    ):
        held = []
        for number in range(20):
            Selection(work.named("plain"), {"a": str(number) * 2_000_000}).count()
            held.append(work.held_bytes)
        assert 10 << 20 < max(held) <= 16 << 20
