"""What is not valid or not supported is refused, at its place."""

import random

import pytest

from tests.compat.sql import tables
from tests.compat.sql.generator import Generator, spelt
from tests.support.answers import refused

#: Each fault is at the `^`.
FAULTY = """
^
^DROP TABLE t
SELECT 1^; SELECT 2
SELECT ^'open
SELECT CAST^(1 AS INT
SELECT ^0x1f
SELECT a, ^, b FROM t
SELECT a FROM t WHERE a = 1 ^b
SELECT ^nothing(a) FROM t
SELECT ^abs(1, 2)
SELECT ^rank() FROM t
SELECT ^lag(a) IGNORE NULLS OVER () FROM t
SELECT ^a, count(*) FROM t
SELECT a FROM t WHERE ^sum(a) > 1
SELECT ^sum(sum(a)) FROM t
SELECT a FROM t GROUP BY ^2
SELECT * FROM t ORDER BY ^1
SELECT DISTINCT a FROM t ORDER BY ^b
SELECT a FROM t LIMIT ^a
SELECT ^x FROM (SELECT 1 AS y)
SELECT 1 FROM t, ^t
SELECT 1 FROM t FULL JOIN ^t u ON true
SELECT 1 FROM t NATURAL JOIN ^t u
SELECT ^a COLLATE nocase FROM t
SELECT ^a & 1 FROM t
SELECT (^1, 2) = (1, 2)
SELECT (SELECT ^1, 2)
SELECT CAST(^a AS BLOB) FROM t
SELECT 1 UNION SELECT ^1, 2
SELECT 1 EXCEPT ALL SELECT ^1
SELECT a FROM t GROUP BY ROLLUP (^a)
SELECT a FROM t QUALIFY ^a
SELECT a FROM t TABLESAMPLE (^10)
SELECT * EXCEPT (^a) FROM t
WITH RECURSIVE ^r AS (SELECT 1) SELECT 1
WITH unused AS (SELECT ^nothing()) SELECT 1
INSERT INTO ^t VALUES (1, 2)
INSERT INTO t (a) VALUES (^1, 2)
INSERT INTO t (a) VALUES (1) RETURNING ^a
UPDATE t SET ^a[0] = 1
DELETE FROM t LIMIT ^1
DELETE FROM t ^LIMIT
DELETE FROM t WHERE a NOT ^IN
DELETE FROM t x WHERE ^t.a IS NULL
DELETE FROM typed WHERE ^A IS NULL
UPDATE t SET a = 1 WHERE a = 1 ^WHERE a = 2
UPDATE t SET a = 1 ^SET b = 2
UPDATE t SET a = ^DEFAULT
SELECT 1 FROM t JOIN t u ^ON
SELECT 1 FROM t JOIN t u ^USING ()
SELECT 1 FROM t^,
SELECT ^1_000
SELECT a FROM t ORDER BY a ^ASC DESC
SELECT a > ^1 IS NOT TRUE FROM t
SELECT ^date('now')
SELECT sum(a) AS a FROM t HAVING ^a > 1
"""


@pytest.mark.parametrize("marked", FAULTY.strip().split("\n"))
def test_a_fault_is_pointed_at(sql, marked):
    sql.fill("t", [{"a": 1}])
    sql.fill("typed", [], schema={"fields": {"a": {"type": "int8"}}})
    problem = sql.refuses("\n" * (marked != "^") + marked.replace("^", ""))
    assert (problem["line"], problem["column"]) == (1 + (marked != "^"), marked.index("^") + 1), (
        problem
    )


@pytest.mark.parametrize(
    ("query", "parameters"), [("?, ?", [1]), ("1", [1]), (":a", {"b": 1}), (":a, ?", [1])]
)
def test_the_parameters_must_be_those_of_the_statement(client, query, parameters):
    refused(
        client.post("/v1/sql", json={"query": f"SELECT {query}", "parameters": parameters}),
        400,
        "bad_sql",
    )


@pytest.mark.parametrize(
    "value",
    [
        "CAST('x' AS INT)",
        "(SELECT 1 UNION SELECT 2)",
        "'a' REGEXP '('",
        "date_trunc('era', now())",
        "ntile(0) OVER ()",
    ],
)
def test_a_value_that_cannot_be_made_is_an_error(sql, value):
    sql.refuses(f"SELECT {value}", status=422, code="expression_failed")


def test_the_end_of_a_long_pattern_counts(sql):
    assert sql("SELECT 'a' LIKE ?", "%" * 30_000 + "b") == [[False]]
    sql.refuses("SELECT 'a' LIKE ?", "%" * 40_000 + "b", status=422, code="expression_failed")


def test_size_is_refused_or_bounded(sql):
    sql.refuses("SELECT " + "(" * 5000 + "1" + ")" * 5000)
    sql.refuses("SELECT " + " + ".join("1" * 5000))
    sql.refuses("SELECT " + "1, " * 40_000, code="bad_parameter")
    sql.refuses("SELECT repeat('x', 1e12)", status=422, code="limit_exceeded")
    doubling = "".join(f", t{n + 1} AS (SELECT 1 FROM t{n} a, t{n} b)" for n in range(30))
    assert sql.send(
        f"WITH t0 AS (SELECT 1){doubling} SELECT 1 FROM t30", timeout_ms=500
    ).status_code in (400, 503)
    sql.refuses("SELECT " + "nullif(" * 20 + "1" + ", 1)" * 20)
    assert sql("SELECT " + " OR ".join(["false"] * 5000)) == [[False]]
    assert sql("SELECT ? LIKE ?", "a" * 5000, "%a" * 50 + "b") == [[False]]
    sql.fill("t", [{}] * 300)
    refused(sql.send("SELECT count(*) FROM t a, t b, t c, t d", timeout_ms=50), 503, "timeout")


def test_spoilt_statements_are_no_fault_of_the_servers(sql):
    chance = random.Random(0)
    tables.fill(sql.client, chance, sql.name, False, True).close()
    statuses = set()
    for _ in range(600):
        generator = Generator(chance)
        words = (
            spelt(generator.statement()[0], 1)
            .replace(":p", "")
            .replace("(", " ( ")
            .replace(")", " ) ")
            .split()
        )
        at = chance.randrange(len(words))
        words[at : at + chance.randint(0, 2)] = chance.sample(words, chance.randint(0, 2))
        statuses.add((answer := sql.send(" ".join(words), timeout_ms=2000)).status_code)
        assert answer.status_code != 500, " ".join(words)
    assert statuses >= {200, 400}
