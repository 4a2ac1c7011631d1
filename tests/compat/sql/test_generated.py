"""Generated statements give the rows that SQLite gives."""

import os
import sqlite3
from itertools import islice

import pytest

from tests.compat.sql.comparison import differences

pytestmark = [
    pytest.mark.compat,
    pytest.mark.skipif(sqlite3.sqlite_version_info < (3, 39), reason="needs SQLite 3.39"),
]


def test_the_rows_equal_sqlites(client):
    seed, statements = os.environ.get("SEED") or 0, int(os.environ.get("STATEMENTS") or 1200)
    assert list(islice(differences(client, seed, statements), 5)) == []
