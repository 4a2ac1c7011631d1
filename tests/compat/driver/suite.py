"""pymongo's own tests, fetched from its source distribution and run unchanged."""

import json
import subprocess
import sys
import tarfile
import tempfile
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import pymongo

from loadtests import tools
from tests.compat.sharded import port_without_neighbour
from tests.support.server import Server

MODULES = [
    "test_bulk",
    "test_collection",
    "test_crud_unified",
    "test_cursor",
    "test_transactions_unified",
]
RELEASE = f"pymongo-{pymongo.version}"
CHILD = Path(__file__).with_name("child.py")
SECONDS_IN_ALL = 1800


@dataclass(frozen=True)
class Outcome:
    name: str
    #: The traceback, or the reason for a skip. It is empty if the test passed.
    problem: str
    #: The messages in which the server said, during the test, that something is not supported.
    refusals: list[str]
    seconds: float


def install():
    """Return a folder with the tests alone, so that they import the driver that is installed."""
    folder = tools.CHECKOUT / ".tools" / f"{RELEASE}-tests"
    if folder.is_dir():
        return folder
    folder.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        command = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps"]
        command += ["--no-binary", "pymongo", "--dest", scratch, f"pymongo=={pymongo.version}"]
        subprocess.run(command, check=True, timeout=600)
        with tarfile.open(Path(scratch, f"{RELEASE}.tar.gz")) as archive:
            wanted = [member for member in archive if member.name.startswith(f"{RELEASE}/test/")]
            archive.extractall(scratch, wanted, filter="data")
        Path(scratch, RELEASE).rename(folder)
    return folder


def run(url, folder, names=None):
    """Run the named tests, or all, on a server whose next port is held shut."""
    server, report = urlsplit(url), folder / "outcomes.ndjson"
    child = subprocess.run(
        [sys.executable, "-P", CHILD, report],
        input=json.dumps({"modules": MODULES, "names": names}),
        env={"DB_IP": server.hostname, "DB_PORT": str(server.port)},
        cwd=install(),
        capture_output=True,
        text=True,
        timeout=SECONDS_IN_ALL,
    )
    assert child.returncode == 0, child.stderr
    return [Outcome(**json.loads(line)) for line in report.read_text().splitlines()]


def run_on_lodestore(folder, names):
    install()
    with (
        port_without_neighbour() as port,
        Server(folder / "data", "--mongo-port", port, "--isolation", "snapshot") as server,
    ):
        return run(server.mongo_url, folder, names)
