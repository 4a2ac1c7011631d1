"""Clients from npm and PyPI, installed on first use into the checkout's `.tools` folder."""

import hashlib
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from loadtests import tools

HERE = Path(__file__).parent
TOOLS = tools.CHECKOUT / ".tools"
NODE = "nodejs=20"


def node_programs():
    """Return the folder of `node` and `npm`: the machine's if it has 20.19 or a later 20."""
    if (node := shutil.which("node")) and shutil.which("npm", path=Path(node).parent):
        major, minor, _ = map(int, run([node, "--version"]).removeprefix("v").split("."))
        if major == 20 and minor >= 19:
            return Path(node).parent
    return tools.install(NODE)


def node_modules(environment):
    digest = hashlib.sha256((HERE / "package-lock.json").read_bytes()).hexdigest()[:8]
    folder = TOOLS / f"node-clients-{digest}"
    if not folder.is_dir():
        with staged(folder) as staging:
            for name in ("package.json", "package-lock.json"):
                shutil.copy(HERE / name, staging)
            # The optional packages and install scripts are native add-ons, such as Kerberos.
            options = ["--omit=optional", "--ignore-scripts", "--no-audit", "--no-fund"]
            run(["npm", "ci", *options], cwd=staging, env=environment, timeout=600)
    return folder / "node_modules"


def python_packages(*requirements):
    folder = TOOLS / requirements[0].replace("==", "-")
    if not folder.is_dir():
        with staged(folder) as staging:
            install = [sys.executable, "-m", "pip", "install", "--disable-pip-version-check"]
            run([*install, "--target", staging, *requirements], timeout=600)
    return folder


def run(command, timeout=120, **options):
    """Return the output of a command that must succeed."""
    done = subprocess.run(command, capture_output=True, text=True, timeout=timeout, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@contextmanager
def staged(folder):
    """Yield a folder that takes its name only once it is whole."""
    TOOLS.mkdir(exist_ok=True)
    with TemporaryDirectory(dir=TOOLS) as scratch:
        staging = Path(scratch, folder.name)
        staging.mkdir()
        yield staging
        staging.rename(folder)
