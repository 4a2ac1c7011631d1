"""pymongo's own tests, held to the list of those that are known not to pass."""

import pytest

from tests.compat.driver import causes, recording, suite

pytestmark = pytest.mark.compat

LEAST_RATE = 0.95


@pytest.fixture(scope="module")
def recorded():
    recorded = recording.read()
    assert recorded.release == suite.RELEASE, "The driver has changed: run `make compat-record`."
    return recorded


@pytest.fixture(scope="module")
def outcomes(recorded, tmp_path_factory):
    """The outcome here of each test that passes on MongoDB."""
    ran = suite.run_on_lodestore(tmp_path_factory.mktemp("driver"), recorded.passed)
    assert [outcome.name for outcome in ran] == recorded.passed
    return {outcome.name: outcome for outcome in ran}


@pytest.fixture(scope="module")
def listed(recorded):
    """The cause of each test that is listed."""
    listed = {}
    for cause in causes.read():
        for pattern in cause.patterns:
            names = causes.matching(pattern, recorded.passed)
            assert names, f"{pattern} names no test that passes on MongoDB."
            assert not listed.keys() & names, f"{pattern} names a test that is listed already."
            listed |= dict.fromkeys(names, cause)
    return listed


def test_every_failure_is_listed(outcomes, listed):
    unlisted = [
        f"{name}\n{outcome.problem}"
        for name, outcome in outcomes.items()
        if outcome.problem and name not in listed
    ]
    if unlisted:
        pytest.fail("\n".join(unlisted), pytrace=False)


def test_no_listed_test_passes(outcomes, listed):
    assert [name for name in listed if not outcomes[name].problem] == []


def test_each_refusal_names_its_feature(outcomes, listed):
    unproven = {
        name: (cause.title, outcomes[name].refusals)
        for name, cause in listed.items()
        if cause.is_refusal and not cause.shows_in(outcomes[name])
    }
    assert unproven == {}


def test_enough_eligible_tests_pass(recorded, outcomes, listed, capsys):
    refused = {name for name, cause in listed.items() if cause.is_refusal}
    passed = {name for name, outcome in outcomes.items() if not outcome.problem}
    # A test that expects an error may take a refusal for it, which earns no credit.
    lucky = {name for name in passed if outcomes[name].refusals}
    eligible = outcomes.keys() - refused - lucky
    rate = len(eligible & passed) / len(eligible)
    with capsys.disabled():
        print(
            f"\n{recorded.release}: {recorded.total} tests, of which {len(outcomes)} pass on MongoDB"
            f" and {len(passed)} of those here. {len(eligible)} use nothing that is refused,"
            f" and {len(eligible & passed)} of those pass ({rate:.1%})."
        )
    assert rate >= LEAST_RATE
