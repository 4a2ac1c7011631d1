"""Geo queries, put to a real MongoDB and to each way that Lodestore can hold places."""

import math
import os
from itertools import product
from random import Random

import pytest

from tests.support.answers import ids, ok
from tests.support.places import FORMS

pytestmark = pytest.mark.compat

SEED = int(os.environ.get("SEED") or 1)
ROUNDS = 12
#: Places crowd around these, and queries are drawn near them.
HUBS = [(0, 0), (180, 0), (-180, 60), (0, 90), (0, -90), (-73, 41)]
#: On the seams of the grid. No two are one place, since MongoDB gives ties in any order.
SEAMS = [(0, 90), (45, -90), (180, 1), (-180, -1), (0, 0)]


def travel(start, bearing, degrees):
    """Return the place that far along a great circle."""
    lon, lat, bearing, arc = map(math.radians, (*start, bearing, degrees))
    north = math.sin(arc) * math.cos(bearing)
    outward = math.cos(lat) * math.cos(arc) - math.sin(lat) * north
    up = math.sin(lat) * math.cos(arc) + math.cos(lat) * north
    lon += math.atan2(math.sin(arc) * math.sin(bearing), outward)
    return [(math.degrees(lon) + 180) % 360 - 180, math.degrees(math.asin(up))]


class Dice(Random):
    def degrees(self):
        return 10 ** self.uniform(-2, 1.8)

    def place(self):
        return travel(self.choice(HUBS), self.uniform(0, 360), self.degrees())

    def ring(self, centre, least, most):
        """Its corners go once round the centre, either way, so no edges cross."""
        bearings = [n * 45 + self.uniform(0, 20) for n in range(8)][:: self.choice((1, -1))]
        corners = [travel(centre, bearing, self.uniform(least, most)) for bearing in bearings]
        return [*corners, corners[0]]

    def rings(self, centre, size):
        hole = [self.ring(centre, size / 50, size / 3)] if self.random() < 0.5 else []
        return [self.ring(centre, size / 2, size), *hole]

    def limits(self, unit):
        limits = zip(("min", "max"), sorted((self.degrees(), self.degrees())), strict=True)
        return {
            f"{name}Distance": math.radians(degrees) * unit
            for name, degrees in limits
            if self.random() < 0.7
        }

    def nearness(self):
        """Return the same search as a condition and as `$geoNear`'s members."""
        if self.random() < 0.3:
            centre, limits = self.place(), self.limits(1)
            condition = {"$nearSphere": centre, **operators(limits)}
        else:
            centre, limits = FORMS["geojson"](*self.place()), self.limits(6_378_100)
            name = self.choice(("$near", "$nearSphere"))
            condition = {name: {"$geometry": centre, **operators(limits)}}
        return condition, {"near": centre, "spherical": True, **limits}

    def regions(self):
        yield {"$box": [self.place(), self.place()]}
        yield {
            "$centerSphere": [self.place(), math.radians(self.degrees()) * self.choice((1, 2.8))]
        }
        rings = self.rings(self.place(), self.degrees())
        yield {"$geometry": {"type": "Polygon", "coordinates": rings}}
        parts = [self.rings(hub, self.uniform(0.1, 14)) for hub in self.sample(HUBS, 3)]
        yield {"$geometry": {"type": "MultiPolygon", "coordinates": parts}}


def operators(limits):
    return {f"${name}": value for name, value in limits.items()}


@pytest.fixture(params=[(form, indexed) for form in FORMS for indexed in (False, True)], ids=str)
def twins(request, mongodb, client, create):
    """Return a MongoDB collection, and the path of a Lodestore one with the same places."""
    form, indexed = request.param
    dice = Dice(SEED)
    places = [*SEAMS, *(dice.place() for _ in range(300))]

    def documents(form):
        placed = ({"_id": n, "at": FORMS[form](*place)} for n, place in enumerate(places))
        return [*placed, {"_id": -1}]

    theirs = mongodb.database.places
    theirs.drop()
    theirs.insert_many(documents("geojson" if form == "point" else form))
    theirs.create_index([("at", "2dsphere")])
    typed = {"fields": {"at": {"type": "point", "optional": True}}}
    path = create(typed if form == "point" else None)
    ok(client.post(f"{path}/documents", json=documents(form)), 201)
    if indexed:
        ok(client.post(f"{path}/indexes", json={"keys": {"at": "2dsphere"}}), 201)
    return theirs, path


def test_regions_hold_the_same_places(client, twins):
    theirs, path = twins
    dice, telling = Dice(f"regions {SEED}"), set()
    for _ in range(ROUNDS):
        for kind, region in enumerate(dice.regions()):
            filter = {"at": {"$geoWithin": region}}
            expected = sorted(document["_id"] for document in theirs.find(filter))
            assert sorted(ids(client, path, filter=filter, limit=1000)) == expected, filter
            if expected:
                telling.add(kind)
    assert len(telling) == 4, "Some kind of region never held a place."


def test_the_nearest_come_in_the_same_order_at_the_same_distances(client, twins):
    theirs, path = twins
    dice, found = Dice(f"nearness {SEED}"), 0
    for _ in range(ROUNDS):
        condition, members = dice.nearness()
        filter = {"at": condition}
        expected = [document["_id"] for document in theirs.find(filter)]
        assert ids(client, path, filter=filter, limit=120) == expected, filter
        found += len(expected)

        pipeline = [{"$geoNear": {**members, "key": "at", "distanceField": "far"}}, {"$limit": 20}]
        answer = ok(client.post(f"{path}/aggregate", json={"pipeline": pipeline}))
        assert [(d["_id"], d["far"]) for d in answer["documents"]] == [
            (d["_id"], pytest.approx(d["far"], rel=1e-8)) for d in theirs.aggregate(pipeline)
        ], pipeline
    assert found > ROUNDS


def shape(dice, centre=None, size=None):
    centre, size = centre or dice.place(), size or min(dice.degrees(), 25)

    def near():
        return travel(centre, dice.uniform(0, 360), dice.uniform(0, size))

    def line():
        return [near() for _ in range(dice.randint(2, 5))]

    kinds = {
        "Point": near,
        "MultiPoint": line,
        "LineString": line,
        "MultiLineString": lambda: [line(), line()],
        "Polygon": lambda: dice.rings(centre, size),
        "MultiPolygon": lambda: [dice.rings(near(), size / 2), dice.rings(near(), size / 9)],
    }
    kind = dice.choice([*kinds, "Polygon", "GeometryCollection"])
    if kind in kinds:
        return {"type": kind, "coordinates": kinds[kind]()}
    return {
        "type": kind,
        "geometries": [{"type": it, "coordinates": kinds[it]()} for it in dice.sample([*kinds], 2)],
    }


@pytest.fixture(params=[False, True], ids=["scanned", "indexed"])
def pair(request, mongodb, client, docs):
    """Return a function that fills a collection on each server, and gives MongoDB's."""

    def fill(values, kind, **options):
        documents = [{"_id": n, "at": value} for n, value in enumerate(values)]
        theirs = mongodb.database.places
        theirs.drop()
        theirs.insert_many(documents)
        theirs.create_index([("at", kind)], **options)
        ok(client.post(f"{docs}/documents", json=documents), 201)
        if request.param:
            ok(client.post(f"{docs}/indexes", json={"keys": {"at": kind}, **options}), 201)
        return theirs

    fill.is_indexed = request.param
    return fill


def test_shapes_lie_within_and_meet_the_same_regions(client, docs, pair):
    dice, telling = Dice(f"shapes {SEED}"), set()
    theirs = pair([shape(dice) for _ in range(300)], "2dsphere")
    wound = {"type": "name", "properties": {"name": "urn:x-mongodb:crs:strictwinding:EPSG:4326"}}
    for _ in range(ROUNDS):
        large = {"type": "Polygon", "coordinates": [dice.ring(dice.place(), 5, 30)], "crs": wound}
        conditions = [{"$geoWithin": it} for it in (*dice.regions(), {"$geometry": large})]
        conditions += [
            {"$geoIntersects": {"$geometry": it}} for it in (shape(dice), shape(dice), large)
        ]
        for kind, condition in enumerate(conditions):
            expected = sorted(document["_id"] for document in theirs.find({"at": condition}))
            assert sorted(ids(client, docs, filter={"at": condition}, limit=1000)) == expected, (
                condition
            )
            if expected:
                telling.add(kind)
    assert len(telling) == len(conditions), "Some kind of region never matched."


def distances(client, path, theirs, members):
    pipeline = [
        {"$geoNear": {**members, "key": "at", "distanceField": "far"}},
        {"$project": {"far": 1}},
    ]
    ours = ok(client.post(f"{path}/aggregate", json={"pipeline": pipeline}))["documents"]
    assert [it["far"] for it in ours] == sorted(it["far"] for it in ours)
    expected = {it["_id"]: pytest.approx(it["far"], rel=1e-6) for it in theirs.aggregate(pipeline)}
    assert {it["_id"]: it["far"] for it in ours} == expected, members
    return len(ours)


def test_shapes_are_as_far_away(client, docs, pair):
    dice = Dice(f"far shapes {SEED}")
    theirs = pair([shape(dice) for _ in range(200)], "2dsphere")
    assert sum(distances(client, docs, theirs, dice.nearness()[1]) for _ in range(ROUNDS)) > ROUNDS


def test_places_on_a_plane_match_and_are_as_far_away(client, docs, pair):
    dice, found = Dice(f"plane {SEED}"), 0

    def place():
        return [dice.uniform(-900, 900), dice.uniform(-900, 900)]

    values = [
        dice.choice([it, dict(zip("xy", it, strict=True)), [it, place()]])
        for it in [place() for _ in range(300)]
    ]
    theirs = pair(values, "2d", min=-1000, max=1000)
    for _ in range(ROUNDS):
        for region in (
            {"$box": [place(), place()]},
            {"$center": [place(), dice.uniform(0, 700)]},
            {"$polygon": [place() for _ in range(dice.randint(3, 7))]},
        ):
            filter = {"at": {"$geoWithin": region}}
            expected = sorted(document["_id"] for document in theirs.find(filter))
            assert sorted(ids(client, docs, filter=filter, limit=1000)) == expected, filter
            found += len(expected)
        if pair.is_indexed:
            assert distances(
                client, docs, theirs, {"near": place(), "maxDistance": dice.uniform(400, 3000)}
            )
    assert found > ROUNDS


def test_shapes_that_only_touch(client, docs, pair):
    def square(x, y, side=2):
        ring = [[x, y], [x + side, y], [x + side, y + side], [x, y + side], [x, y]]
        return {"type": "Polygon", "coordinates": [ring]}

    points = [{"type": "Point", "coordinates": it} for it in ([0, 0], [0, 1], [2, 2], [4, 0])]
    paths = (
        [[1, 1], [5, 5]],
        [[5, 5], [7, 5]],
        [[0, 0], [2, 2]],
        [[2, 2], [3, 3]],
        [[0, 0], [2, 0]],
    )
    lines = [{"type": "LineString", "coordinates": it} for it in paths]
    shapes = [square(0, 0), square(2, 0), square(2, 2), square(0, 0, 1), *points, *lines]
    theirs = pair(shapes, "2dsphere")
    for name, geometry in product(("$geoWithin", "$geoIntersects"), shapes):
        if name == "$geoIntersects" or geometry["type"] == "Polygon":
            filter = {"at": {name: {"$geometry": geometry}}}
            expected = sorted(document["_id"] for document in theirs.find(filter))
            assert sorted(ids(client, docs, filter=filter)) == expected, filter
