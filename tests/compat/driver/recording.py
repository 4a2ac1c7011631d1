"""Which of pymongo's tests pass on a real MongoDB. Run this module to record them again."""

import itertools
import json
import tempfile
from dataclasses import dataclass
from pathlib import Path

from tests.compat import sharded
from tests.compat.driver import suite

FILE = Path(__file__).with_name("recorded.ndjson")


@dataclass(frozen=True)
class Recording:
    release: str
    total: int
    passed: list[str]


def read():
    head, *classes = map(json.loads, FILE.read_text().splitlines())
    passed = [f"{owner}.test_{method}" for owner, *methods in classes for method in methods]
    return Recording(head["driver"], head["tests"], passed)


def _lines(outcomes):
    """Yield a heading, then each class with those of its tests that passed."""
    yield {"driver": suite.RELEASE, "server": sharded.PACKAGE, "tests": len(outcomes)}
    passed = (outcome.name.split(".", 2) for outcome in outcomes if not outcome.problem)
    for owner, tests in itertools.groupby(passed, lambda parts: ".".join(parts[:2])):
        yield [owner, *(method.removeprefix("test_") for _, _, method in tests)]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, sharded.started(Path(folder)) as url:
        outcomes = suite.run(url, Path(folder))
    for outcome in outcomes:
        if outcome.problem and not outcome.problem.startswith("Skipped"):
            print(f"{outcome.name} fails on MongoDB:\n{outcome.problem}")
    FILE.write_text("".join(json.dumps(line) + "\n" for line in _lines(outcomes)))
