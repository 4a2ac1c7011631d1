"""Which stages only count their input, so that the planner need not read it."""

from contextlib import closing

import pytest

from storage.read.pipeline import context_for
from storage.spill import Room
from storage.write.limits import Limits
from storage.write.store import WritableStore


@pytest.mark.parametrize(
    ("raw", "counted"),
    [
        ({"$count": "n"}, {"n": 3}),
        ({"$group": {"_id": None, "a": {"$sum": 1}}}, {"_id": None, "a": 3}),
        ({"$group": {"a": {"$sum": 1}, "_id": 7, "b": {"$sum": 1}}}, {"_id": 7, "a": 3, "b": 3}),
        ({"$group": {"_id": "$x", "a": {"$sum": 1}}}, None),
        ({"$group": {"_id": None, "a": {"$sum": 2}}}, None),
        ({"$group": {"_id": None, "a": {"$sum": 1.0}}}, None),
        ({"$group": {"_id": None, "a": {"$sum": True}}}, None),
    ],
)
def test_a_stage_that_only_counts_makes_its_output_from_the_count(tmp_path, raw, counted):
    with closing(WritableStore(tmp_path, Limits())) as store, store.snapshot() as snapshot:
        context = context_for(snapshot, "default", Room(1 << 20, tmp_path, 0))
        [stage] = context.parse(context, [raw])
        assert (stage.from_count and stage.from_count(3)) == counted
        if counted:
            assert list(stage.run(iter([{}] * 3))) == [counted]
