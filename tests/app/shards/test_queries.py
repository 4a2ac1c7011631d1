"""A sharded collection answers as the same documents do in one group, and its groups do the work."""

import random

import pytest

from tests.support.answers import metric, ok, pages

pytestmark = pytest.mark.cluster

WORDS = ["harbour", "river", "stone", "bridge", "market", "garden"]
NETWORKS = {
    "key": "cidr",
    "fields": {
        "cidr": {"type": "cidr"},
        "country": {"type": "symbol"},
        "users": {"type": "int32", "optional": True},
        "share": {"type": "float64"},
    },
}
TWINS = ("whole", "sharded")


@pytest.fixture(scope="module", autouse=True)
def twins(client):
    """The databases `whole` and `sharded` have the same collections."""
    dice = random.Random(1)
    places = [
        {
            "_id": n if n % 3 else f"p{n}",
            "kind": dice.randrange(7),
            "size": dice.choice([dice.random(), dice.randrange(100), None]),
            "tags": dice.sample(WORDS, dice.randrange(3)),
            "text": " ".join(dice.choices(WORDS, k=4)),
            "at": {"type": "Point", "coordinates": [dice.uniform(-5, 5), dice.uniform(45, 55)]},
            "ip": f"10.{dice.randrange(12)}.{dice.randrange(9)}.1",
        }
        for n in range(3000)
    ]
    cidrs = ["10.0.0.0/13", *(f"10.{a}.0.0/16" for a in range(0, 10, 2))]
    cidrs += [f"10.{a}.{b}.0/24" for a in range(10) for b in range(0, 200, 3)]
    networks = [
        {"cidr": it, "country": dice.choice(WORDS), "share": dice.random()}
        | ({"users": n} if n % 4 else {})
        for n, it in enumerate(cidrs)
    ]
    kinds = [
        {"_id": n, "label": word, "net": f"10.{n}.0.0/15" if n % 2 == 0 else "11.0.0.0/8"}
        for n, word in enumerate(WORDS)
    ]
    indexes = {
        "places": [{"kind": 1}, {"tags": 1}, {"text": "text"}, {"at": "2dsphere"}],
        "kinds": [{"net": "cidr"}],
    }
    for database in TWINS:
        for name, schema, documents in (
            ("places", None, places),
            ("nets", NETWORKS, networks),
            ("kinds", None, kinds),
        ):
            path, placement = (
                f"/v1/collections/{database}.{name}",
                {"sharded": True} if database == "sharded" else None,
            )
            ok(client.put(path, json={"schema": schema, "placement": placement}), 201)
            ok(client.post(f"{path}/documents", json=documents), 201)
            for keys in indexes.get(name, ()):
                ok(client.post(f"{path}/indexes", json={"keys": keys}), 201)
        view = {"on": "places", "pipeline": [{"$match": {"kind": 2}}, {"$project": {"size": 1}}]}
        ok(client.put(f"/v1/collections/{database}.seen", json={"view": view}), 201)


def alike(ask):
    whole, sharded = map(ask, TWINS)
    assert whole and sharded == whole


NEAR = {"$near": {"$geometry": {"type": "Point", "coordinates": [0, 50]}, "$maxDistance": 200_000}}
SCORE = {"$meta": "textScore"}


@pytest.mark.parametrize(
    ("name", "query"),
    [
        ("places", {}),
        ("places", {"filter": {"kind": {"$gt": 3}}, "sort": {"size": -1, "kind": 1}}),
        (
            "places",
            {
                "filter": {"tags": "river"},
                "sort": {"kind": -1},
                "projection": {"tags": {"$slice": 1}},
            },
        ),
        ("places", {"filter": {"kind": {"$in": [1, 5]}}, "hint": {"kind": 1}}),
        ("places", {"filter": {"_id": {"$in": [1, 2, "p3", "none"]}}}),
        (
            "places",
            {
                "filter": {"$text": {"$search": "stone -river"}},
                "sort": {"s": SCORE},
                "projection": {"s": SCORE},
            },
        ),
        ("places", {"filter": {"at": NEAR}}),
        (
            "places",
            {
                "filter": {"text": {"$gt": "MARKET"}},
                "sort": {"text": 1},
                "collation": {"locale": "en", "strength": 1},
            },
        ),
        ("nets", {"filter": {"share": {"$lt": 0.5}}, "sort": {"users": 1}}),
        ("nets", {"filter": {"cidr": {"$within": "10.2.0.0/15"}}, "sort": {"cidr": -1}}),
        ("seen", {"sort": {"size": 1, "_id": 1}}),
    ],
)
def test_every_page_of_a_search(client, name, query):
    alike(lambda database: pages(client, f"/v1/collections/{database}.{name}", limit=170, **query))


@pytest.mark.parametrize(
    ("name", "pipeline"),
    [
        (
            "places",
            [
                {
                    "$group": {
                        "_id": "$kind",
                        "sum": {"$sum": "$size"},
                        "mean": {"$avg": "$size"},
                        "most": {"$max": "$size"},
                    }
                }
            ],
        ),
        ("places", [{"$unwind": "$tags"}, {"$sortByCount": "$tags"}]),
        (
            "places",
            [{"$sort": {"size": 1}}, {"$group": {"_id": "$kind", "ids": {"$push": "$_id"}}}],
        ),
        (
            "places",
            [{"$set": {"twice": {"$multiply": ["$size", 2]}}}, {"$match": {"twice": {"$gt": 150}}}],
        ),
        ("places", [{"$sort": {"kind": 1}}, {"$skip": 900}, {"$limit": 20}]),
        (
            "places",
            [
                {"$geoNear": {"near": NEAR["$near"]["$geometry"], "distanceField": "far"}},
                {"$limit": 30},
            ],
        ),
        (
            "places",
            [
                {"$limit": 400},
                {
                    "$lookup": {
                        "from": "kinds",
                        "localField": "kind",
                        "foreignField": "_id",
                        "as": "of",
                    }
                },
            ],
        ),
        (
            "kinds",
            [
                {
                    "$lookup": {
                        "from": "places",
                        "localField": "label",
                        "foreignField": "tags",
                        "as": "of",
                    }
                }
            ],
        ),
        (
            "kinds",
            [
                {
                    "$lookup": {
                        "from": "nets",
                        "localField": "label",
                        "foreignField": "country",
                        "as": "of",
                    }
                }
            ],
        ),
        ("places", [{"$lookupNetwork": {"from": "nets", "localField": "ip", "as": "net"}}]),
        (
            "places",
            [{"$lookupNetwork": {"from": ["kinds", "nets"], "localField": "ip", "as": "net"}}],
        ),
        (
            "nets",
            [
                {
                    "$group": {
                        "_id": "$country",
                        "n": {"$count": {}},
                        "users": {"$avg": "$users"},
                        "least": {"$min": "$share"},
                    }
                }
            ],
        ),
        ("kinds", [{"$unionWith": "seen"}, {"$count": "n"}]),
    ],
)
def test_a_pipeline(client, name, pipeline):
    alike(
        lambda it: ok(
            client.post(f"/v1/collections/{it}.{name}/aggregate", json={"pipeline": pipeline})
        )
    )


@pytest.mark.parametrize(
    "query",
    [
        "SELECT country, count(*), count(users), sum(users), avg(users) FROM nets GROUP BY 1 "
        "ORDER BY 2 DESC, 1",
        "SELECT _id, size * 2 FROM places WHERE kind % 2 = 1 AND size IS NOT NULL "
        "ORDER BY 2 DESC, 1 LIMIT 9",
        "SELECT k.label, count(DISTINCT p.ip) FROM places p JOIN kinds k ON k._id = p.kind "
        "GROUP BY 1 ORDER BY 1",
        "SELECT label, (SELECT max(p.size) FROM places p WHERE p.kind = k._id) FROM kinds k ORDER BY 1",
    ],
)
def test_sql(client, query):
    alike(lambda database: ok(client.post("/v1/sql", json={"query": query, "database": database})))


@pytest.mark.parametrize(
    "path",
    [
        "/v1/collections/@.nets/lookup/10.2.3.4",
        "/v1/collections/@.nets/lookup/10.2.4.4",
        "/v1/collections/@.nets/lookup/10.3.4.4?projection=%7B%22country%22:1%7D",
        "/v1/collections/@.kinds/lookup/10.3.4.4",
        "/v1/collections/@.nets/documents/10.2.0.0/16",
        "/v1/collections/@.places/documents/7",
        "/v1/lookup/10.2.4.4?collections=@.kinds,@.nets&merge=true",
        "/v1/collections/@.places/export?format=ndjson",
        "/v1/collections/@.nets/export?format=csv",
        "/v1/collections/@.nets/export?format=nginx&fields=country",
        "/v1/export?collections=@.kinds,@.nets&format=ndjson",
    ],
)
def test_lookups_and_exports(client, path):
    alike(lambda database: client.get(path.replace("@", database)).raise_for_status().text)


def test_counts_distinct_values_and_many_lookups(client):
    ips = [f"10.{n % 13}.{n}.1" for n in range(200)]
    for route, body in (
        ("places/count", {"filter": {"tags": "stone"}}),
        ("places/distinct", {"field": "tags", "filter": {"kind": 1}}),
        ("nets/lookup", {"ips": ips}),
    ):
        alike(lambda it: ok(client.post(f"/v1/collections/{it}.{route}", json=body)))  # noqa: B023


def test_each_group_searches_its_own_part_and_sends_only_the_first_few(client):
    query = {"filter": {"kind": 3}, "limit": 5, "hint": {"kind": 1}}
    explained = ok(client.post("/v1/collections/sharded.places/explain", json=query))
    assert (
        explained["shards"].keys() == {"main", "a", "b"}
        and explained["documents_examined"] <= 3 * 7
    )
    by_id = ok(
        client.post(
            "/v1/collections/sharded.places/explain",
            json={"filter": {"_id": 4, "kind": {"$gte": 0}}},
        )
    )
    assert len(by_id["shards"]) == 1


@pytest.mark.parametrize("filter", [{"kind": 3, "tags": "x"}, {"tags": {"$gt": "x"}}])
def test_an_unsorted_search_uses_each_groups_index(client, filter):
    explained = ok(client.post("/v1/collections/sharded.places/explain", json={"filter": filter}))
    assert (explained["index"], explained["documents_examined"]) == ("tags_1", 0)


def test_of_equal_values_the_first_is_distinct(client, create):
    path = create()
    documents = [{"_id": n, "a": n // 20 if n % 20 else n / 20} for n in range(200)]
    ok(client.post(f"{path}/documents", json=documents), 201)
    values = ok(client.post(f"{path}/distinct", json={"field": "a"}))["values"]
    assert list(map(repr, values)) == [f"{n}.0" for n in range(10)]


def test_groups_are_made_where_the_documents_are(cluster):
    """Sending each other group's thousand documents would take two questions, and its groups take one."""
    client, pipeline = (
        cluster.nodes[0].client,
        [{"$unwind": "$tags"}, {"$group": {"_id": "$kind", "n": {"$sum": 1}}}],
    )
    before = metric(client, "group_questions_total")
    for _ in range(20):
        ok(client.post("/v1/collections/sharded.places/aggregate", json={"pipeline": pipeline}))
    assert 40 <= metric(client, "group_questions_total") - before < 80
