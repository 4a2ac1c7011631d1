"""The descriptions that the commands which define collections keep as their outcomes."""

from contextlib import closing

from schemas.definitions import Options
from schemas.placement import Group, Placement
from storage.codec import documents
from storage.write.commands.collections import Create
from storage.write.commands.groups import Enlist
from tests.support.stores import create, run


def test_a_new_sharded_collection_is_described_as_empty_in_every_group(tmp_path):
    command = Create("wide", options=Options(placement=Placement(sharded=True)))
    with closing(create(tmp_path)) as store:
        _, result = run(store, Enlist("b", Group(0, "epoch"), 0), command)
    empty = {"count": 0, "bytes": 0}
    assert documents.unpack(result.document)["shards"] == {"b": empty, "main": empty}
