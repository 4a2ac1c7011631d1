"""The same requests get the same answers from this build as from each release."""

import os
from collections import Counter
from contextlib import ExitStack, closing, contextmanager

import pytest

from tests.releases import builds, episodes
from tests.releases.answers import Caller, differences
from tests.releases.corrections import CORRECTIONS
from tests.support.server import Server

pytestmark = pytest.mark.releases

EPISODES = int(os.environ.get("EPISODES") or 60)
SEED = int(os.environ.get("SEED") or 1)
MAX_REPORTS = 10
#: A bug to plant, as code that each of the server's processes runs as it starts.
STRICT_GTE = """
from storage.query.filter.matcher import _ACCEPTS
_ACCEPTS["$gte"] = _ACCEPTS["$gt"]
"""


@contextmanager
def pair(folder, release, env=None):
    with ExitStack() as stack:
        servers = (
            stack.enter_context(Server(folder / "old", workers=1, program=builds.install(release))),
            stack.enter_context(Server(folder / "new", workers=1, env=env)),
        )
        yield [stack.enter_context(closing(Caller(server))) for server in servers]


def unexplained(callers, generated, statuses):
    """Yield a report of each difference. An episode ends at its first, as the data may differ."""
    for episode in generated:
        for request in episode:
            released, current = (caller.answer(request) for caller in callers)
            statuses[released["status"]] += 1
            if changed := differences(released, current):
                if not any(each.explains(request, released, current) for each in CORRECTIONS):
                    yield f"{request}\n  (released, current): {changed}"
                break


@pytest.mark.parametrize("release", builds.RELEASES)
def test_generated_requests_are_answered_alike(tmp_path, capsys, release):
    statuses = Counter()
    with pair(tmp_path, release) as callers:
        found = unexplained(callers, episodes.generate(EPISODES, SEED), statuses)
        reports = [report for _, report in zip(range(MAX_REPORTS), found, strict=False)]
    with capsys.disabled():
        print(f"\n{statuses.total():,} requests, by status: {dict(sorted(statuses.items()))}")
    assert not reports, "\n".join(reports)
    assert statuses.keys() >= {200, 201, 204, 304, 400, 404, 405, 409, 412, 422}
    assert statuses[200] + statuses[201] > statuses.total() * 0.4


def test_each_listed_correction_is_a_real_difference(tmp_path):
    with pair(tmp_path, builds.RELEASES[0]) as callers:
        for correction in CORRECTIONS:
            for request in correction.example:
                released, current = (caller.answer(request) for caller in callers)
            assert differences(released, current), correction.what
            assert correction.explains(request, released, current), correction.what


def test_a_planted_difference_is_found(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(STRICT_GTE)
    with pair(tmp_path, builds.RELEASES[0], {"PYTHONPATH": str(tmp_path)}) as callers:
        assert next(unexplained(callers, episodes.generate(400, 1), Counter()), None)
