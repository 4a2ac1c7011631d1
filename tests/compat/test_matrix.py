"""Every operator, stage, command and option, with every kind of value, against MongoDB.

`make compat MATRIX=all` runs every case, and holds each operator to the bar. Otherwise a seeded tenth
of the cases is run, which is held to it as a whole.
"""

import os
import random
from collections import Counter
from contextlib import closing

import bson
import pytest

from tests.compat.matrix import commands, differences, expressions, queries, stages
from tests.compat.matrix.side import Side
from tests.compat.mongodb import OPTIONS
from tests.support.serving import serving

pytestmark = pytest.mark.compat

IS_WHOLE = os.environ.get("MATRIX") == "all"
BAR = 0.98


@pytest.fixture(scope="module")
def sides(mongodb, tmp_path_factory):
    host, port = mongodb.database.client.address
    folder = tmp_path_factory.mktemp("matrix")
    with (
        serving(folder, "--mongo-port", 0, "--sync-ms", 1000, workers=1) as server,
        closing(Side(f"mongodb://{host}:{port}")) as theirs,
        closing(Side(server.mongo_url)) as ours,
    ):
        yield theirs, ours


@pytest.mark.parametrize(
    "module", [expressions, stages, queries, commands], ids=lambda it: it.__name__.split(".")[-1]
)
def test_the_answers_agree(sides, capsys, module):
    dice, tried, differing, silent = random.Random(1), Counter(), Counter(), []
    for case in module.cases():
        if not (IS_WHOLE or dice.random() < 0.1):
            continue
        answers = [side.answer(case) for side in sides]
        mongo, ours = (bson.decode(it, OPTIONS) for it in answers)
        if differences.is_left_out(case, ours):
            continue
        tried[group := case.operator if IS_WHOLE else "all"] += 1
        if answers[0] != answers[1] and not differences.is_same(case, mongo, ours):
            differing[group] += 1
            if "code" not in ours and not differences.excuse(case, mongo, ours):
                silent.append(f"{case.command}\n  MongoDB: {mongo}\n  Lodestore: {ours}")
    with capsys.disabled():
        print(f"\n{differing.total():,} of {tried.total():,} cases differ")
    assert not silent, "\n".join(report[:1500] for report in silent[:20])
    assert not {it: f"{n}/{tried[it]}" for it, n in differing.items() if n > (1 - BAR) * tried[it]}
