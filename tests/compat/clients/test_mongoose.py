"""A Mongoose application sees the same on Lodestore and on MongoDB."""

import json

import pytest

from tests.compat.clients.packages import HERE, run

pytestmark = pytest.mark.compat


@pytest.fixture(params=["wire", "replica_set"])
def bookshop(request, node_environment):
    url = request.getfixturevalue(request.param).mongo_url

    def play(scenario):
        command = ["node", HERE / "bookshop.cjs", f"{url}/shop_{scenario}", scenario]
        return json.loads(run(command, env=node_environment, timeout=60))

    return play


def test_schemas_build_their_indexes_and_then_find_none_to_change(bookshop):
    assert bookshop("indexes") == {
        "authors": ["_id_", "email_1"],
        "books": ["_id_", "author_1_year_-1", "tags_1"],
        "sales": ["_id_", "at_1"],
        "differences": [{"toDrop": [], "toCreate": []}] * 3,
    }


def test_a_duplicate_names_its_key_and_value(bookshop):
    error = {"code": 11000, "keyPattern": {"email": 1}, "keyValue": {"email": "austen@example.com"}}
    assert bookshop("duplicates") == [error, error]


def test_documents_are_saved_with_versions_defaults_and_timestamps(bookshop):
    assert bookshop("documents") == {
        "conflict": "VersionError",
        "saved": [1815, ["village"], 5],
        "added": [3, True],
        "deleted": 2,
        "left": [2, 2],
    }


def test_populate(bookshop):
    assert bookshop("populate") == [["Middlemarch", "Eliot", None], ["Emma", "Austen", None]]


def test_aggregate(bookshop):
    assert bookshop("aggregate") == [
        {"name": "Austen", "stock": 5, "first": 1815},
        {"name": "Eliot", "stock": 2, "first": 1871},
    ]


def test_a_transaction_is_unseen_until_it_commits_and_undone_if_it_throws(bookshop):
    expected = {"outside": [1, 0], "second": "sold out", "stock": 0, "sales": 1}
    assert bookshop("transaction") == expected


def test_a_change_stream_follows_a_model(bookshop):
    assert bookshop("changes") == [
        ["insert", "Bell", None],
        ["update", "Brontë", {"name": "Brontë"}],
        ["delete", None, None],
    ]


def test_text_shapes_collation_and_a_capped_collection(bookshop):
    assert bookshop("branches") == {
        "duplicate": 11000,
        "text": ["Faro", "Évora"],
        "inside": ["Faro"],
        "nearest": ["Faro", "Évora"],
        "visits": [2, 3],
    }
