from functools import cache

import pytest
from bson import Decimal128, Regex
from hypothesis import given
from hypothesis import strategies as st

from schemas.ordering import order_key
from storage.query.columnar.columns import find_column
from storage.query.columnar.vector import vectorise
from storage.query.filter.matcher import BIT_RELATIONS, compile_filter
from storage.query.filter.parser import parse_filter
from storage.query.paths import MISSING, descend, split

from .table import NETWORKS, VERSIONS, Table
from .values import COMPARISONS, SCALARS, seeded

table_of = cache(Table)
TABLE = table_of("cidr")
#: The paths that have a kernel for every scalar operand, and for every value that they hold.
EXACT_PATHS = [
    *(path for path in TABLE.layout.members if path != "nested"),
    *("_id", "point.lat", "point.lon", "version.major", "version.minor", "version.patch"),
    *("cidr.bitmask", "cidr.net_addr.version", "nested.cidr.net_addr.version"),
    *("nope", "nested.nope", "int8.0", "point.lat.x", "cidr.net_addr.nope", "_id.bitmask"),
]
OTHER_PATHS = ["nested", "cidr.net_addr", "cidr.net_addr.ipv4", "nested.cidr.net_addr.ipv6"]
NETWORK_PATHS = ["_id", "cidr", "nested.cidr"]
NETWORK_OPERATORS = ["$contains", "$within", "$overlaps"]
OBJECTS = [
    {},
    {"major": 1},
    {"major": 1.0, "minor": 10, "patch": 0},
    {"minor": 1, "major": 0, "patch": 0},
    {"lat": 0, "lon": Decimal128("1.1")},
    {"lat": Decimal128("0.1"), "lon": 128},
    {"lat": 0, "lon": "a"},
]
ON_ANYTHING = [
    *({"$type": name} for name in ("int", "long", "number", "double", "string", "object", "null")),
    *({"$type": ["bool", "date", "long"]}, {"$size": 0}, {"$elemMatch": {}}, {"$all": [None]}),
]
ON_TEXT = [*({"$regex": source} for source in ("", "^a", "b$", r"\.0")), {"$in": [1, Regex("^.$")]}]
ON_NUMBERS = [
    *({"$mod": pair} for pair in ([2, 0], [-3, -2], [-1, 0], [2**32, 1], [-(2**63), 0])),
    *(
        {op: mask}
        for op in BIT_RELATIONS
        for mask in (0, 3, 256, [0, 31], [63], [1, 200], bytes(9) + b"\x01")
    ),
]
OTHER_CONDITIONS = ON_ANYTHING + ON_TEXT + ON_NUMBERS


def evaluate(raw, table=TABLE):
    """Check the mask against the matcher. Return the number of matches, and whether it is exact."""
    filter = parse_filter(raw, table.codec.casts)
    vectorised, matches = vectorise(filter, table.layout, table.symbols), compile_filter(filter)
    expected = [document is not None and matches(document) for document in table.documents]
    mask = table.mask(vectorised)
    if vectorised.exact:
        assert mask == expected, raw
    else:
        assert all(got >= wanted for got, wanted in zip(mask, expected, strict=True)), raw
        assert mask[-2:] == [False, False]
    return sum(expected), vectorised.exact


@cache
def held(path, table=TABLE):
    """Return the distinct values at a path."""
    found = (descend(document, split(path))[0] for document in table.documents if document)
    return list({order_key(value): value for value in found if value is not MISSING}.values())


def conditions(path, operands, table=TABLE):
    yield from ({op: operand} for op in COMPARISONS for operand in operands)
    yield from ({"$exists": flag} for flag in (True, False))
    for values in ([], held(path, table)[:2], held(path, table)[1:7], SCALARS):
        yield {"$in": values}
        yield {"$nin": values}


@pytest.mark.parametrize("path", EXACT_PATHS)
def test_every_leaf_is_exact(path):
    for condition in conditions(path, [*SCALARS, [], *held(path)]):
        assert evaluate({path: condition})[1], condition


@pytest.mark.parametrize("path", [*OTHER_PATHS, "point", "version", "cidr"])
def test_a_leaf_without_a_kernel_loses_no_match(path):
    for condition in conditions(path, [None, 1, "10.0.0.0", *OBJECTS, *held(path)[:5]]):
        evaluate({path: condition})
        evaluate({path: {"$not": condition}})


@pytest.mark.parametrize("path", EXACT_PATHS + OTHER_PATHS)
def test_types_patterns_and_arithmetic(path):
    inexact = {
        "float64": ON_NUMBERS,
        **dict.fromkeys(["string", "cidr_text", "address_text"], ON_TEXT),
    }.get(find_column(TABLE.layout, path).kind, [])
    for condition in OTHER_CONDITIONS:
        assert evaluate({path: condition})[1] == (condition not in inexact), condition
        evaluate({path: {"$not": condition}})


@pytest.mark.parametrize("key", [None, "int64", "string3", "symbol", "version"])
def test_id(key):
    table = table_of(key)
    operands = [None, 1.5, "a", *VERSIONS, *held("_id", table)[:5]]
    for condition in conditions("_id", operands, table):
        assert evaluate({"_id": condition}, table)[1] == (key is not None)


@pytest.mark.parametrize("path", NETWORK_PATHS)
@pytest.mark.parametrize("op", NETWORK_OPERATORS)
def test_network_operators(path, op):
    results = [evaluate({path: {op: text}}) for text in [*NETWORKS, "10.0.0.0/7", "2001:db8::2"]]
    assert all(exact for _, exact in results)
    assert sum(count > 0 for count, _ in results) >= len(NETWORKS) - 2


def leaves_at(path):
    operands = st.sampled_from([None, *held(path)])
    condition = st.one_of(
        st.dictionaries(st.sampled_from([*COMPARISONS, "$ne"]), operands, min_size=1, max_size=1),
        st.fixed_dictionaries({"$in": st.lists(operands, min_size=1, max_size=8)}),
        st.fixed_dictionaries({"$exists": st.booleans()}),
        st.sampled_from(OTHER_CONDITIONS),
    )
    return st.fixed_dictionaries({path: condition})


LEAVES = {path: leaves_at(path) for path in EXACT_PATHS + OTHER_PATHS}
filters = st.recursive(
    st.sampled_from(list(LEAVES)).flatmap(LEAVES.get),
    lambda inner: st.builds(
        lambda op, clauses: {op: clauses},
        st.sampled_from(["$and", "$or", "$nor"]),
        st.lists(inner, min_size=1, max_size=3),
    ),
    max_leaves=6,
)


def test_any_filter_agrees_with_the_matcher():
    telling = []

    @seeded
    @given(filters)
    def agrees(raw):
        telling.append(0 < evaluate(raw)[0] < len(TABLE.documents) - 2)

    agrees()
    assert sum(telling) > len(telling) / 2, "most filters should match some rows, and not all"


def test_an_inexact_filter_still_narrows():
    raw = {"bool": True, "nested": {"$ne": {"int8": 1}}}
    vectorised = vectorise(parse_filter(raw), TABLE.layout, TABLE.symbols)
    assert not vectorised.exact
    assert sum(TABLE.mask(vectorised)) == evaluate({"bool": True})[0]


@pytest.mark.parametrize("raw", [{}, {"$or": [{}, {"int8": 1}]}, {"symbol": {"$gte": ""}}])
def test_free_rows_and_no_rows(raw):
    assert evaluate(raw)[0] > 0
    assert TABLE.mask(vectorise(parse_filter(raw), TABLE.layout, TABLE.symbols), b"") == []


@pytest.mark.parametrize("condition", [{"$gt": "a"}, {"$regex": "a+"}])
def test_each_symbol_is_read_once(condition):
    table = Table()
    vectorised = vectorise(parse_filter({"symbol": condition}), table.layout, table.symbols)
    table.mask(vectorised, table.rows[: table.layout.size * 3])
    table.mask(vectorised)
    asked = [table.symbols.texts[number] for number in table.symbols.asked]
    assert sorted(asked) == sorted(held("symbol", table))


def test_text_too_long_for_a_symbol_is_not_looked_up():
    assert evaluate({"symbol": "a" * 5000}) == (0, True)


@pytest.mark.parametrize("path", ["int64", "float", "string3", "string300", "cidr", "version"])
def test_a_columns_words_sort_as_its_values_do(path):
    for value in held(path):
        below = vectorise(
            parse_filter({path: {"$lt": value}}, TABLE.codec.casts), TABLE.layout, None
        )
        expected = [
            path in (document or {}) and order_key(document[path]) < order_key(value)
            for document in TABLE.documents
        ]
        assert (below.exact, TABLE.mask(below)) == (True, expected)
