"""Geo queries on each form of place, with and without an index."""

import math
import random

import pytest

from tests.support.answers import ids, ok, refused
from tests.support.places import FORMS, near


@pytest.fixture(params=[(form, indexed) for form in FORMS for indexed in (False, True)], ids=str)
def plant(request, client, create):
    form, indexed = request.param

    def plant(places):
        path = create(
            {"fields": {"at": {"type": "point", "optional": True}}} if form == "point" else None
        )
        documents = [{"_id": n, "at": FORMS[form](*place)} for n, place in enumerate(places)]
        ok(client.post(f"{path}/documents", json=[*documents, {"_id": "nowhere"}]), 201)
        if indexed:
            ok(client.post(f"{path}/indexes", json={"keys": {"at": "2dsphere"}}), 201)
        return path

    plant.indexed = indexed
    return plant


def within(client, path, **region):
    [(name, value)] = region.items()
    return sorted(ids(client, path, filter={"at": {"$geoWithin": {f"${name}": value}}}))


def metres(one, other):
    (lon1, lat1), (lon2, lat2) = (map(math.radians, place) for place in (one, other))
    half = (
        math.sin((lat2 - lat1) / 2) ** 2
        + math.cos(lat1) * math.cos(lat2) * math.sin((lon2 - lon1) / 2) ** 2
    )
    return 2 * 6_378_100 * math.asin(math.sqrt(half))


def polygon(*rings):
    return {"type": "Polygon", "coordinates": [[*ring, ring[0]] for ring in rings]}


def test_the_antimeridian_and_the_poles(client, plant):
    path = plant([(179.5, 0), (-179.5, 0), (0, 0), (10, 89.9), (-170, 89.8), (0, -90)])
    assert ids(client, path, filter=near(179.5, 0, max=200_000)) == [0, 1]
    assert ids(client, path, filter=near(-179.5, 0, max=200_000)) == [1, 0]
    assert ids(client, path, filter=near(100, 89.95, max=50_000)) == [3, 4]
    assert within(client, path, centerSphere=[[180, 0], 0.02]) == [0, 1]
    assert within(client, path, centerSphere=[[77, -89.9], 0.01]) == [5]
    assert within(client, path, geometry=polygon([[179, -1], [-179, -1], [-179, 1], [179, 1]])) == [
        0,
        1,
    ]
    assert within(client, path, geometry=polygon([[0, 80], [120, 80], [-120, 80]])) == [3, 4]


def test_boxes_holes_and_geodesic_edges(client, plant):
    path = plant([(1, 1), (5, 5), (25, 5), (0, 70), (0, 60.5)])
    outer, hole = [[0, 0], [10, 0], [10, 10], [0, 10]], [[4, 4], [6, 4], [6, 6], [4, 6]]
    assert within(client, path, box=[[5, 5], [1, 1]]) == [0, 1]
    assert within(client, path, geometry=polygon(outer[::-1], hole)) == [0]
    parts = [polygon(outer, hole), polygon([[20, 0], [30, 0], [25, 10]])]
    several = {"type": "MultiPolygon", "coordinates": [part["coordinates"] for part in parts]}
    assert within(client, path, geometry=several) == [0, 2]
    # Both long edges bow toward the pole, past the latitudes of their corners.
    assert within(client, path, geometry=polygon([[-40, 60], [40, 60], [40, 68], [-40, 68]])) == [3]


def test_pages_come_nearest_first(client, plant):
    dice = random.Random(0)
    places = [(dice.uniform(-180, 180), dice.uniform(-90, 90)) for _ in range(1500)]
    path = plant(places)
    for centre, least, most in (((3, 4), 0, 3e7), ((179, 88), 1e6, 4e6), (places[9], 0, 2e6)):
        spans = sorted((metres(centre, place), n) for n, place in enumerate(places))
        expected = [n for span, n in spans if least <= span <= most]
        assert ids(client, path, filter=near(*centre, min=least, max=most), limit=170) == expected

    explained = ok(client.post(f"{path}/explain", json={"filter": near(3, 4), "limit": 5}))
    assert (
        explained["index"] == "at_2dsphere" and explained["documents_examined"] < 50
    ) == plant.indexed
    stage = {"near": FORMS["geojson"](3, 4), "distanceField": "metres", "key": "at"}
    answer = ok(
        client.post(f"{path}/aggregate", json={"pipeline": [{"$geoNear": stage}, {"$limit": 1}]})
    )
    assert answer["documents"][0]["metres"] == pytest.approx(min(metres((3, 4), p) for p in places))


@pytest.mark.parametrize(
    "filter",
    [
        near(181, 0),
        near(0, 0, max=-1),
        {"$or": [near(0, 0), {"a": 1}]},
        {"at": {"$near": [0, 0], "$maxDistance": 5}},
        {"at": {"$geoWithin": {"$geometry": polygon([[0, 0], [2, 2], [2, 0], [0, 2]])}}},
        {
            "at": {
                "$geoWithin": {
                    "$geometry": polygon([[0, 0], [2, 0], [0, 2]], [[5, 5], [6, 5], [5, 6]])
                }
            }
        },
        {
            "at": {
                "$geoIntersects": {
                    "$geometry": {"type": "LineString", "coordinates": [[1, 1], [1, 1]]}
                }
            }
        },
        {
            "at": {
                "$geoWithin": {
                    "$geometry": {"type": "Polygon", "coordinates": [[[0, 0], [1, 0], [1, 1]]]}
                }
            }
        },
    ],
)
def test_a_bad_region_is_refused(client, docs, filter):
    refused(client.post(f"{docs}/find", json={"filter": filter}), 400, "bad_filter")


def test_shapes_are_found_by_an_index_whatever_their_size(client, docs):
    def square(side):
        return polygon([[10, 10], [10 + side, 10], [10 + side, 10 + side], [10, 10 + side]])

    sides = [1e-5, 0.01, 1, 60]
    documents = [{"_id": n, "at": square(side)} for n, side in enumerate(sides)]
    documents += [{"_id": -n, "at": {"lng": -n / 10, "lat": 5}} for n in range(1, 400)]
    ok(client.post(f"{docs}/documents", json=documents), 201)
    ok(client.post(f"{docs}/indexes", json={"keys": {"at": "2dsphere"}}), 201)
    for first, side in enumerate(sides):
        point = FORMS["geojson"](10 + side * 0.6, 10 + side * 0.6)
        query = {"filter": {"at": {"$geoIntersects": {"$geometry": point}}}}
        assert sorted(ids(client, docs, **query)) == [*range(first, 4)]
        assert ok(client.post(f"{docs}/explain", json=query))["documents_examined"] < 10
    assert within(client, docs, geometry=polygon([[9, 9], [12, 9], [12, 12], [9, 12]])) == [0, 1, 2]
    assert ids(client, docs, filter=near(11.5, 10.5, max=200_000)) == [3, 2, 1, 0]


def test_a_2d_index_measures_on_its_plane_and_holds_nothing_outside_it(client, docs):
    index = {"keys": {"at": "2d"}, "min": 0, "max": 1000}
    ok(client.post(f"{docs}/indexes", json=index), 201)
    places = [[900, 900], {"x": 503, "y": 504}, [500, 501], [0, 1000]]
    ok(
        client.post(
            f"{docs}/documents", json=[{"_id": n, "at": at} for n, at in enumerate(places)]
        ),
        201,
    )
    assert ids(client, docs, filter={"at": {"$near": [500, 500]}}) == [2, 1, 0, 3]
    assert ids(client, docs, filter={"at": {"$near": [500, 500], "$maxDistance": 5}}) == [2, 1]
    assert within(client, docs, center=[[500, 500], 4]) == [2]
    assert within(client, docs, polygon=[[0, 1000], [1000, 1000], [500, 400]]) == [0, 1, 2, 3]
    refused(client.post(f"{docs}/documents", json={"at": [-1, 0]}), 422, "invalid_document")


def test_a_polygon_that_would_take_long_to_check_is_refused(client, docs):
    turns = ((n * math.tau / 30_000, 10 if n % 2 else 0.1) for n in range(30_000))
    star = polygon([[far * math.cos(turn), far * math.sin(turn)] for turn, far in turns])
    answer = client.post(
        f"{docs}/find", json={"filter": {"at": {"$geoWithin": {"$geometry": star}}}}
    )
    assert "too many long edges" in refused(answer, 400, "bad_filter")["detail"]
