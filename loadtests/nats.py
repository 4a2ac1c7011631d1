"""This module builds nats-server on first use, into the checkout's `.tools` folder.

Run `python -m loadtests.nats` to build it and print where it is.
"""

import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from loadtests import HarnessError, tools

VERSION = "2.15.3"
MODULE = "github.com/nats-io/nats-server/v2"


def go() -> Path:
    """Return the `go` command on PATH, or else install conda-forge's and return that."""
    found = shutil.which("go")
    return Path(found) if found else tools.install("go-nocgo") / "go"


def install() -> Path:
    """Return the path of nats-server. If several processes find it missing, only one builds it."""
    binary = tools.programs(f"nats-server={VERSION}") / "nats-server"
    if binary.is_file():
        return binary
    binary.parent.mkdir(parents=True, exist_ok=True)
    with (binary.parent.parent / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not binary.is_file():
            _build(binary)
    return binary


def _build(binary: Path) -> None:
    print(f"Building nats-server {VERSION}, which takes a few minutes", file=sys.stderr)
    with TemporaryDirectory(dir=binary.parent) as scratch:
        # An older Go fetches the toolchain that the module asks for.
        environment = os.environ | {"GOBIN": scratch, "CGO_ENABLED": "0", "GOTOOLCHAIN": "auto"}
        command = [str(go()), "install", f"{MODULE}@v{VERSION}"]
        if subprocess.run(command, stdout=sys.stderr, env=environment).returncode:
            raise HarnessError(f"Go could not build nats-server {VERSION}.")
        Path(scratch, binary.name).replace(binary)


if __name__ == "__main__":
    try:
        print(install())
    except HarnessError as error:
        sys.exit(str(error))
