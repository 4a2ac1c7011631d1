"""No route and no command takes a key past its collections or its role."""

import json
import re
from contextlib import suppress
from urllib.parse import quote

import pytest
from bson import Int64, json_util
from pymongo.errors import OperationFailure

from app.access import Role
from app.http.openapi.examples import EXAMPLES, Example
from app.http.routes import ROUTES
from app.mongo.commands import COMMANDS
from tests.app.mongo.driver import connect, fails, take, watch
from tests.formats import contents
from tests.support.answers import ok, refused, transact
from tests.support.feeds import caught_up
from tests.support.keys import login, make_key

#: The key reaches the collections of `shop` whose names start with `open`. All else has this word.
SECRET = "classified"
OPEN, HIDDEN, ABSENT = "shop.open", f"shop.{SECRET}", "shop.absent"
SCOPE = ["shop.open*"]
RECORD = {"cidr": "198.51.100.0/24", f"{SECRET}_field": f"{SECRET}_value"}
SCHEMA = {
    "key": "cidr",
    "fields": {"cidr": {"type": "cidr"}, f"{SECRET}_field": {"type": "symbol"}},
}


def path_of(name):
    return f"/v1/collections/{name}"


@pytest.fixture(scope="module", autouse=True)
def unharmed(guarded):
    client = guarded.client
    for name in (HIDDEN, f"{SECRET}_database.c"):
        ok(client.put(path_of(name), json={"schema": SCHEMA}), 201)
        ok(client.post(f"{path_of(name)}/documents", json=RECORD), 201)
        ok(client.post(f"{path_of(name)}/indexes", json={"keys": {f"{SECRET}_field": 1}}), 201)
    ok(client.put(path_of(OPEN), json={"schema": "geo"}), 201)
    ok(client.post(f"{path_of(OPEN)}/documents", json={"cidr": RECORD["cidr"]}), 201)
    joined = [{"$lookup": {"from": SECRET, "pipeline": [], "as": "x"}}]
    ok(client.put(path_of(f"{OPEN}_view"), json={"view": {"on": SECRET}}), 201)
    ok(client.put(path_of(f"{OPEN}_join"), json={"view": {"on": "open", "pipeline": joined}}), 201)
    make_key(client, name=f"{SECRET}_key")

    def outside():
        return {name: it for name, it in contents(client).items() if not name.startswith(OPEN)}

    before = outside()
    yield
    assert outside() == before


@pytest.fixture(scope="module")
def key(guarded):
    return make_key(guarded.client, "admin", SCOPE)


@pytest.fixture(scope="module")
def scoped(guarded, key):
    with guarded.connect(key["key"]) as client:
        yield client


@pytest.fixture(scope="module")
def mongo(guarded, key):
    with connect(guarded.mongo_url, **login(key)) as client:
        yield client


def try_route(client, route, name):
    """Send a route's example, with one name in place of each collection that it names."""
    example = EXAMPLES.get(route.handler.__name__, Example())
    text = json.dumps([example.body, example.parameters])
    text = text.replace("FROM geo", f"FROM {name}")
    body, parameters = json.loads(re.sub(r'"(geo|example\.\w+)"', f'"{name}"', text))
    path = re.sub(r"\{(\w+).*?\}", lambda it: quote(parameters.pop(it[1], "x")), route.path)
    query = {k: json.dumps(v) if isinstance(v, dict) else v for k, v in parameters.items()}
    content = body if isinstance(body, str | None) else json.dumps(body)
    return client.request(route.method, path, params=query, content=content)


@pytest.mark.parametrize("route", ROUTES, ids=lambda route: f"{route.method} {route.path}")
def test_a_route_shows_nothing_outside_the_scope(scoped, route):
    there = try_route(scoped, route, HIDDEN)
    absent = try_route(scoped, route, ABSENT)
    assert SECRET not in there.text + str(there.headers)
    example = EXAMPLES.get(route.handler.__name__, Example())
    is_named = re.search("collection|FROM", json.dumps([example.body, example.parameters]))
    if is_named or route.role is Role.ADMIN:
        assert refused(there, 403, "forbidden") == absent.json()
    assert there.status_code == absent.status_code != 500


@pytest.mark.parametrize("view", ["view", "join"])
def test_a_view_shows_nothing_outside_the_scope(scoped, view):
    for route in ROUTES:
        if route.role is Role.READ:
            answer = try_route(scoped, route, f"{OPEN}_{view}")
            assert answer.status_code != 500 and SECRET not in answer.text, route.path
    path = path_of(f"{OPEN}_{view}")
    refused(scoped.post(f"{path}/find", json={}), 403, "forbidden")
    for answer in (scoped.put(path, json={}), scoped.patch(path, json={"view": {"on": "open"}})):
        assert not answer.is_success and SECRET not in answer.text


@pytest.mark.parametrize("role", ["read", "write"])
def test_a_route_needs_its_role_inside_the_scope(guarded, role):
    with guarded.connect(make_key(guarded.client, role, SCOPE)["key"]) as client:
        for route in ROUTES:
            answer = try_route(client, route, f"{OPEN}_{role}")
            assert (answer.status_code == 403) == (route.role > Role[role.upper()]), route.path


def reaching(name):
    """Each kind of pipeline that reaches a second collection."""
    graph = {"startWith": 1, "connectFromField": "a", "connectToField": "b", "as": "x"}
    stages = [
        {"$lookup": {"from": name, "localField": "a", "foreignField": "b", "as": "x"}},
        {"$lookup": {"from": "open", "pipeline": [{"$unionWith": name}], "as": "x"}},
        {"$facet": {"x": [{"$lookup": {"from": name, "pipeline": [], "as": "x"}}]}},
        {"$graphLookup": {"from": name, **graph}},
        {"$lookupNetwork": {"from": ["open", name], "localField": "a", "as": "x"}},
        {"$unionWith": name},
        {"$out": name},
        {"$out": {"db": f"{name}_database", "coll": "c"}},
        {"$merge": name},
    ]
    return [[stage] for stage in stages]


@pytest.mark.parametrize("name", [SECRET, "absent"])
def test_no_second_collection_is_outside_the_scope(scoped, mongo, name):
    path, other = path_of(OPEN), f"shop.{name}"
    for pipeline in reaching(name):
        refused(scoped.post(f"{path}/aggregate", json={"pipeline": pipeline}), 403, "forbidden")
        with fails(13):
            mongo.shop.open.aggregate(pipeline)
    layers, insert = {"collections": f"{OPEN},{other}"}, {"op": "insert", "document": {}}
    for answer in (
        scoped.get("/v1/lookup/198.51.100.7", params=layers),
        scoped.get("/v1/export", params=layers),
        scoped.post(f"{path}/rename", json={"to": other, "replace": True}),
        scoped.put(f"{path}_new", json={"view": {"on": name}}),
        transact(scoped, insert | {"collection": f"{OPEN}_new"}, insert | {"collection": other}),
    ):
        refused(answer, 403, "forbidden")
    assert scoped.get(f"{path}_new").status_code == 404
    for use in (mongo.shop[name].find_one, mongo.shop[name].insert_one):
        with mongo.start_session() as session, fails(13), session.start_transaction():
            use({}, session=session)


def test_all_jobs_work_inside_the_scope(scoped, mongo):
    for route in filter(lambda it: it.path.startswith("/v1/collections/"), ROUTES):
        assert try_route(scoped, route, f"{OPEN}_jobs").status_code not in (403, 500), route.path
    path = path_of(f"{OPEN}_typed")
    ok(scoped.post(f"{path}/import?schema=geo&mode=replace", content="10.0.0.0/8,US,,,\n"))
    ok(scoped.post(f"{path}/indexes", json={"keys": {"region": 1}}), 201)
    wider = ok(scoped.get(path))["schema"]
    wider["fields"]["more"] = {"type": "bool", "default": True}
    ok(scoped.patch(path, json={"schema": wider}))
    for sink in ("$out", "$merge"):
        mongo.shop.open_typed.aggregate([{"$project": {"more": 1}}, {sink: "open_copy"}])
    with mongo.start_session() as session, session.start_transaction():
        mongo.shop.open_copy.update_one({}, {"$set": {"n": 1}}, session=session)
    assert list(mongo.shop.open_copy.find()) == [{"_id": "10.0.0.0/8", "more": True, "n": 1}]


def test_a_token_of_another_feed_opens_nothing(admin, scoped):
    hidden, own = (caught_up(admin, path_of(name))[1].split("-") for name in (HIDDEN, OPEN))
    forged = "-".join([own[0], "1", hidden[2], own[3]])
    answer = scoped.get(f"{path_of(OPEN)}/changes", params={"after": forged, "follow": False})
    assert not answer.is_success and SECRET not in answer.text


def test_wide_change_streams_leave_out_the_rest(admin, mongo):
    with watch(mongo) as everything, watch(mongo.shop) as shop:
        ok(admin.post(f"{path_of(HIDDEN)}_brief/documents", json={}), 201)
        ok(admin.delete(f"{path_of(HIDDEN)}_brief"), 204)
        mongo.shop.open_moved.insert_one({"_id": 1})
        ok(admin.post(f"{path_of(OPEN)}_moved/rename", json={"to": f"{HIDDEN}_moved"}))
        ok(admin.delete(f"{path_of(HIDDEN)}_moved"), 204)
        for stream in (everything, shop):
            events = take(stream, 2)
            assert [it["operationType"] for it in events] == ["insert", "drop"]
            assert SECRET not in str(events)


def commands(name):
    """Each command's arguments. Those of the first group name a collection."""
    write = {"q": {}, "u": {"$set": {"a": 1}}, "upsert": True}
    named = {
        **{
            it: {}
            for it in ("find", "count", "collStats", "validate", "listIndexes", "create", "drop")
        },
        "distinct": {"key": "cidr"},
        "aggregate": {"pipeline": [], "cursor": {}},
        "insert": {"documents": [{}]},
        "update": {"updates": [write]},
        "delete": {"deletes": [{"q": {}, "limit": 0}]},
        "findAndModify": {"remove": True},
        "createIndexes": {"indexes": [{"key": {"a": 1}, "name": "a"}]},
        "dropIndexes": {"index": "*"},
        "collMod": {"validationLevel": "off"},
    }
    operations = {"ops": [{"insert": 0, "document": {}}], "nsInfo": [{"ns": f"shop.{name}"}]}
    reaching = [{command: name, **arguments} for command, arguments in named.items()] + [
        {"explain": {"find": name}},
        {"bulkWrite": 1, **operations},
        {"renameCollection": f"shop.{name}", "to": "shop.open_taken"},
        {"profile": 2},
        {"killAllSessions": []},
    ]
    plain = (
        "hello ping buildInfo whatsmyuri connectionStatus listCommands serverStatus getCmdLineOpts "
        "dbStats listCollections listDatabases startSession commitTransaction abortTransaction "
        "saslStart saslContinue"
    )
    others = [{command: 1} for command in plain.split()] + [
        {"getMore": Int64(1), "collection": name},
        {"killCursors": name, "cursors": [Int64(1)]},
        {"getLog": "global"},
        {"getParameter": "*"},
        {"endSessions": []},
        {"refreshSessions": []},
        {"dropDatabase": 1},
        {"logout": 1},
    ]
    return reaching, others


def run(mongo, command, database="shop"):
    name = next(iter(command))
    is_global = name in ("bulkWrite", "renameCollection", "listDatabases")
    try:
        return mongo["admin" if is_global else database].command(command)
    except OperationFailure as failure:
        return failure.details


def code_of(reply):
    errors = reply.get("writeErrors") or reply.get("cursor", {}).get("firstBatch") or [reply]
    return errors[0].get("code")


def test_the_table_here_has_every_command():
    listed = {next(iter(command)) for group in commands("c") for command in group}
    assert listed == {command.name for command in COMMANDS.values()}


def test_a_command_shows_nothing_outside_the_scope(guarded):
    key = make_key(guarded.client, "admin", [f"{OPEN}_wire", f"{SECRET}_database.absent"])
    with connect(guarded.mongo_url, **login(key)) as mongo:
        mongo.shop.open_wire.insert_one({})
        assert mongo.list_database_names() == ["shop"]
        assert mongo.shop.command("dbStats")["objects"] == 1
        for name in (SECRET, "absent"):
            for command in commands(name)[0]:
                reply = run(mongo, command)
                assert code_of(reply) == 13 and SECRET not in str(reply), (command, reply)
        for stage in ({"$collStats": {"count": {}}}, {"$indexStats": {}}, {"$changeStream": {}}):
            with fails(13):
                mongo.shop[SECRET].aggregate([stage])
        for command in commands("absent")[1]:
            assert SECRET not in json_util.dumps(run(mongo, command)), command


@pytest.mark.parametrize("view", ["open_view", "open_join"])
def test_a_command_shows_nothing_through_a_view(mongo, view):
    assert SECRET not in str(list(mongo.shop.list_collections()))
    for command in commands(view)[0]:
        if next(iter(command)) not in ("drop", "renameCollection"):
            assert SECRET not in str(run(mongo, command)), command


@pytest.mark.parametrize("role", ["read", "write"])
def test_a_command_needs_its_role_inside_the_scope(guarded, role):
    key = make_key(guarded.client, role, [f"{OPEN}_{role}"])
    with connect(guarded.mongo_url, **login(key)) as mongo:
        for group in commands(f"open_{role}"):
            for command in group:
                needed = COMMANDS[next(iter(command))].role
                assert (code_of(run(mongo, command)) == 13) == (needed > Role[role.upper()]), (
                    command
                )


def test_a_cursor_is_its_own_keys(guarded, mongo):
    mongo.shop.open_cursor.insert_many([{}, {}])
    opened = mongo.shop.command("find", "open_cursor", batchSize=1)["cursor"]["id"]
    twin = make_key(guarded.client, "admin", SCOPE)
    with connect(guarded.mongo_url, **login(twin)) as other:
        with suppress(OperationFailure):
            other.shop.command("killCursors", "open_cursor", cursors=[opened])
        with fails(13):
            other.shop.command("getMore", opened, collection="open_cursor")
    assert mongo.shop.command("getMore", opened, collection="open_cursor")["cursor"]["nextBatch"]
