"""MongoDB's own tools read what Lodestore writes."""

import subprocess
from functools import partial

import pytest
from bson import json_util

from loadtests import tools
from tests.answers import ok
from tests.test_export import TYPES, export

pytestmark = pytest.mark.compat


def test_mongoimport_reads_an_export(client, docs, mongodb):
    ok(client.post(f"{docs}/import", content=TYPES))
    database = mongodb.database
    command = [
        tools.install("mongo-tools") / "mongoimport",
        "--host",
        "{}:{}".format(*database.client.address),
    ]
    command += ["--db", database.name, "--collection", "exported", "--drop"]
    subprocess.run(command, input=export(client, docs), text=True, check=True, capture_output=True)
    canonical = partial(json_util.dumps, json_options=json_util.CANONICAL_JSON_OPTIONS)
    expected = [canonical(json_util.loads(line)) for line in TYPES.splitlines()]
    assert list(map(canonical, database.exported.find().sort("_id"))) == expected
