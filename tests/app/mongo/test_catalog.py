"""Commands on collections, indexes and databases, and those that describe them."""

import pytest
from pymongo import IndexModel
from pymongo.errors import OperationFailure

from tests.app.mongo.driver import fails, ids, numbered, stored
from tests.support.answers import ok


def test_collections_are_created_listed_and_dropped(mongo, name):
    db = mongo[name]
    db.create_collection("a")
    db["b.c"].insert_one({})
    assert sorted(db.list_collection_names()) == ["a", "b.c"]
    (entry,) = db.list_collections(filter={"name": {"$regex": "^b"}})
    assert (entry["name"], entry["type"], entry["options"]) == ("b.c", "collection", {})
    for _ in range(2):
        db.drop_collection("b.c")
    assert (db.list_collection_names(), stored(db["b.c"])) == (["a"], [])


def test_dropping_a_database_spares_one_with_a_longer_name(mongo, name):
    doomed, spared = mongo[name], mongo[f"{name}x"]
    for collection in (doomed.a, doomed.b, spared.a):
        collection.insert_one({"_id": 1})
    (entry,) = mongo.list_databases(filter={"name": name})
    assert entry["sizeOnDisk"] > 0 and not entry["empty"]
    mongo.drop_database(name)
    assert {doomed.name, spared.name} & set(mongo.list_database_names()) == {spared.name}
    assert (doomed.list_collection_names(), stored(spared.a)) == ([], [{"_id": 1}])


def test_a_rename_keeps_documents_and_indexes(db, c):
    c.insert_one({"_id": 1})
    c.create_index("a")
    c.rename(f"{c.name}.new")
    assert stored(c.new) == [{"_id": 1}] and "a_1" in c.new.index_information()
    assert c.name not in db.list_collection_names()


def test_a_rename_replaces_only_when_told(c):
    c.insert_one({"_id": 1})
    c.new.insert_one({"_id": 2})
    with fails(48):
        c.rename(c.new.name)
    c.rename(c.new.name, dropTarget=True)
    assert stored(c.new) == [{"_id": 1}]


def test_some_commands_need_the_collection(db, c):
    c.sibling.insert_one({})
    with fails(26):
        c.rename(c.new.name)
    with fails(26):
        db.command("listIndexes", c.name)
    with fails(26):
        db.command("dropIndexes", c.name, index="a_1")


@pytest.mark.parametrize("bad", ["", "a\0b", "a$b"], ids=repr)
def test_a_bad_name_is_an_invalid_namespace(link, bad):
    assert link.run({"create": bad})["code"] == 73


def test_a_dot_in_a_database_cannot_reach_another(link, c):
    c.inner.insert_one({})
    assert link.run({"find": "inner"}, c.full_name)["code"] == 73


def test_indexes_are_listed_as_they_were_given(c):
    models = [
        IndexModel([("a", 1), ("b", -1)], unique=True),
        IndexModel("c", name="few", sparse=True),
        IndexModel("d", partialFilterExpression={"d": {"$gt": 5}}),
        IndexModel("e", expireAfterSeconds=60),
    ]
    assert c.create_indexes(models) == ["a_1_b_-1", "few", "d_1", "e_1"]
    expected = [{"key": {"_id": 1}, "name": "_id_"}, *(model.document for model in models)]
    listed = {index["name"]: index.to_dict() for index in c.list_indexes()}
    assert listed == {index["name"]: {"v": 2, **index} for index in expected}


def test_an_index_may_be_created_again_but_not_differently(c):
    for _ in range(2):
        c.create_index("a", name="first")
    with fails(85):
        c.create_index("a", name="second")
    with fails(86):
        c.create_index("b", name="first")
    assert list(c.index_information()) == ["_id_", "first"]


def test_a_unique_index_is_not_built_over_duplicates(c):
    c.insert_many(numbered(2, a=1))
    with fails(11000):
        c.create_index("a", unique=True)
    assert list(c.index_information()) == ["_id_"]


def test_indexes_are_dropped_by_name_by_keys_or_all(db, c):
    c.create_indexes([IndexModel(field) for field in "abcd"])
    c.drop_index("a_1")
    db.command("dropIndexes", c.name, index={"b": 1})
    assert sorted(c.index_information()) == ["_id_", "c_1", "d_1"]
    with fails(27):
        c.drop_index("a_1")
    with pytest.raises(OperationFailure):
        c.drop_index("_id_")
    c.drop_indexes()
    assert list(c.index_information()) == ["_id_"]


def test_a_clustering_index_is_the_one_that_http_has(wire, own, path):
    own.insert_many([{"_id": n, "a": -n} for n in range(3)])
    own.create_index("a", clustering=True)
    assert own.index_information()["a_1"]["clustering"] is True
    assert ok(wire.client.get(f"{path}/indexes"))["indexes"][-1]["clustering"] is True
    assert ids(own.find({"a": {"$lt": 0}}, sort=[("a", 1)], hint="a_1")) == [2, 1]


def test_stats_count_what_is_stored(mongo, name):
    db = mongo[name]
    db.a.insert_many(numbered(3, text="x" * 1000))
    db.a.create_index("n")
    db.b.insert_one({})
    stats = db.command("collStats", "a")
    assert (stats["ns"], stats["count"], stats["nindexes"]) == (f"{name}.a", 3, 2)
    assert stats["size"] >= 3000 and set(stats["indexSizes"]) == {"_id_", "n_1"}
    stats = db.command("dbStats")
    assert (stats["db"], stats["collections"], stats["objects"]) == (name, 2, 4)
    assert stats["indexes"] == 3 and stats["dataSize"] >= 3000


def test_server_status_describes_the_server(mongo):
    status = mongo.admin.command("serverStatus")
    assert status["version"] == mongo.server_info()["version"]
    assert status["uptime"] >= 0 and status["connections"]["current"] >= 1


def test_explain_shows_the_index_and_the_work(c):
    c.insert_many([{"a": n, "b": n} for n in range(200)])
    c.create_index("a")
    indexed, scanned = c.find({"a": 7}).explain(), c.find({"b": 7}).explain()
    plan = str(indexed["queryPlanner"]["winningPlan"])
    assert "IXSCAN" in plan and "a_1" in plan
    assert "COLLSCAN" in str(scanned["queryPlanner"]["winningPlan"])
    for explained, examined in ((indexed, 1), (scanned, 200)):
        stats = explained["executionStats"]
        assert (stats["nReturned"], stats["totalDocsExamined"]) == (1, examined)


@pytest.mark.parametrize(
    ("command", "arguments"),
    [
        ("count", {"query": {"a": 1}}),
        ("distinct", {"key": "b", "query": {"a": 1}}),
        ("aggregate", {"pipeline": [{"$match": {"a": 1}}], "cursor": {}}),
        ("update", {"updates": [{"q": {"a": 1}, "u": {"$set": {"b": 1}}}]}),
        ("delete", {"deletes": [{"q": {"a": 1}, "limit": 0}]}),
        ("findAndModify", {"query": {"a": 1}, "remove": True}),
    ],
    ids=lambda value: value if type(value) is str else "",
)
def test_explaining_a_command_does_not_run_it(db, c, command, arguments):
    documents = [{"_id": n, "a": n} for n in range(200)]
    c.insert_many(documents)
    c.create_index("a")
    assert "a_1" in str(db.command("explain", {command: c.name, **arguments}))
    assert stored(c) == documents
