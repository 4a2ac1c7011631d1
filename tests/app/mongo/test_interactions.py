"""Features that must agree with one another: collations, options, transactions, views and variables."""

import pytest
from pymongo.errors import OperationFailure

from tests.app.mongo.driver import fails, ids, numbered, stored
from tests.support.answers import ok

FOLDED = {"locale": "en", "strength": 2}
POSITIVE = {"n": {"$gt": 0}}


def test_a_collated_index_that_ends_in_id_gives_each_document_once(c):
    c.insert_many({"_id": f"{'aB'[n % 2]}{n}", "b": 1} for n in range(3000))
    c.create_index([("b", 1), ("_id", 1)], collation=FOLDED)
    found = ids(c.find(collation=FOLDED).sort("b"))
    assert len(found) == len(set(found)) == 3000


def test_a_collection_made_in_a_transaction_has_its_options(own):
    db = own.database
    with db.client.start_session() as session, session.start_transaction():
        db.create_collection(own.name, validator=POSITIVE, collation=FOLDED, session=session)
    with db.client.start_session() as session, session.start_transaction():
        own.create_index("n", session=session)
        own.insert_one({"_id": "a", "n": 1}, session=session)
    with fails(121):
        own.insert_one({"n": -1})
    with fails(11000):
        own.insert_one({"_id": "A", "n": 1})
    assert list(own.index_information()) == ["_id_", "n_1"]


def test_a_transaction_cannot_write_to_a_capped_collection(mongo, db, c):
    db.create_collection(c.name, capped=True, size=4096)
    with mongo.start_session() as session, fails(263), session.start_transaction():
        c.insert_one({}, session=session)


def test_a_new_validator_conflicts_with_an_open_transaction(own):
    own.insert_one({"n": 1})
    with own.database.client.start_session() as session:
        session.start_transaction()
        own.insert_one({"n": -1}, session=session)
        own.database.command("collMod", own.name, validator=POSITIVE)
        with fails(112):
            session.commit_transaction()


def test_a_view_follows_the_natural_order_backwards_and_is_not_renamed_over(db, c):
    db.create_collection(c.name, capped=True, size=4096).insert_many({"_id": n} for n in (2, 3, 1))
    view = db.create_collection(c.view.name, viewOn=c.name, pipeline=[])
    assert ids(view.find().sort("$natural", -1)) == [1, 3, 2]
    with fails(48):
        c.rename(view.name, dropTarget=True)


def test_a_refused_change_of_options_changes_no_index(db, c):
    c.create_index("k")
    with fails(2):
        db.command("collMod", c.name, index={"name": "k_1", "hidden": True}, validator={"$bad": 1})
    assert "hidden" not in c.index_information()["k_1"]


def test_variables_reach_merge_and_geo_near(c):
    c.insert_many({"_id": n, "at": [n, 0]} for n in range(3))
    c.create_index([("at", "2dsphere")])
    nearest = {
        "near": {"type": "Point", "coordinates": "$$at"},
        "distanceField": "far",
        "minDistance": 150_000,
    }
    join = {"from": c.name, "let": {"at": "$at"}, "pipeline": [{"$geoNear": nearest}], "as": "far"}
    assert [ids(it["far"]) for it in c.aggregate([{"$sort": {"_id": 1}}, {"$lookup": join}])] == [
        [2],
        [],
        [0],
    ]
    c.other.insert_many(numbered(3))
    c.aggregate(
        [{"$merge": {"into": c.other.name, "whenMatched": [{"$set": {"n": "$$n"}}]}}], let={"n": 7}
    )
    assert stored(c.other) == numbered(3, n=7)


def test_over_http_an_export_is_collated_and_an_id_is_exact(wire, own, path):
    own.database.create_collection(own.name, collation=FOLDED).insert_one({"_id": "B", "s": "X"})
    assert wire.client.get(f"{path}/export", params={"filter": '{"s": "x"}'}).json()["_id"] == "B"
    operations = [{"op": "delete", "collection": own.full_name, "id": id} for id in "bB"]
    answer = ok(wire.client.post("/v1/transaction", json={"operations": operations}))
    assert answer["results"] == [{"deleted": 0}, {"deleted": 1}]


def test_inputs_that_would_take_long_or_much_memory_end_quickly(own):
    own.create_index([("t", "text")])
    own.insert_one({"_id": 1, "t": "y" * 8_000_000, "x": 1e17})
    assert ids(own.find({"$text": {"$search": "y" * 8_000_000}}, {"_id": 1})) == [1]
    with pytest.raises(OperationFailure, match="too small"):
        own.aggregate(
            [{"$densify": {"field": "x", "range": {"step": 0.001, "bounds": [1e17, 2e17]}}}]
        )
    own.other.create_index("$**")
    with pytest.raises(OperationFailure, match="MiB of paths"):
        own.other.insert_one({"k" * 100_000: list(range(10_000))})
