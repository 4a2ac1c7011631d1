"""Fetching and running the suites of `projects.toml`.

The suites expect a server on port 27017, and some dial other hosts. So each is run with its server in a
network namespace that has only loopback, by running this module there.
"""

import os
import subprocess
import sys
import tarfile
import tomllib
import urllib.request
from contextlib import contextmanager
from pathlib import Path
from xml.etree import ElementTree

from tests.compat import sharded
from tests.compat.clients.packages import TOOLS, run, staged
from tests.support import ROOT
from tests.support.server import Server

HERE = Path(__file__).parent
PROJECTS = tomllib.loads((HERE / "projects.toml").read_text())
PORT = 27017
_PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]


def install(name):
    """Return a folder that has the project's `source`, and the `packages` that it needs."""
    project, folder = PROJECTS[name], TOOLS / f"project-{name}"
    if folder.is_dir():
        return folder
    with staged(folder) as staging:
        if "pypi" in project:
            wanted = ["--no-deps", "--no-binary", project["pypi"].split("==")[0], project["pypi"]]
            run([*_PIP, "download", "--dest", staging, *wanted], timeout=600)
        else:
            targets = ["apt-get", "indextargets", "--format", "$(REPO_URI)"]
            mirror = next(it for it in run(targets).split() if it.endswith("/debian/"))
            urllib.request.urlretrieve(
                f"{mirror}pool/main/{project['debian']}", staging / "source.tar.gz"
            )
        with tarfile.open(next(staging.glob("*.tar.gz"))) as archive:
            archive.extractall(staging, filter="data")
            (staging / archive.getnames()[0].split("/")[0]).rename(staging / "source")
        run([*_PIP, "install", "--target", staging / "packages", *project["needs"]], timeout=600)
    return folder


def outcomes(name, server, folder):
    """Return why each test of a project failed or was skipped on a server, or "" if it passed."""
    install(name)
    sharded.programs()
    folder.mkdir()
    isolated = ["unshare", "--net", "--map-root-user", sys.executable, "-m", __spec__.name]
    output = run([*isolated, name, server, folder], cwd=ROOT, timeout=3600)
    assert (folder / "report.xml").exists(), output
    return {
        f"{case.get('classname')}.{case.get('name')}": "".join(
            f"{it.tag}: {it.get('message')}\n{it.text}"
            for it in case
            if it.tag in ("failure", "error", "skipped")
        )
        for case in ElementTree.parse(folder / "report.xml").iter("testcase")
    }


@contextmanager
def _serving(server, folder):
    if server == "mongodb":
        with sharded.replica_set(folder, "single", port=PORT):
            yield
    else:
        with Server(folder / "data", "--mongo-port", PORT, "--isolation", "snapshot"):
            yield


def _main(name, server, folder):
    project, installed = PROJECTS[name], install(name)
    paths = [
        installed / "packages",
        installed / "source",
        installed / "source/tests" if name == "django" else "",
        HERE,
    ]
    environment = {
        "PYTHONPATH": os.pathsep.join(map(str, filter(None, paths))),
        **project.get("environment", {}),
    }
    # With -S, the suite sees none of Lodestore's own packages.
    pytest = [
        sys.executable,
        "-S",
        "-m",
        "pytest",
        "-q",
        "-o",
        "addopts=",
        "-p",
        "no:cacheprovider",
    ]
    options = ["--continue-on-collection-errors", f"--junitxml={folder}/report.xml", "--tb=short"]
    run(["ip", "link", "set", "lo", "up"])
    with _serving(server, folder):
        subprocess.run(
            [*pytest, *options, *project["tests"]],
            cwd=installed / "source",
            env=environment,
            stderr=subprocess.STDOUT,
        )


if __name__ == "__main__":
    _main(sys.argv[1], sys.argv[2], Path(sys.argv[3]))
