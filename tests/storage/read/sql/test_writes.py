"""INSERT, UPDATE and DELETE."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.answers import find, ok, refused
from tests.support.keys import ADMIN, make_key


def test_values_stay_values(sql):
    document = {"_id": 1, "text": "$text", "quote": "'); DELETE FROM t; --", "test": {"$gt": 1}}
    assert sql("INSERT INTO t VALUES (?)", document) == 1
    assert sql("UPDATE t SET copy.of = ?, other = text WHERE text = '$text'", "$_id") == 1
    assert sql("INSERT INTO u SELECT *, 2 AS more FROM t") == 1
    assert find(sql.client, sql.path("u")) == [
        document | {"copy": {"of": "$_id"}, "other": "$text", "more": 2}
    ]


@pytest.mark.parametrize(
    ("statement", "status", "code"),
    [
        ("INSERT INTO t (_id, n) VALUES (7, 1), (8, 300)", 422, "invalid_document"),
        ("INSERT INTO t (_id, n) VALUES (7, 1), (1, 1)", 409, "duplicate_key"),
        ("INSERT INTO t (_id, n, unknown) VALUES (7, 1, 1)", 422, "invalid_document"),
        ("INSERT INTO t VALUES (1)", 422, "invalid_document"),
        ("INSERT INTO t SELECT * FROM u a, u b", 422, "invalid_document"),
        ("UPDATE t SET n = n + 100", 422, "invalid_document"),
        ("UPDATE t SET n = 13", 422, "invalid_document"),
        ("UPDATE t SET _id = _id + 10", 422, "update_failed"),
        ("DELETE FROM t WHERE CAST(iif(n = 100, 'x', '1') AS INT) = 1", 422, "expression_failed"),
    ],
)
def test_a_write_is_validated_and_atomic(sql, statement, status, code):
    documents = [{"_id": 1, "n": 1}, {"_id": 2, "n": 100}]
    sql.fill(
        "t", documents, schema={"fields": {"n": {"type": "int8"}}}, validator={"n": {"$ne": 13}}
    )
    sql.fill("u", [{"_id": 9, "n": 1}])
    sql.refuses(statement, status=status, code=code)
    assert find(sql.client, sql.path("t")) == documents


@pytest.mark.parametrize(
    "statement",
    [
        "DELETE FROM t WHERE {} IS NULL",
        "DELETE FROM t WHERE _id IN (SELECT _id FROM (SELECT _id FROM t WHERE {} IS NULL) AS s)",
        "WITH s AS (SELECT _id FROM t WHERE {} IS NULL) DELETE FROM t WHERE _id IN (SELECT _id FROM s)",
    ],
)
def test_a_write_refuses_a_misspelt_field_at_any_depth(sql, statement):
    schema = {"fields": {"count": {"type": "int8", "optional": True}}}
    sql.fill("t", [{"_id": 1, "count": 1}, {"_id": 2}], schema=schema)
    assert 'no column "cuont"' in sql.refuses(statement.format("cuont"))["detail"]
    assert sql(statement.format("count")) == 1
    assert sql("SELECT _id, cuont FROM (SELECT _id, cuont FROM t) AS s") == [[1, None]]


def test_typed_records_are_found_by_their_keys(sql):
    sql.fill("geo", [{"cidr": "10.0.0.0/8", "region": "a"}, {"cidr": "::/0"}], schema="geo")
    assert sql("UPDATE geo SET region = NULL, country_code = 'pt' WHERE region = 'a'") == 1
    assert sql("INSERT INTO copy SELECT _id, cidr FROM geo") == 2
    assert sql("DELETE FROM geo WHERE country_code IS NULL") == 1
    assert sql("SELECT _id, region, country_code FROM geo") == [["10.0.0.0/8", None, "PT"]]
    assert sql("SELECT count(*) FROM copy WHERE _id = '::/0'") == [[1]]


def test_racing_writes_lose_nothing_and_a_retry_applies_once(sql):
    sql.fill("t", [{"_id": 0, "n": 0}])
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(sql, ["INSERT INTO t (_id) SELECT max(_id) + 1 FROM t"] * 50))
    body = {"query": "UPDATE t SET n = n + 1 WHERE _id = 0", "database": sql.name}
    for _ in range(2):
        assert ok(sql.client.post("/v1/sql", json=body, headers={"Idempotency-Key": sql.name})) == {
            "changed": 1
        }
    assert sql.plan("DELETE FROM t")[-1] == f"delete {sql.name}.t"
    assert sql("SELECT max(_id), count(*), sum(n) FROM t") == [[50, 51, 1]]


def test_roles_and_scopes_hold(start):
    server = start(env=ADMIN, workers=1)
    for name in ("own", "secret"):
        ok(server.client.post(f"/v1/collections/{name}/documents", json={"a": 1}), 201)
    ok(server.client.put("/v1/collections/ownview", json={"view": {"on": "secret"}}), 201)

    def send(client, query):
        return client.post("/v1/sql", json={"query": query})

    with server.connect(make_key(server.client, "read")["key"]) as reader:
        refused(send(reader, "DELETE FROM own"), 403, "forbidden")
    with server.connect(make_key(server.client, "write", ["own*"])["key"]) as scoped:
        assert ok(send(scoped, "INSERT INTO own2 SELECT * FROM own")) == {"changed": 1}
        for query in [
            "SELECT * FROM secret",
            "EXPLAIN SELECT 1 FROM own WHERE EXISTS (SELECT 1 FROM missing)",
            "INSERT INTO own SELECT a FROM secret",
            "INSERT INTO own SELECT a FROM ownview",
            "INSERT INTO secret (a) VALUES (1)",
            "UPDATE own SET a = (SELECT max(s.a) FROM secret s)",
        ]:
            if query.startswith("SELECT"):
                ok(send(server.client, query))  # The statement is now kept, but only for that key.
            assert "secret" not in refused(send(scoped, query), 403, "forbidden")["detail"]
