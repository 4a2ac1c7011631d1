"""Run some of pymongo's tests on Lodestore, and print in full why each fails.

python -m tests.compat.driver TestBulk test_distinct
"""

import sys
import tempfile
from pathlib import Path

from tests.compat.driver import recording, suite

words = sys.argv[1:] or [""]
names = [name for name in recording.read().passed if any(word in name for word in words)]
if not names:
    sys.exit("No test that passes on MongoDB has such a name.")
with tempfile.TemporaryDirectory() as folder:
    outcomes = suite.run_on_lodestore(Path(folder), names)
failed = [outcome for outcome in outcomes if outcome.problem]
for outcome in failed:
    print(f"== {outcome.name}", outcome.problem, sep="\n")
    for message in outcome.refusals:
        print(f"Refused: {message}")
print(f"{len(outcomes) - len(failed)} of {len(names)} passed")
sys.exit(len(outcomes) - len(failed) != len(names))
