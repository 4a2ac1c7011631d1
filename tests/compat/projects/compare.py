"""What passes on MongoDB passes on Lodestore. It takes long, so only `make compat-projects` runs it."""

import pytest

from tests.compat.projects import suites

pytestmark = pytest.mark.compat


@pytest.mark.parametrize("name", suites.PROJECTS)
def test_only_the_listed_tests_fail_here(name, tmp_path, capsys):
    project = suites.PROJECTS[name]
    theirs, ours = (suites.outcomes(name, it, tmp_path / it) for it in ("mongodb", "lodestore"))
    passing = [test for test, problem in theirs.items() if not problem]
    failures = {test: problem for test in passing if (problem := ours.get(test, "It did not run."))}
    with capsys.disabled():
        print(
            f"\n{name}: of {len(theirs)}, {len(passing)} pass on MongoDB. {len(failures)} fail here."
        )
    assert len(passing) > 0.9 * len(theirs), "The suite does not work on MongoDB."

    def failed(endings):
        return {test for test in failures if test.endswith(tuple(endings))}

    explained = set()
    for word, endings in project.get("refused", {}).items():
        explained |= {test for test in failed(endings) if word in failures[test]}
    for endings in project.get("different", {}).values():
        explained |= failed(endings)
    assert {test: failures[test] for test in failures.keys() - explained} == {}
    listed = [
        it
        for kind in ("refused", "different")
        for each in project.get(kind, {}).values()
        for it in each
    ]
    assert [ending for ending in listed if not failed([ending])] == []
