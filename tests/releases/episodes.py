"""Generated requests, valid and broken.

An episode is a series of requests about one new collection, so it depends on no other episode.
"""

import json
from random import Random
from typing import NamedTuple
from urllib.parse import quote, urlencode

from schemas import extjson
from tests.compat.generators import cases
from tests.compat.generators.draw import dotted, places
from tests.support import field_values
from tests.support.csv_files import PARTS, SAVINGS, VENDORS
from tests.support.mutation import JUNK, garbled, mutated

#: As a header's value, this stands for the last ETag that the same server sent.
LAST_ETAG = "<etag>"
COMPARISONS = ["$eq", "$ne", "$gt", "$gte", "$lt", "$lte"]
#: The fields of the types that every release has.
FIELDS = {n: f for n, f in field_values.EVERY_TYPE["fields"].items() if f["type"] != "array"}
ACCEPTED = [case for case in field_values.ACCEPTED if case[0] in FIELDS]
REFUSED = {name: values for name, values in field_values.REFUSED.items() if name in FIELDS}


class Request(NamedTuple):
    method: str
    path: str
    body: bytes = b""
    headers: tuple = ()


def generate(count, seed):
    """Yield `count` episodes, each a list of requests."""
    kinds = [_documents, _every_type, _networks, _files]
    for number in range(count):
        episode = Episode(Random(f"{seed}/{number}"), f"e{number}")
        kinds[number % len(kinds)](episode)
        episode.add("GET", "/export", spoil=False)
        episode.add("DELETE", "", spoil=False)
        yield episode.requests


class Episode:
    def __init__(self, dice, name):
        self.dice, self.name, self.requests = dice, name, []

    def chance(self, probability):
        return self.dice.random() < probability

    def add(self, method, path, body=None, headers=(), spoil=True):
        """Add a request about the collection. Now and then, break some part of it."""
        if body is not None and not isinstance(body, bytes):
            if spoil and self.chance(0.12):
                body = json.dumps(mutated(json.loads(extjson.dumps_exact(body)), self.dice))
            body = body.encode() if isinstance(body, str) else extjson.dumps_exact(body)
        if not path.startswith("/v1/"):
            path = f"/v1/collections/{self.name}{path}"
        if spoil and body and self.chance(0.04):
            body = garbled(body, self.dice)
        if spoil and self.chance(0.02):
            path += self.dice.choice(["/", "/x", "%ff", "%00", "?x=1", "?", "?id_type=int"])
        if spoil and self.chance(0.01):
            method = self.dice.choice(["GET", "HEAD", "PUT", "POST", "PATCH", "OPTIONS"])
        self.requests.append(Request(method, path, body or b"", tuple(headers)))

    def by_id(self, id, document, patch):
        """Add a request for one document, perhaps with a condition or a preference."""
        path = f"/documents/{quote(str(id), safe=self.dice.choice(['', '/:']))}"
        headers = self.dice.choice(
            [[]] * 6
            + [[(name, tag)] for name in ("If-Match", "If-None-Match") for tag in ("*", LAST_ETAG)]
            + [[("Prefer", "return=minimal")]]
            + [[("Idempotency-Key", f"{self.name}-{self.dice.randrange(3)}")]]
        )
        method, body = self.dice.choice(
            [("GET", None)] * 3
            + [("HEAD", None), ("PUT", document), ("PATCH", patch), ("DELETE", None)]
        )
        self.add(method, path, body, headers)

    def query(self, known, filter=None):
        """Add a query whose paths and operands come from `known`, a list of such pairs."""
        pick = self.dice.choice

        def clause():
            path, value = pick(known)
            value = pick(known)[1] if self.chance(0.2) else value
            tests = [value, {"$in": [value, pick(known)[1]]}, {"$exists": self.chance(0.5)}]
            return {path: pick([*tests, *({name: value} for name in COMPARISONS)])}

        filter = filter or pick([{}, clause(), clause() | clause(), {"$or": [clause(), clause()]}])
        path, other = pick(known)[0], pick(known)[0]
        total = {pick(["$min", "$max"]): f"${other}"}
        group = {"$group": {"_id": f"${path}", "n": {"$sum": 1}, "total": total}}
        route, body = pick(
            [
                ("count", {"filter": filter}),
                ("find", {"filter": filter, "sort": {"_id": 1}, "limit": pick([2, 100])}),
                ("find", {"filter": filter, "sort": {path: pick([1, -1]), "_id": 1}, "limit": 3}),
                ("find", {"filter": filter, "sort": {"_id": -1}, "projection": {path: 1}}),
                ("distinct", {"filter": filter, "field": path}),
                ("aggregate", {"pipeline": [{"$match": filter}, group, {"$sort": {"_id": 1}}]}),
            ]
        )
        self.add("POST", f"/{route}", body)


def _documents(episode):
    generated = list(cases.generate([episode.dice.randbytes(8)]))
    documents = generated[0].documents
    episode.add("POST", "/documents", documents, spoil=False)
    for case in generated:
        if "$currentDate" in str(case.body):
            continue  # The servers read the clock at different times.
        episode.add("POST", f"/{case.route}", case.body)
        if case.body.get("upsert"):  # They also make different ids.
            made = {"filter": {"_id": {"$regex": "^.{30}$"}}, "many": True}
            episode.add("POST", "/delete", made, spoil=False)
        if episode.chance(0.3):
            document, other = episode.dice.choices(documents, k=2)
            patch = {name: value for name, value in other.items() if name != "_id"}
            episode.by_id(document["_id"], document, patch)


def _every_type(episode):
    dice, known = episode.dice, [("_id", 1)]

    def values():
        chosen = dice.sample(ACCEPTED, dice.randint(1, 8))
        known.extend((name, returned) for name, _, returned in chosen)
        known.extend((dotted(at), v) for at, v in places({n: r for n, _, r in chosen}))
        record = {name: sent for name, sent, _ in chosen}
        if episode.chance(0.25):
            name = dice.choice(list(REFUSED))
            record[name] = dice.choice(dice.choice([REFUSED[name], JUNK]))
        return record

    episode.add("PUT", "", {"schema": {"fields": FIELDS}}, spoil=False)
    for number in range(40):
        id = dice.randrange(15)
        episode.add("POST", "/documents", {"_id": id, **values()})
        episode.by_id(id, values(), dice.choice([values(), {"$set": values()}]))
        episode.query(known)
        if number == 25:
            episode.add("POST", "/indexes", {"keys": {dice.choice(known)[0]: 1}})
    episode.add("GET", "/export?format=csv")


def _address(dice):
    if dice.random() < 0.6:
        return ".".join(str(dice.choice([0, 0, 10, 128, 255])) for _ in range(4))
    return dice.choice(["::", "2001:DB8::", "::ffff:", "1:0:0:2::", "ff00:0::"]) + dice.choice(
        ["", "1", "0:1", "10.0.0.0", "a00:0"]
    )


def _network(dice):
    text = _address(dice) + dice.choice(["", "/0", "/1", "/8", "/16", "/24", "/32", "/64", "/120"])
    return garbled(text.encode(), dice).decode("latin-1") if dice.random() < 0.1 else text


def _networks(episode):
    dice, known, stored = episode.dice, [("_id", "10.0.0.0/8")], []

    def details():
        every = {
            "country_code": dice.choice(["us", "DE", "fr"]),
            "nearest_city": dice.choice(["Łódź", 'a"b\\', "\n\x7f\u2028", ""]),
            "position": {"lat": dice.uniform(-90, 90), "lon": dice.randint(-180, 180)},
            "radius": dice.choice([0, 1e-7, 1e16, 1e21, 0.00001, dice.uniform(0, 100)]),
            "timestamp": dice.randrange(2**40),
            "software_source_version": f"1.{dice.randrange(3)}.0",
        }
        record = dict(dice.sample(list(every.items()), dice.randint(1, len(every))))
        known.extend((dotted(at), value) for at, value in places(record))
        return record

    def record():
        stored.append(_network(dice))
        return {"cidr": stored[-1], **details()}

    episode.add("PUT", "", {"schema": "geo"}, spoil=False)
    for _ in range(25):
        episode.add("POST", "/documents", [record(), record()] if episode.chance(0.2) else record())
        network = dice.choice(stored)
        episode.by_id(network, {"cidr": network, **details()}, details())
        episode.add("GET", f"/lookup/{quote(dice.choice([_address, _network])(dice), safe=':')}")
        episode.add("POST", "/lookup", {"ips": [_address(dice) for _ in range(2)]})
        test = {dice.choice(["$contains", "$within", "$overlaps"]): _network(dice)}
        episode.query(known, {"cidr": test} if episode.chance(0.4) else None)
        operations = [
            {"op": "insert", "document": record()},
            {"op": "update", "id": network, "update": {"$set": details()}},
            {"op": "get", "id": network},
            {"op": "delete", "filter": {"radius": {"$lt": 1}}, "many": True},
        ]
        chosen = [each | {"collection": episode.name} for each in dice.sample(operations, 2)]
        episode.add("POST", "/v1/transaction", {"operations": chosen})
    episode.add("GET", f"/export?format={dice.choice(['csv', 'json', 'geofeed'])}")


def _files(episode):
    dice = episode.dice
    lines = [{"_id": n, "cidr": _network(dice), "at": {"$date": n}} for n in range(3)]
    networks = [{"cidr": f"10.{dice.randrange(3)}.0.0/16", "radius": n} for n in range(4)]
    schema, files = dice.choice(
        [
            (PARTS, list(SAVINGS.values())),
            ("geo", [*VENDORS.values(), "\n".join(map(json.dumps, networks))]),
            (None, [json.dumps(lines, indent=1), "\n".join(map(json.dumps, lines))]),
        ]
    )
    episode.add("PUT", "", {"schema": schema}, spoil=False)
    for _ in range(6):
        file = dice.choice(files)
        options = {"mode": dice.choice(["upsert", "insert", "replace"])}
        options["on_error"] = dice.choice(["abort", "skip"])
        file = file.encode() if isinstance(file, str) else file
        episode.add("POST", f"/import?{urlencode(options)}", file)
        episode.add("GET", "")
