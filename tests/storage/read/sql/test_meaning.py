"""What SQL means where SQLite is no judge: its own functions, types and names."""

import re
from pathlib import Path

import pytest

from tests.support.answers import ok

OID = "507f1f77bcf86cd799439011"


def date(text):
    return {"$date": f"{text}Z" if "T" in text else f"{text}T00:00:00Z"}


VALUES = {
    "1 < 'a', 1 = '1', true = 1, true + true, '1' + 1, [1] = 1": [None, False, False, 2, None, False],
    "7 / 2, -7 / 2, 7 / 2.0, 1 / 0, -7 % 3, mod(7.5, 2)": [3, -3, 3.5, None, -1, 1.5],
    "9223372036854775807 + 1, -9223372036854775808 / -1": [2.0**63, 2.0**63],
    "round(2.675, 2), round(-2.5), round(15, -1), trunc(-1.9), ceil(1.1), floor(-0.5)":
        [2.68, -3, 20, -1, 2, -1],
    "power(2, 10), sqrt(-1), ln(0), exp(0), log(100), log(2, 8), log10(10), abs(-2)":
        [1024, None, None, 1, 2, 3, 1, 2],
    "sin(0), cos(pi()), tan(0), asin(2), acos(1), atan(0), radians(0), sign(-3)":
        [0, -1, 0, None, 0, 0, 0, -1],
    "greatest(1, NULL, 3), least(NULL), ifnull(NULL, 2), typeof(1.5)": [3, None, 2, "double"],
    "left('abc', 2), right('abc', 2), reverse('ab'), repeat('ab', 2), upper('é')":
        ["ab", "bc", "ba", "abab", "É"],
    "lpad('7', 3, '0'), rpad('abc', 2), split_part('a,b', ',', 2), position('b' IN 'ab')":
        ["007", "ab", "b", 2],
    "concat('a', NULL, 1.5), concat_ws('-', 1, NULL, true), 'a' || NULL": ["a1.5", "1-true", None],
    "starts_with('ab', 'a'), ends_with('ab', 'a'), regexp_like('ab', 'b$')": [True, False, True],
    "'Ab' LIKE 'a%', 'Ab' ILIKE 'a%', 'a\nb' LIKE 'a_b', 'a.' LIKE 'a.', 'ax' LIKE 'a.'":
        [False, True, True, True, False],
    "trim(LEADING 'x' FROM 'xax'), substring('abc' FROM 2 FOR 1)": ["ax", "b"],
    "'$a', '$$ROOT', json('{\"$a\": [1]}')['$a'][0], json_object('k', 1).k": ["$a", "$$ROOT", 1, 1],
    "array_length([1, 2]), array_to_string([1, NULL, 'a'], '+'), 2 = ANY([1, 2]), [1][5]":
        [2, "1+a", True, None],
    "CAST(' 12.9' AS INT), '1e3'::DOUBLE, TRY_CAST('x' AS INT), 'TRUE'::BOOLEAN": [12, 1000, None, True],
    "CAST(2.675 AS DECIMAL(5, 2)), CAST(1234 AS VARCHAR(2))": [{"$numberDecimal": "2.68"}, "12"],
    f"CAST('{OID}' AS OBJECTID), year(CAST(CAST('{OID}' AS OBJECTID) AS DATE))": [{"$oid": OID}, 2012],
    "DATE '2024-01-31' + INTERVAL '1' MONTH, date('2024-03-01 10:00') - INTERVAL 1 DAY":
        [date("2024-02-29")] * 2,
    "date_trunc('week', '2026-01-01'), to_timestamp(1.5)":
        [date("2025-12-29"), date("1970-01-01T00:00:01.500")],
    "month('2024-05-06'), day('2024-05-06'), EXTRACT(epoch FROM '1970-01-02'), day('so' || 'on')":
        [5, 6, 86400, None],
    "hour('2024-05-06T01:02:03+01:00'), minute('2024-05-06 01:02'), second('2024-05-06 01:02:03')":
        [0, 2, 3],
    "date_add('hours', 36, '2024-01-01') - date('2024-01-01'), now() >= CURRENT_DATE": [1.5, True],
    "ip_within('10.1.2.3', '10.0.0.0/8'), ip_within('::1', '10.0.0.0/8'), ip_within(lower('x'), '::/0')":
        [True, False, None],
    "median(x), variance(x), var_pop(x), stddev(x), stddev_pop(x * 0) FROM UNNEST([1, 2, 3, 'a']) x":
        [2, 1, 2 / 3, 1, 0],
    "array_agg(x ORDER BY x DESC), string_agg(DISTINCT x) FROM UNNEST([1, NULL, 2, 1]) x":
        [[2, 1, 1], "1,2"],
    "sum(x > 1), avg(x), count(x) FROM UNNEST([1, 2, 'a']) x": [1, 1.5, 3],
    "date_trunc(month, DATE '2024-01-31' + 1), DATE '2024-01-02' - 1 - '2024-01-01'":
        [date("2024-02-01"), 0],
    "1 UNION SELECT 2 INTERSECT SELECT 3": [1],
}  # fmt: skip


@pytest.mark.parametrize("listed", VALUES)
def test_values(sql, listed):
    assert sql(f"SELECT {listed}") == [VALUES[listed]]


def test_each_documented_function_is_tested():
    here = Path(__file__)
    page = (here.parents[4] / "docs/querying/sql.md").read_text()
    names = re.findall(r"`([a-z_\d]+)[`(]", page.partition("| Functions |")[2].partition("\n\n")[0])
    tests = here.read_text() + (here.parents[3] / "compat/sql/generator.py").read_text()
    assert len(names) > 70
    assert [name for name in names if not re.search(rf"\b{name}[(\"]", tests)] == []


@pytest.mark.parametrize("indexes", [[], [{"v": 1}]])
@pytest.mark.parametrize("column", ["v", "coalesce(v)"])
def test_constant_text_is_read_as_what_it_is_compared_with(sql, indexes, column):
    values = [date("2021-06-15"), "2021-06-15", {"$oid": OID}, OID, [date("2021-06-15")], 7]
    sql.fill("t", ({"_id": n, "v": it} for n, it in enumerate(values)), *indexes)

    def ids(test, *parameters):
        return [
            id for [id] in sql(f"SELECT _id FROM t WHERE {column} {test} ORDER BY 1", *parameters)
        ]

    assert ids("= '2021-06-15'") == ids("BETWEEN '2021-01-01' AND ?", "2022-01-01") == [0, 1]
    assert ids("IN (?, 7)", OID) == [2, 3, 5]
    assert ids("<> '2021-06-15'") == [2, 3, 4, 5]
    assert ids("= ?", date("2021-06-15")) == [0]
    assert ids("= ?", {"$gt": 0}) == []


@pytest.mark.parametrize("column", ["{}", "coalesce({})"])
def test_networks_and_versions(sql, column):
    networks = ["9.0.0.0/8", "10.0.0.0/8", "10.1.0.0/16"]
    sql.fill(
        "geo",
        ({"cidr": it, "db_version": f"1.{9 + n}.0"} for n, it in enumerate(networks)),
        schema="geo",
    )
    for test, expected in {
        "{cidr} = '10.0.0.0/8'": [1],
        "{_id} > '9.0.0.0/8'": [1, 2],
        "{_id} NOT IN ('9.0.0.0/8', 'x')": [1, 2],
        "{_id} LIKE '10.%'": [1, 2],
        "{db_version} >= '1.10.0'": [1, 2],
        "ip_within('10.1.2.3', {cidr})": [1, 2],
        "NOT ip_within({_id}, '10.0.0.0/8')": [0],
    }.items():
        where = re.sub(r"\{(\w+)\}", lambda found: column.format(found[1]), test)
        found = sql(f"SELECT CAST(cidr AS TEXT) FROM geo WHERE {where} ORDER BY _id")
        assert found == [[networks[n]] for n in expected], test


def test_a_star_has_every_field_of_its_documents(sql):
    sql.fill("a", [{"_id": 1, "x": 1, "odd.name": 5}, {"_id": 2, "y": [2]}])
    sql.fill("b", [{"_id": 1, "z": 3}], schema={"fields": {"z": {"type": "int8"}}})
    for query, columns, rows in [
        ("* FROM a ORDER BY _id DESC", "_id y x odd.name", [[2, [2], None, None], [1, None, 1, 5]]),
        ("* FROM b LEFT JOIN a USING (_id)", "_id z x odd.name", [[1, 3, 1, 5]]),
        ("a.*, 0 AS n FROM a WHERE false", "_id n", []),
        ('y[0], "odd.name" FROM (SELECT * FROM a) WHERE x = 1', "y[0] odd.name", [[None, 5]]),
        ("count(*) FROM (SELECT * FROM a UNION SELECT * FROM a)", "count(*)", [[2]]),
    ]:
        assert ok(sql.send(f"SELECT {query}")) == {"columns": columns.split(), "rows": rows}


def test_a_bare_name_belongs_to_the_table_that_has_it(sql):
    sql.fill("a", [{"_id": 1, "x": 1, "both": 1}])
    sql.fill("b", [{"_id": 1}, {"_id": 2, "y": 1, "both": 2}])
    sql.fill("none", [])
    assert sql("SELECT b._id, x + y AS n, neither FROM a JOIN b ON x = y WHERE n = 2") == [
        [2, 2, None]
    ]
    assert sql(f"SELECT {sql.name}.a.x FROM a") == [[1]]
    assert sql("SELECT x FROM a WHERE _id IN (SELECT _id FROM b WHERE neither IS NULL)") == [[1]]
    assert sql("SELECT x FROM a, UNNEST([x, 2]) AS x") == [[1], [2]]
    assert sql("SELECT (SELECT max(x) FROM none) FROM a") == [[None]]
    assert sql("SELECT b._id, y, count(*) FROM a, b GROUP BY b._id") == [[1, None, 1], [2, 1, 1]]
    assert "Several columns" in sql.refuses("SELECT both FROM a, b")["detail"]
    assert "enclosing" in sql.refuses("DELETE FROM a WHERE x IN (SELECT x FROM b)")["detail"]


def test_views_and_other_databases(sql, client):
    sql.fill(
        "t",
        [{"_id": n, "word": it} for n, it in enumerate("aAb")],
        collation={"locale": "en", "strength": 1},
    )
    sql.fill("u", [{"_id": n} for n in range(3)])
    view = {"view": {"on": "u", "pipeline": [{"$set": {"twice": {"$add": ["$_id", "$_id"]}}}]}}
    ok(client.put(sql.path("v"), json=view), 201)
    query = (
        f"SELECT t._id, v.twice FROM {sql.name}.t JOIN {sql.name}.v USING (_id) WHERE t.word = 'A'"
    )
    assert ok(sql.send(query, database="other"))["rows"] == [[1, 2]]
    caseless = {"on": "t", "pipeline": [{"$match": {"word": "a"}}]}
    ok(
        client.put(
            sql.path("w"), json={"view": caseless, "collation": {"locale": "en", "strength": 1}}
        ),
        201,
    )
    assert sql("SELECT word FROM w, u WHERE u._id = 0 GROUP BY 1") == [["A"], ["a"]]
    sql.refuses("SELECT * FROM missing", status=404, code="collection_not_found")
