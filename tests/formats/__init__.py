"""Data as each format version stored it, which every later release must open whole.

`python -m tests.formats` writes the fixture of the current format. Those of released formats are
never written again.
"""

import gzip
import tarfile
from pathlib import Path

SCHEMA = {
    "fields": {
        "on": {"type": "bool", "default": True},
        **{
            kind: {"type": kind, "default": 1}
            for kind in ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32")
        },
        "real": {"type": "float64", "optional": True},
        "text": {"type": "string", "max_bytes": 300},
        "at": {"type": "date", "optional": True},
        "inner": {"type": "object", "optional": True, "fields": {"net": {"type": "cidr"}}},
    }
}
EVERY_TYPE = {
    "oid": {"$oid": "507f1f77bcf86cd799439011"},
    "date": {"$date": "2021-06-15T16:08:10.123Z"},
    "binary": {"$binary": {"base64": "AAEC", "subType": "80"}},
    "long": {"$numberLong": "7"},
    "decimal": {"$numberDecimal": "1.10"},
    "regex": {"$regularExpression": {"pattern": "^a", "options": "i"}},
    "timestamp": {"$timestamp": {"t": 1, "i": 2}},
    "least": {"$minKey": 1},
    "most": {"$maxKey": 1},
    "nan": {"$numberDouble": "NaN"},
    "code": {"$code": "f()"},
    "plain": [None, True, -1.5, 2**62 + 1, "é", {"a": []}],
}
NETWORKS = ["10.0.0.0/8", "10.1.0.0/16", "2001:db8::/32"]

#: By name: the definition, the documents, and the indexes.
COLLECTIONS = {
    "geo": (
        {"schema": "geo"},
        [
            {"cidr": net, "region": f"r{n % 2}", "position": {"lat": n, "lon": -n}}
            for n, net in enumerate(NETWORKS)
        ],
        [{"keys": {"position": "2dsphere"}}, {"keys": {"region": -1}, "clustering": True}],
    ),
    "typed.keyless": (
        {"schema": SCHEMA},
        [
            {"_id": n, "text": f"t{n}", "real": n / 4, "inner": {"net": NETWORKS[n % 3]}}
            for n in range(100)
        ],
        [{"keys": {"inner.net": 1}}, {"keys": {"text": 1}, "unique": True, "clustering": True}],
    ),
    "typed.versions": (
        {"schema": {"key": "v", "fields": {"v": {"type": "version"}}}},
        [{"v": "0.10.0"}, {"v": "0.9.0"}],
        [],
    ),
    "documents": (
        {},
        [
            {"_id": "all", **EVERY_TYPE},
            {"_id": {"k": 1}, "v": "x" * 2000, "until": {"$date": "9000-01-01T00:00:00Z"}},
            *({"_id": n, "v": value, "w": n} for n, value in enumerate(EVERY_TYPE.values())),
        ],
        [
            {"keys": {"v": 1, "w": -1}},
            {"keys": {"w": 1}, "sparse": True, "unique": True},
            {"keys": {"w": -1}, "partial_filter": {"w": {"$gt": 3}}},
            {"keys": {"until": 1}, "expire_after_seconds": 1},
        ],
    ),
    "compressed": (
        {"compression": {"algorithm": "lz4", "min_bytes": 50}},
        [{"_id": 1, "t": "a" * 500}, {"_id": 2, "t": "b" * 500, **EVERY_TYPE}, {"_id": 3}],
        [],
    ),
}


_TRIANGLE = {"type": "Polygon", "coordinates": [[[0, 0], [9, 0], [0, 9], [0, 0]]]}
_CASELESS = {"locale": "en", "strength": 2}
#: Each kind of index that format 2 added, with a search that finds just the document 1 by it.
SEARCHES = [
    (
        {"keys": {"shape": "2dsphere"}},
        {"filter": {"shape": {"$geoIntersects": {"$geometry": [1, 1]}}}},
    ),
    (
        {"keys": {"xy": "2d"}, "min": 0, "max": 999},
        {"filter": {"xy": {"$near": [500, 1], "$maxDistance": 2}}},
    ),
    ({"keys": {"net": "cidr"}}, {"filter": {"net": {"$contains": "10.1.2.3"}}}),
    ({"keys": {"title": "text"}}, {"filter": {"$text": {"$search": "runs"}}}),
    ({"keys": {"code": "hashed"}}, {"filter": {"code": "a"}}),
    ({"keys": {"tags.$**": 1}}, {"filter": {"tags.size": 7}}),
    (
        {"keys": {"name": 1}, "collation": _CASELESS, "unique": True},
        {"filter": {"name": "ANN"}, "collation": _CASELESS},
    ),
]
#: These need format 2.
LATER = {
    "kinds": (
        {"validator": {"name": {"$type": "string"}}},
        [
            {
                "_id": 1,
                "shape": _TRIANGLE,
                "xy": [500, 2],
                "net": ["10.0.0.0/8"],
                "title": "Running",
            }
            | {"code": "a", "tags": {"size": [7, 8]}, "name": "Ann"},
            {
                "_id": 2,
                "shape": [50, 50],
                "xy": [9, 9],
                "net": "::1",
                "title": "Walking",
                "name": "Bo",
            },
        ],
        [*(index for index, _ in SEARCHES), {"keys": {"title": 1}, "hidden": True}],
    ),
    "capped": (
        {"capped": {"size": 4096, "max": 2}},
        [{"_id": n} for n in (3, 1, 2)],
        [],
    ),
    "announced": ({"schema": "asn"}, [{"cidr": "10.0.0.0/8", "asn": 64496, "name": "Example"}], []),
    "collated": ({"collation": _CASELESS}, [{"_id": "a"}, {"_id": "B"}], []),
    "typed.arrays": (
        {
            "schema": {
                "fields": {"ports": {"type": "array", "items": {"type": "uint16"}, "max_items": 3}}
            }
        },
        [{"_id": 1, "ports": [80, 443]}, {"_id": 2, "ports": []}],
        [{"keys": {"ports": 1}}],
    ),
}

#: Numbers at the edges of what a double holds, and whole ones that are no integers.
_NUMBERS = [
    2**53 + 1, -(2**62) - 1, 2**60, -(2**63), 1e19, 99.0, {"$numberDouble": "-Infinity"},
    *({"$numberDecimal": it} for it in ("77.0", "-0.1", "1E+400", "1E-400")),
]  # fmt: skip
_IDS = [
    *(value for name, value in EVERY_TYPE.items() if name not in ("regex", "plain", "long")),
    *_NUMBERS, None, True, "", "ÉA", {"$date": {"$numberLong": "-1"}}, EVERY_TYPE,
]  # fmt: skip
_ITEMS = {
    "bool": True, "int8": -1, "uint32": 2**32 - 1, "float64": 0.5, "symbol": "é", "cidr": "::/0",
    "date": EVERY_TYPE["date"], "point": {"lat": 1, "lon": 2}, "version": "1.2.3",
}  # fmt: skip
_SHORT = {"type": "string", "max_bytes": 5}
_ARRAYS = {
    kind: {"type": "array", "items": {"type": kind}, "max_items": 3, "optional": True}
    for kind in _ITEMS
} | {"string": {"type": "array", "items": _SHORT, "max_items": 2, "default": ["a", "bc"]}}
_NESTED = {
    "a": {"type": "object", "optional": True, "fields": _ARRAYS},
    "z": {"type": "int8", "optional": True, "min": -5, "max": 5},
}
#: Only the fixture has these, so that other tests need not wait for them.
RARE = {
    "ids": ({}, [{"_id": id} for id in _IDS], [{"keys": {"none": 1, "_id": -1}}]),
    "networks": ({"schema": "networks"}, [{"cidr": "::/0", "label": "all", "source": "all"}], []),
    **{
        f"keyed.{field['type']}": ({"schema": {"key": "k", "fields": {"k": field}}}, [{"k": k}], [])
        for field, k in [({"type": "int64"}, 2**53 + 1), ({"type": "symbol"}, "é"), (_SHORT, "a")]
    },
    "typed.nested": (
        {"schema": {"fields": _NESTED}},
        [
            {"_id": EVERY_TYPE["oid"], "a": {k: [v, v] for k, v in _ITEMS.items()}},
            {"_id": 2, "z": -5},
        ],
        [{"keys": {"a.symbol": 1}}, {"keys": {"a.cidr": "cidr"}}],
    ),
    "changed": (
        {"schema": {"fields": {"kept": _SHORT, "lost": _SHORT}}},
        [{"_id": 1, "kept": "a", "lost": "b"}],
        [{"keys": {"kept": 1}}],
    ),
    "options": (
        {"validator": {"a.b": 1}, "validation_level": "moderate", "validation_action": "warn"},
        [{"_id": n, "a": {"b": 1}, "title": "Häuser", "body": "Gärten"} for n in (1, 2)],
        [
            {"keys": {"$**": 1}, "wildcard_projection": {"a": 1}},
            {"keys": {"title": "text", "body": "text"}, "weights": {"title": 5}}
            | {"default_language": "german", "language_override": "tongue"},
        ],
    ),
    # Its index has blocks whose ends are so long that they lie behind two links.
    "linked": (
        {},
        [{"_id": 1, "start": "x" * 1000, "n": list(range(40)), "end": "y" * 500}],
        [{"keys": {"start": 1, "n": 1, "end": 1}}],
    ),
    # Its documents, and their copies in its index, fit a block only if that is compressed.
    "packed": (
        {},
        [{"_id": n, "text": "again and " * 10} for n in range(50)],
        [{"keys": {"text": 1}, "clustering": True}],
    ),
    # Its keys fill so many blocks that scattered changes go into a run of their own.
    "layered": ({}, [{"_id": n} for n in range(1200)], []),
}

#: These are the ids of a sharded collection, in Extended JSON.
SHARDED_IDS = [
    *range(-5, 20), *(f"Text {n}" for n in range(20)), *({"$oid": f"{n:024x}"} for n in range(20)),
    *(n / 7 for n in range(1, 7)), *({"part": n} for n in range(9)),
    *_NUMBERS, None, True, "ÉA",
]  # fmt: skip


def add_view_and_keys(client):
    """Return the secret of a key that reads only the view, and what that is made of."""
    view = {"view": {"on": "capped", "pipeline": [{"$set": {"seen": True}}]}}
    client.put("/v1/collections/view", json=view).raise_for_status()
    for key in [
        {"name": "revoked", "role": "admin"},
        {"name": "expiring", "role": "write", "expires": "9000-01-01T00:00:00Z"},
        {"name": "viewer", "role": "read", "collections": ["view", "cap*"]},
    ]:
        made = client.post("/v1/keys", json=key).raise_for_status()
    client.delete("/v1/keys/revoked").raise_for_status()
    return made.json()["key"]


def check_view_and_keys(server, secret):
    assert [it["name"] for it in server.client.get("/v1/keys").json()["keys"]] == [
        "expiring",
        "viewer",
    ]
    with server.connect(secret) as viewer:
        found = viewer.get("/v1/collections/view/documents").json()["documents"]
        assert found == [{"_id": 1, "seen": True}, {"_id": 2, "seen": True}]
        assert viewer.get("/v1/collections/geo").status_code == 403


def check_searches(client):
    for index, search in SEARCHES:
        found = client.post("/v1/collections/kinds/find", json=search).json()
        plan = client.post("/v1/collections/kinds/explain", json=search).json()
        assert [document["_id"] for document in found["documents"]] == [1], search
        assert plan["index"].startswith(next(iter(index["keys"]))), search


def create(client, collections):
    for name, (definition, documents, indexes) in collections.items():
        path = f"/v1/collections/{name}"
        client.put(path, json=definition).raise_for_status()
        headers = {"Idempotency-Key": name}
        client.post(f"{path}/documents", json=documents, headers=headers).raise_for_status()
        for index in indexes:
            client.post(f"{path}/indexes", json=index).raise_for_status()


def fill(client, collections=COLLECTIONS | LATER):
    create(client, collections)
    client.delete("/v1/collections/typed.keyless/documents/7").raise_for_status()
    client.patch("/v1/collections/compressed/documents/3", json={"n": 1}).raise_for_status()
    client.post("/v1/collections/dropped/documents", json={}).raise_for_status()
    client.delete("/v1/collections/dropped").raise_for_status()


def contents(client):
    """Return all that a server holds: each collection's description and its export."""
    return {
        described["name"]: {
            **described,
            "export": client.get(f"/v1/collections/{described['name']}/export").text,
        }
        for described in client.get("/v1/collections").json()["collections"]
    }


def unpack(version, name, target):
    target.parent.mkdir(exist_ok=True)
    packed = Path(__file__).with_name(str(version)) / f"{name}.gz"
    target.write_bytes(gzip.decompress(packed.read_bytes()))
    return target


def unpack_folder(version, name, target):
    if version == 1:  # Its folder needed only the data file.
        return unpack(1, "data.mdb", target / "data.mdb").parent
    with tarfile.open(Path(__file__).with_name(str(version)) / f"{name}.tar.gz") as files:
        files.extractall(target, filter="data")
    return target
