"""No answered write is lost to a power cut. LODESTORE_POWER_CUTS sets the number of trials."""

import os
import subprocess
import sys

import pytest

from tests.storage.write import power_cuts
from tests.support import ROOT

TRIALS = int(os.environ.get("LODESTORE_POWER_CUTS", 30))

pytestmark = pytest.mark.slow


def test_every_answered_write_survives(tmp_path):
    tally = power_cuts.run_trials(tmp_path, range(TRIALS))
    print(tally)
    assert all(tally[activity] for activity in ("commit", "checkpoint", "merge", "recovery"))


@pytest.mark.parametrize("sabotage", power_cuts.SABOTAGES)
def test_the_trials_fail_without_each_safeguard(tmp_path, sabotage):
    command = [sys.executable, "-m", power_cuts.__name__, tmp_path, "200", sabotage]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    last = (done.stderr.splitlines() or [""])[-1]
    assert "trial 0" in done.stdout
    assert done.returncode < 0 or any(name in last for name in ("Assertion", "Failure", "Problem"))
