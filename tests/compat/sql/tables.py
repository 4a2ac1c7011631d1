"""Generated tables, with NULLs, missing fields and duplicates, in Lodestore and in SQLite."""

import json
import sqlite3

from tests.support.answers import ok

TABLES = ("t1", "t2", "t3")
WORDS = ("", "a", "ab", "abc", "B", "b a", "é", "a%", "a_c", "$a", "it's", " b ")
DATES = ("2020-02-29", "2020-12-31", "2021-01-01", "2021-06-15")
#: The kind of each column. A column of the kind `any` holds numbers, text and arrays.
COLUMNS = {"_id": "int", "a": "int", "b": "int", "r": "real", "s": "text", "u": "text"}
COLUMNS |= {"f": "bool", "d": "date", "m": "any", "«o.x¦o_x»": "int"}

_FIELDS = {
    **{name: {"type": "int32"} for name in "abm"},
    "r": {"type": "float64"},
    "s": {"type": "string", "max_bytes": 200},
    "u": {"type": "symbol"},
    "f": {"type": "bool"},
    "d": {"type": "date"},
    "o": {"type": "object", "fields": {"x": {"type": "int8", "optional": True}}},
    "tags": {"type": "array", "items": {"type": "int8"}, "max_items": 3},
}
_SCHEMA = {"fields": {name: {**it, "optional": True} for name, it in _FIELDS.items()}}
_INDEXES = [{it: 1} for it in ("a", "s", "m", "o.x", "d", "tags")]
_INDEXES += [{"b": -1, "r": 1}, {"u": 1, "a": -1}, {"f": 1}, {"b": "hashed"}]


def _document(chance, number, is_typed):
    def small():
        return chance.randint(-2, 4)

    values = {
        "a": small(),
        "b": small(),
        "r": chance.randint(-8, 12) / 4,
        "s": chance.choice(WORDS),
        "u": chance.choice(WORDS[:5]),
        "f": chance.random() < 0.5,
        "d": {"$date": f"{chance.choice(DATES)}T00:00:00Z"},
        "m": small() if is_typed else chance.choice([1, 2, "a", "1", [1], [2], []]),
        "o": chance.choice(
            [{"x": small()}] * 4 + [{}] + ([] if is_typed else [[{"x": 1}], [1], 1])
        ),
        "tags": [small() for _ in range(chance.randint(0, 3))],
    }
    kept = {name: it for name, it in values.items() if chance.random() < 0.88}
    return {"_id": number} | {
        name: it if chance.random() < 0.9 else None for name, it in kept.items()
    }


def plain(value):
    """Return a value of Lodestore's as SQLite holds it. A blob sorts after text, as an array does."""
    if isinstance(value, dict):
        return value["$date"][:10]
    return bytes(value) if isinstance(value, list) else value


def fill(client, chance, database, is_typed, is_indexed, options=None):
    """Make the tables in a database of Lodestore's, and return an SQLite database that has the same."""
    judge = sqlite3.connect(":memory:")
    judge.execute("PRAGMA case_sensitive_like = true")
    for table in TABLES:
        path, size = f"/v1/collections/{database}.{table}", chance.choice([0, 1, *[6, 12, 20] * 4])
        documents = [_document(chance, number, is_typed) for number in range(size)]
        ok(client.put(path, json={"schema": _SCHEMA if is_typed else None, **(options or {})}), 201)
        ok(client.post(f"{path}/documents", json=documents), 201)
        for keys in chance.sample(_INDEXES, 6 if is_indexed else 0):
            index = {"keys": keys, "sparse": chance.random() < 0.15}
            ok(client.post(f"{path}/indexes", json=index), 201)
        judge.execute(f"CREATE TABLE {table} (_id, a, b, r, s, u, f, d, m, o_x, tags)")
        for it in documents:
            nested = it["o"].get("x") if isinstance(it.get("o"), dict) else None
            row = [plain(it.get(name)) for name in ("_id", *"abrsufdm")]
            judge.execute(
                f"INSERT INTO {table} VALUES ({'?,' * 10}?)",
                [*row, nested, json.dumps(it.get("tags") or [])],
            )
    return judge
