"""Geo queries, put to a real MongoDB and to each way that Lodestore can hold places."""

import math
import os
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
