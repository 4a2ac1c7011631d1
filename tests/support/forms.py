"""SHORT=1 asks for the short form of the tests: fewer faults, and none of those marked `long`."""

import os

SHORT = os.environ.get("SHORT", "") not in ("", "0")
