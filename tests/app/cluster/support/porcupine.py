"""Porcupine, the linearizability checker, by way of the program in `checker`."""

import functools
import hashlib
import json
import subprocess
from pathlib import Path

from loadtests.nats import go
from loadtests.tools import CHECKOUT

SOURCE = Path(__file__).with_name("checker")


@functools.cache
def build():
    digest = hashlib.sha256(b"".join(file.read_bytes() for file in sorted(SOURCE.iterdir())))
    program = CHECKOUT / ".tools" / f"checker-{digest.hexdigest()[:8]}" / "checker"
    if not program.exists():
        subprocess.run([go(), "build", "-buildvcs=false", "-o", program], cwd=SOURCE, check=True)
    return program


def verdict(operations, drawing=""):
    """Return "Ok", "Illegal", or "Unknown" if the search ran out of time."""
    command = [build(), "-drawing", drawing]
    return subprocess.check_output(command, input=json.dumps(operations), text=True).strip()
