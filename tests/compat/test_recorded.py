"""Cases that MongoDB answered earlier, put to a real Lodestore."""

import pytest
from bson import Int64

from tests.compat import recording
from tests.compat.generators.cases import Case
from tests.compat.judge import MAX_REPORTS, describe


def test_lodestore_answers_as_mongodb_did(lodestore):
    recorded = list(recording.read())
    assert len(recorded) == recording.CASES
    reports = [
        describe(case, expected, difference)
        for case, expected in recorded
        if (difference := lodestore.difference(case, expected))
    ]
    assert not reports, "\n".join(reports[:MAX_REPORTS])


@pytest.mark.parametrize(
    ("document", "agrees"),
    [
        ({"_id": 1, "a": [Int64(2)], "b": 0}, True),
        ({"_id": 1, "a": [2], "b": 0}, False),
        ({"_id": 1, "a": [2.0], "b": 0}, False),
        ({"_id": 1, "a": [Int64(2)], "b": Int64(0)}, False),
        ({"_id": 1, "b": 0, "a": [Int64(2)]}, False),
    ],
)
def test_the_comparison_sees_types_and_field_order(lodestore, document, agrees):
    body = {"filter": {}, "update": {"$inc": {"a.0": Int64(1)}}}
    case = Case([{"_id": 1, "a": [1], "b": 0}], "update", body)
    expected = {"matched": 1, "modified": 1, "upserted_id": None, "documents": [document]}
    assert (lodestore.difference(case, expected) is None) == agrees
