"""The corners of expressions that the comparison with MongoDB does not draw."""

import re
from itertools import repeat

import pytest
from bson import Binary, Decimal128
from bson.datetime_ms import DatetimeMS

from schemas.errors import Problem
from storage.query.expressions import Compiler
from storage.query.expressions.compiler import OPERATORS
from storage.query.expressions.summaries import ACCUMULATORS
from storage.query.expressions.values import MAX_LENGTH, gathered
from storage.read.pipeline import ALIASES, STAGES
from storage.read.pipeline.window_functions import FUNCTIONS
from tests.support import ROOT

DOCUMENT = {"n": [[{"a": 1}], {"a": [2]}, 3, {"b": 4}]}


def evaluate(raw):
    return Compiler().compile(raw)(DOCUMENT)


def from_string(text, format, **others):
    return {"$dateFromString": {"dateString": text, "format": format} | others}


def reduced(count, body):
    return {"$reduce": {"input": {"$range": [0, count]}, "initialValue": 0, "in": body}}


@pytest.mark.parametrize(
    ("raw", "result"),
    [
        ("$n.a", [[2]]),
        ({"$log": [Decimal128("2"), 2]}, Decimal128("1")),
        ({"$mod": [Decimal128("1E+400"), 3]}, Decimal128("1")),
        ({"$add": [DatetimeMS(0), 2.5]}, DatetimeMS(3)),
        ({"$add": [DatetimeMS(0), Decimal128("2.5")]}, DatetimeMS(2)),
        ({"$substr": ["aéb", 1, -1]}, "éb"),
        ({"$toString": b"\x05\x40"}, "BUA="),
        ({"$toString": Binary(bytes(16), 4)}, "00000000-0000-0000-0000-000000000000"),
        (from_string("02/01/1970", "%d/%m/%Y"), DatetimeMS(86_400_000)),
        (from_string("1970-01-01 01:00:01.250 +0100", "%Y-%m-%d %H:%M:%S.%L %z"), DatetimeMS(1250)),
        (from_string("02/01/1970", "%d/%m/%Y", timezone="+01"), DatetimeMS(82_800_000)),
        (from_string("soon", "%d/%m/%Y", onError="never"), "never"),
        (from_string("soon", None), None),
        (reduced(2, ["$$value"]), [[0]]),
    ],
)
def test_result(raw, result):
    assert evaluate(raw) == result


@pytest.mark.parametrize(
    ("raw", "reason"),
    [
        ({"$regexMatch": {"input": "a", "regex": "("}}, "missing closing parenthesis"),
        ({"$regexMatch": {"input": "a", "regex": "a", "options": "q"}}, "has an option"),
        ({"$substr": ["é", 1, 0]}, "cut a character"),
        ({"$dateFromParts": {"year": 0}}, "a year from 1 to 9999"),
        (from_string("1 1", "%Y %Y"), "takes a date in"),
        (from_string("1", "%q", onError=0), "format specifier"),
        (reduced(5000, ["$$value"]), "levels deep"),
    ],
)
def test_refusal(raw, reason):
    with pytest.raises(Problem, match=re.escape(reason)):
        evaluate(raw)


def test_the_docs_list_exactly_the_operators():
    page = (ROOT / "docs/querying/aggregation.md").read_text()
    rows = dict(re.findall(r"^\| (\w+) \| `(\$.*)` \|$", page, re.MULTILINE))
    kinds = rows.keys() - {"Stages", "Accumulators", "Windows", "Variables"}
    assert {name for kind in kinds for name in rows[kind].split()} == OPERATORS.keys()
    assert set(rows["Stages"].split()) == {*STAGES, *ALIASES, "$out", "$merge"}
    assert set(rows["Accumulators"].split()) == ACCUMULATORS.keys()
    assert set(rows["Windows"].split()) == FUNCTIONS.keys() - ACCUMULATORS.keys()


def test_an_array_of_numbers_alone_is_bounded_too():
    with pytest.raises(Problem, match="at most"):
        gathered(repeat(0, MAX_LENGTH + 1))
