"""MongoDB's shell runs unchanged."""

import json
import re
from pathlib import Path

import pytest

from tests.compat.clients.packages import run

pytestmark = pytest.mark.compat

OFFLINE = {"enableTelemetry": False, "updateURL": "", "snippetIndexSourceURLs": ""}
KEYS = {role: f"the-{role}-key-of-this-test-0123456789" for role in ("admin", "write", "read")}
FILL = "db.items.insertMany(Array.from({length: 300}, (_, n) => ({_id: n, shelf: n % 30})))"


@pytest.fixture
def mongosh(node_environment, tmp_path):
    """Run lines in a shell that has a home of its own, and contacts nothing but the server."""
    config = tmp_path / "home" / ".mongodb" / "mongosh" / "config"
    config.parent.mkdir(parents=True)
    config.write_text(json.dumps(OFFLINE))
    environment = node_environment | {
        "HOME": str(tmp_path / "home"),
        "MONGOSH_FORCE_DISABLE_TELEMETRY_FOR_TESTING": "1",
    }
    program = Path(environment["NODE_PATH"], "mongosh", "bin", "mongosh.js")

    def shell(url, *lines, options=(), typed=False):
        command = ["node", program, url, *options]
        if typed:
            return run(command, env=environment, input="\n".join([*lines, "exit\n"]))
        command += ["--json=relaxed", *(f"--eval={line}" for line in lines)]
        return json.loads(run(command, env=environment))

    return shell


def test_a_session_at_the_prompt(wire, mongosh):
    lines = ["use typed", FILL, "show dbs", "show collections", "db.items.find().sort({_id: 1})"]
    screen = mongosh(wire.mongo_url, *lines, "it", "db.stats()", typed=True)
    assert re.search(r"Using MongoDB:\s+8\.0\.", screen)
    assert re.search(r"\btyped +[\d.]+ \w*B$", screen, re.MULTILINE)
    assert re.search(r"\bitems$", screen, re.MULTILINE)
    assert re.findall(r"_id: (\d+), shelf", screen) == [str(n) for n in range(40)]
    assert "objects: 300" in screen or "objects: Long('300')" in screen
    assert "Error" not in screen


def test_crud(wire, mongosh):
    seen = mongosh(
        f"{wire.mongo_url}/crud",
        FILL,
        """[
            db.items.updateMany({shelf: 1}, {$set: {price: NumberDecimal("1.10")}}).modifiedCount,
            db.items.replaceOne({_id: 300}, {shelf: 1}, {upsert: true}).upsertedCount,
            db.items.findOneAndUpdate({_id: 1}, {$inc: {shelf: 1}}, {returnDocument: "after"}),
            db.items.deleteMany({shelf: {$gt: 2}}).deletedCount,
            db.items.distinct("shelf"),
            db.items.countDocuments({shelf: 1}),
            db.items.aggregate([{$sortByCount: "$shelf"}, {$limit: 1}]).toArray(),
            db.items.drop(),
            db.getCollectionNames(),
        ]""",
    )
    changed = {"_id": 1, "shelf": 2, "price": {"$numberDecimal": "1.10"}}
    assert seen == [10, 1, changed, 270, [0, 1, 2], 10, [{"_id": 2, "count": 11}], True, []]


def test_indexes_statistics_and_plans(wire, mongosh):
    seen = mongosh(
        f"{wire.mongo_url}/plans",
        FILL,
        """({
            before: db.items.find({shelf: 7}).explain("executionStats"),
            name: db.items.createIndex({shelf: 1}),
            indexes: db.items.getIndexes(),
            after: db.items.find({shelf: 7}).explain("executionStats"),
            stats: db.items.stats(),
            dropped: db.items.dropIndex("shelf_1").ok,
            left: db.items.getIndexKeys(),
        })""",
    )
    assert seen["name"] == "shelf_1"
    assert [index["key"] for index in seen["indexes"]] == [{"_id": 1}, {"shelf": 1}]
    for moment, stage, examined in [("before", "COLLSCAN", 300), ("after", "IXSCAN", 10)]:
        assert stage in json.dumps(seen[moment]["queryPlanner"]["winningPlan"])
        counts = seen[moment]["executionStats"]
        assert (counts["nReturned"], counts["totalDocsExamined"]) == (10, examined)
    assert (seen["dropped"], seen["left"]) == (1, [{"_id": 1}])
    stats = seen["stats"]
    assert (stats["ns"], stats["count"], stats["nindexes"]) == ("plans.items", 300, 2)
    assert stats["size"] > 0
    assert stats["indexSizes"].keys() == {"_id_", "shelf_1"}


def test_a_key_is_the_password_of_its_role(start, mongosh):
    settings = {f"LODESTORE_{role.upper()}_KEY": key for role, key in KEYS.items()}
    url = start("--mongo-port", 0, env=settings).mongo_url

    def signed_in(role, *lines, key=None):
        options = ["--username", role, "--password", key or KEYS[role]]
        return mongosh(f"{url}/keyed?authSource=admin", *lines, options=options)

    assert signed_in("admin", FILL, "db.items.countDocuments()") == 300
    refusal = "let code; try { db.items.deleteMany({}) } catch (error) { code = error.code }"
    assert signed_in("read", refusal, "[code, db.items.countDocuments()]") == [13, 300]
    with pytest.raises(AssertionError, match="Authentication failed"):
        signed_in("admin", "db.items.countDocuments()", key=KEYS["read"])
