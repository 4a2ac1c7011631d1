"""Nothing that a client sends gives a 500, a hang or a crash. LODESTORE_FUZZ multiplies the cases."""

import json
import os
import random
import unittest
from contextlib import suppress
from urllib.parse import urlsplit

import pytest
from hypothesis import Phase, given, settings
from hypothesis.errors import Unsatisfiable

from app.http.openapi.refusals import refusals
from app.http.routes import ROUTES
from schemas import extjson
from schemas.errors import Code
from tests.compat.generators import cases
from tests.formats import fill
from tests.support.answers import ok
from tests.support.csv_files import PARTS, SAVINGS, VENDORS
from tests.support.feeds import caught_up
from tests.support.mutation import garbled, mutated, rounds

SCALE = int(os.environ.get("LODESTORE_FUZZ", 1))
COLLECTIONS = ("documents", "geo", "typed.keyless")


@pytest.fixture
def filled(start):
    server = start(workers=1)
    fill(server.client)
    yield server
    assert "replacing it" not in server.log()


def sound(response, sent):
    """An answer is no fault of the server's, and any error is one that its route is described with."""
    assert response.status_code != 500, (sent, response.text)
    if "problem+json" in str(response.headers.get("content-type")):
        request, code = response.request, Code(response.json()["code"])
        path = urlsplit(str(request.url)).path
        fitting = [it for it in ROUTES if request.method in it.methods and it.fits(path)]
        if fitting and code is not Code.MALFORMED_REQUEST:
            assert any(code in refusals(it).get(code.status, []) for it in fitting), (code, path)
    return response.status_code < 300


@pytest.mark.slow
def test_filters_updates_and_pipelines(filled):
    dice, accepted, total = random.Random(0), 0, 2000 * SCALE
    for case in cases.generate(cases.seeds(total, 0)):
        body = mutated(json.loads(extjson.dumps_exact(case.body)), dice)
        if case.writes and isinstance(body, dict):
            body["dry_run"] = True
        path = f"/v1/collections/{dice.choice(COLLECTIONS)}/{case.route}"
        accepted += sound(filled.client.post(path, json=body), (path, body))
    assert total // 10 < accepted < total


@pytest.mark.parser
def test_tokens(filled):
    client, dice, path = filled.client, random.Random(0), "/v1/collections/typed.keyless"
    parts, accepted = caught_up(client, path)[1].split("-"), 0
    for _ in rounds(150 * SCALE):
        changed = [f"{dice.randrange(dice.choice([9, 999, 1 << 62])):x}" for _ in range(2)]
        token = "-".join(
            [
                parts[0],
                *(dice.choice(each) for each in zip(parts[1:], changed, strict=False)),
                parts[3],
            ]
        )
        text = (garbled(token.encode(), dice) if dice.random() < 0.5 else token.encode()).decode(
            "latin-1"
        )
        accepted += sound(
            client.get(f"{path}/changes", params={"after": text, "follow": False}), text
        )
    assert accepted


@pytest.mark.slow
def test_imports(filled):
    client, dice, accepted, total = filled.client, random.Random(0), 0, 500 * SCALE
    ok(client.put("/v1/collections/parts", json={"schema": PARTS}), 201)
    others = [
        '{"a": 1}\n{"a": {"$date": 1}}\n',
        '[\n{"a": [1]},\n{"b": "c"}]',
        "# feed\n10.0.0.0/8,US,US-CA,Reno,\n",
    ]
    files = [
        f.encode() if isinstance(f, str) else f
        for f in (*SAVINGS.values(), *VENDORS.values(), *others)
    ]
    for _ in range(total):
        path = f"/v1/collections/{dice.choice(['geo', 'parts', 'imported'])}/import"
        content = garbled(dice.choice(files), dice)
        response = client.post(
            path, content=content, params={"on_error": dice.choice(["abort", "skip"])}
        )
        accepted += sound(response, (path, content))
    assert total // 10 < accepted < total


@pytest.mark.slow
def test_schemathesis(filled):
    import schemathesis

    schema = schemathesis.openapi.from_url(f"{filled.url}/openapi.json")
    tried = set()
    for found in schema.get_all_operations():
        operation = found.ok()
        for mode in schemathesis.GenerationMode:

            @settings(max_examples=8 * SCALE, phases=[Phase.generate])
            @given(operation.as_strategy(generation_mode=mode))
            def probe(case):
                parameters = case.path_parameters or {}
                if (
                    "collection" in parameters
                    and case.path.count("/") > 3
                    and "rename" not in case.path
                ):
                    parameters["collection"] = COLLECTIONS[len(str(parameters["collection"])) % 3]
                if case.path.endswith("/changes"):  # It would never end.
                    case.query = {**(case.query or {}), "follow": "false"}
                sound(case.call(timeout=40), case)
                tried.add(case.operation.label)

            with suppress(
                unittest.SkipTest, Unsatisfiable
            ):  # Some routes have nothing to get wrong.
                probe()
    assert len(tried) == sum(map(len, ok(filled.client.get("/openapi.json"))["paths"].values()))
