"""SQL uses the planner's indexes and kernels, and joins by size."""

import pytest

from tests.support.answers import ok


@pytest.fixture
def shop(sql):
    orders = ({"_id": n, "customer": n % 200, "total": n, "note": f"n{n}"} for n in range(3000))
    sql.fill("orders", orders, {"customer": 1, "total": -1}, {"note": 1})
    sql.fill("customers", ({"_id": n, "country": f"c{n % 5}"} for n in range(200)))
    return sql


@pytest.mark.parametrize(
    ("where", "filter"),
    [
        ("customer = 7", {"customer": 7}),
        (
            "customer IN (1, 2) AND NOT total < 5",
            {"customer": {"$in": [1, 2]}, "total": {"$gte": 5}},
        ),
        ("note LIKE 'n77%'", {"note": {"$regex": "^n77"}}),
        ("5 > _id", {"_id": {"$lt": 5}}),
        ("note IS NULL", {"note": None}),
        ("note = 'n1' OR customer = 1", {"$or": [{"note": "n1"}, {"customer": 1}]}),
    ],
)
def test_a_where_uses_the_index_of_the_equal_filter(shop, where, filter):
    index = ok(shop.client.post(f"{shop.path('orders')}/explain", json={"filter": filter}))["index"]
    read, select = shop.plan(f"SELECT * FROM orders WHERE {where}")
    assert (index in read, select) == (True, "select orders.*")


def test_an_index_sorts_and_counts(shop):
    assert (
        "in order"
        in shop.plan("SELECT _id FROM orders WHERE customer = 1 ORDER BY total DESC LIMIT 3")[0]
    )
    assert (
        "counted in the scan" in shop.plan("SELECT count(*) FROM orders WHERE customer = ?", 1)[0]
    )


def test_a_kept_statement_sees_new_arrays_indexes_and_parameters(shop):
    query = "SELECT count(*) FROM orders WHERE customer = ?"
    assert [shop(query, it) for it in (1, -1, None)] == [[[15]], [[0]], [[0]]]
    shop("INSERT INTO orders (customer) VALUES ([1]), (1)")
    assert shop(query, 1) == [[16]]
    ok(shop.client.delete(f"{shop.path('orders')}/indexes/customer_1_total_-1"), 204)
    assert shop(query, 1) == [[16]]
    assert [len(shop("SELECT 1 FROM orders LIMIT ?", it)) for it in (1, 2)] == [1, 2]


def test_a_typed_collection_is_grouped_in_its_scan(sql):
    records = (
        {"cidr": f"10.{n}.0.0/16", "country_code": ["PT", "SE"][n % 3 > 0]} for n in range(240)
    )
    sql.fill("geo", records, schema="geo")
    query = "SELECT country_code, count(*), count(region), sum(radius) FROM geo"
    query += " GROUP BY 1 ORDER BY 2 DESC LIMIT 10"
    assert sql.plan(query)[0].endswith("vectorised scan, grouped in the scan")
    assert sql(query) == [["SE", 160, 0, None], ["PT", 80, 0, None]]


@pytest.mark.parametrize("tables", ["orders o, customers c", "customers c, orders o"])
@pytest.mark.parametrize(
    ("narrowing", "first", "how", "count"),
    [
        ("true", "orders", "hash table", 3000),
        ("c._id = 7", "customers", "index", 15),
        ("o._id = 7", "orders", "index", 1),
    ],
)
def test_the_order_of_a_join_follows_the_sizes(shop, tables, narrowing, first, how, count):
    query = f"SELECT count(*) FROM {tables} WHERE o.customer = c._id AND {narrowing}"
    plan = shop.plan(query)
    assert plan[0].startswith(f"read {shop.name}.{first}:")
    assert any(line.startswith(f"join by {how} on") for line in plan)
    assert shop(query) == [[count]]


def test_addresses_are_joined_to_networks_by_their_key(sql):
    sql.fill(
        "geo", ({"cidr": f"10.{n}.0.0/16", "region": f"r{n}"} for n in range(250)), schema="geo"
    )
    sql.fill("hits", ({"_id": n, "ip": it} for n, it in enumerate(["10.7.1.1", "11.0.0.1", "x"])))
    query = "SELECT g.region FROM hits h LEFT JOIN geo g ON ip_within(h.ip, g.cidr) ORDER BY h._id"
    assert any("join by index" in line for line in sql.plan(query))
    assert sql(query) == [["r7"], [None], [None]]


def test_little_memory_spills_or_probes_or_says_so(start, sql):
    sql.client = start("--stage-bytes", 100_000, workers=1).client
    sql.fill("t", ({"_id": n, "k": -n, "text": "x" * 50} for n in range(4000)))
    assert sql("SELECT count(*) FROM t a JOIN t b ON a._id = b._id + 0 AND b._id = a._id") == [
        [4000]
    ]
    assert sql("SELECT min(k) FROM (SELECT DISTINCT k, text FROM t)") == [[-3999]]
    assert sql("SELECT k FROM t ORDER BY abs(k) DESC")[:2] == [[-3999], [-3998]]
    sql.refuses("SELECT count(*) FROM t a JOIN t b ON a.k = b.k", status=422, code="limit_exceeded")


def test_a_large_answer_streams_and_the_connection_goes_on(shop):
    answer = shop.send("SELECT o.note, repeat('x', 40) FROM orders o, customers c WHERE c._id < 70")
    assert answer.headers["transfer-encoding"] == "chunked"
    assert len(answer.json()["rows"]) == 210_000
    assert len(ok(shop.send("SELECT * FROM orders", max_rows=2))["rows"]) == 2
