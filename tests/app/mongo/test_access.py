"""Keys as SCRAM passwords, roles, TLS, and the address that is served."""

import hmac
import operator
from base64 import b64decode, b64encode
from contextlib import ExitStack
from hashlib import pbkdf2_hmac, sha256
from urllib.parse import urlsplit

import psutil
import pytest
from bson import Int64

from tests.app.mongo.driver import Link, body, connect, fails, new_session, numbered, op_msg, stored
from tests.support.server import Server, lodestore

ROLES = ["read", "write", "admin"]
KEYS = {role: f"{role}-secret,=" for role in ROLES}
START = {"saslStart": 1, "mechanism": "SCRAM-SHA-256", "payload": b"n,,n=admin,r=abcdefgh"}
SET = {"$set": {"a": 1}}

#: Each command, with the least role that may run it, and its arguments beside the collection.
COMMANDS = {
    "find": ("read", {}),
    "count": ("read", {}),
    "distinct": ("read", {"key": "a"}),
    "aggregate": ("read", {"pipeline": [{"$changeStream": {}}], "cursor": {}}),
    "listIndexes": ("read", {}),
    "collStats": ("read", {}),
    "insert": ("write", {"documents": [{}]}),
    "update": ("write", {"updates": [{"q": {}, "u": SET}]}),
    "delete": ("write", {"deletes": [{"q": {}, "limit": 0}]}),
    "findAndModify": ("write", {"update": SET}),
    "create": ("admin", {}),
    "createIndexes": ("admin", {"indexes": [{"key": {"a": 1}, "name": "a_1"}]}),
    "dropIndexes": ("admin", {"index": "*"}),
    "drop": ("admin", {}),
}


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    env = {f"LODESTORE_{role.upper()}_KEY": key for role, key in KEYS.items()}
    with Server(tmp_path_factory.mktemp("keys"), "--mongo-port", 0, env=env, workers=1) as server:
        yield server
        assert "secret" not in server.log()


@pytest.fixture(scope="module")
def users(guarded):
    """A client for each role, and under None one that has not signed in."""
    with ExitStack() as stack:
        yield {
            role: stack.enter_context(
                connect(guarded.mongo_url, username=role, password=KEYS.get(role))
            )
            for role in [None, *ROLES]
        }


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_needs_its_role(users, name, command):
    needed, arguments = COMMANDS[command]
    c = users["admin"].test[name]
    c.insert_one({"_id": 0})
    for role in [None, *ROLES[: ROLES.index(needed)]]:
        with fails(13):
            users[role].test.command(command, name, **arguments)
    assert stored(c) == [{"_id": 0}]
    assert "writeErrors" not in users[needed].test.command(command, name, **arguments)


def test_a_writer_creates_by_writing_but_neither_renames_nor_drops(users, name):
    db = users["write"][name]
    db.c.insert_one({"_id": 0})
    with fails(13):
        db.c.rename("d")
    with fails(13):
        db.command("dropDatabase")
    assert users["read"][name].list_collection_names() == ["c"]


def test_a_transaction_gives_a_reader_no_more(users, name):
    with users["read"].start_session() as session, fails(13), session.start_transaction():
        users["read"].test[name].insert_one({}, session=session)


def test_a_stranger_may_only_greet(users):
    stranger = users[None].admin
    assert stranger.command("ping")["ok"] == stranger.command("hello")["ok"] == 1
    for command in ("listDatabases", "listCollections", "dbStats", "serverStatus"):
        with fails(13):
            stranger.command(command)


@pytest.mark.parametrize(
    ("user", "password"), [("admin", "wrong"), ("admin", KEYS["read"]), ("root", KEYS["admin"])]
)
def test_a_wrong_user_or_key_fails_alike(guarded, user, password):
    options = {"username": user, "password": password, "authMechanism": "SCRAM-SHA-256"}
    with connect(guarded.mongo_url, **options) as mongo, fails(18):
        mongo.test.c.find_one()


def test_a_user_may_sign_in_to_any_database(guarded):
    options = {"username": "read", "password": KEYS["read"], "authSource": "shop"}
    with connect(guarded.mongo_url, **options) as mongo:
        assert mongo.shop.c.find_one() is None


def test_a_sign_in_that_is_not_finished_grants_nothing(guarded):
    with Link(guarded.mongo_url) as link:
        proceed = {"saslContinue": 1, "conversationId": link.ok(START, "admin")["conversationId"]}
        assert link.run({"find": "c"})["code"] == 13
        assert link.run(proceed | {"payload": b""}, "admin")["code"] == 18
        assert link.run({"find": "c"})["code"] == 13


def prove(link, role):
    """Sign in as RFC 7677 says, and return the last command of the exchange."""
    first = f"n={role},r=abcdefgh".encode()
    start = START | {"payload": b"n,," + first, "options": {"skipEmptyExchange": True}}
    reply = link.ok(start, "admin")
    challenge = dict(part.split(b"=", 1) for part in reply["payload"].split(b","))
    salt, rounds = b64decode(challenge[b"s"]), int(challenge[b"i"])
    key = hmac.digest(
        pbkdf2_hmac("sha256", KEYS[role].encode(), salt, rounds), b"Client Key", sha256
    )
    final = b"c=biws,r=" + challenge[b"r"]
    signature = hmac.digest(
        sha256(key).digest(), b",".join([first, reply["payload"], final]), sha256
    )
    final += b",p=" + b64encode(bytes(map(operator.xor, key, signature)))
    proof = {"saslContinue": 1, "conversationId": reply["conversationId"], "payload": final}
    assert link.ok(proof, "admin")["done"]
    return proof


@pytest.fixture
def links(guarded):
    """The connections of an admin and of a writer."""
    with Link(guarded.mongo_url) as admin, Link(guarded.mongo_url) as writer:
        prove(admin, "admin")
        prove(writer, "write")
        yield admin, writer


def test_a_proof_is_good_for_one_sign_in(guarded):
    with Link(guarded.mongo_url) as first, Link(guarded.mongo_url) as second:
        proof = prove(first, "admin")
        second.ok(START, "admin")
        assert second.run(proof, "admin")["code"] == 18
        assert second.run({"find": "c"})["code"] == 13


def test_a_cursor_is_not_another_roles_to_read_or_kill(links, name):
    admin, writer = links
    admin.ok({"insert": name, "documents": numbered(3)})
    cursor = admin.ok({"find": name, "batchSize": 1})["cursor"]["id"]
    more = {"getMore": cursor, "collection": name}
    assert writer.run(more)["code"] in (13, 43)
    assert not writer.run({"killCursors": name, "cursors": [cursor]}).get("cursorsKilled")
    assert admin.ok(more)["cursor"]["nextBatch"] == numbered(3)[1:]


def test_a_transaction_is_not_another_roles_to_commit(links, name):
    admin, writer = links
    inside = {"lsid": new_session(), "txnNumber": Int64(1), "autocommit": False}
    admin.ok({"insert": name, "documents": [{}], "startTransaction": True} | inside)
    commit = {"commitTransaction": 1} | inside
    assert writer.run(commit, "admin")["code"] in (13, 251)
    assert admin.ok({"count": name})["n"] == 0
    admin.ok(commit, "admin")
    assert admin.ok({"count": name})["n"] == 1


def listening(server):
    parent = psutil.Process(server.process.pid)
    sockets = [s for process in [parent, *parent.children()] for s in process.net_connections()]
    return {tuple(s.laddr) for s in sockets if s.status == psutil.CONN_LISTEN}


def test_the_port_is_opened_only_when_asked_and_on_the_same_host(server, wire):
    assert listening(server) == {("127.0.0.1", server.port)}
    ports = wire.port, urlsplit(wire.mongo_url).port
    assert listening(wire) == {("127.0.0.1", port) for port in ports}


def test_without_keys_only_loopback_is_served(tmp_path):
    flags = "--host", "0.0.0.0", "--port", 0, "--mongo-port", 0
    result = lodestore("serve", "--data", tmp_path, *flags)
    assert result.returncode and "LODESTORE_ADMIN_KEY" in result.stderr


def test_a_port_that_is_taken_is_named(wire, tmp_path):
    port = urlsplit(wire.mongo_url).port
    result = lodestore("serve", "--data", tmp_path, "--port", 0, "--mongo-port", port)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1) and str(port) in result.stderr


def test_with_a_certificate_only_tls_is_served(start, certificate):
    cert, key = certificate
    server = start("--mongo-port", 0, "--tls-cert", cert, "--tls-key", key, workers=1)
    with Link(server.mongo_url) as plain:
        plain.send(op_msg(body({"ping": 1, "$db": "admin"})))
        assert b"ok" not in plain.drain()
    with connect(server.mongo_url, tls=True, tlsCAFile=str(cert)) as mongo:
        mongo.test.c.insert_one({"_id": 1})
        assert stored(mongo.test.c) == [{"_id": 1}]
