"""Released builds, installed on first use from the repository's own history into `.tools`."""

import io
import subprocess
import sys
import tarfile

from loadtests.tools import CHECKOUT

RELEASES = ["8bf1b9c"]


def install(commit):
    """Return the path of a release's `lodestore` command."""
    folder = CHECKOUT / ".tools" / f"lodestore-{commit}"
    source, programs, done = folder / "source", folder / "bin", folder / "installed"
    if not done.exists():
        archive = subprocess.check_output(["git", "archive", commit], cwd=CHECKOUT)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(source, filter="data")
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        pip = [programs / "pip", "install", "--quiet", "--disable-pip-version-check"]
        subprocess.run([*pip, "--constraint", source / "constraints.txt", source], check=True)
        done.touch()
    return programs / "lodestore"


if __name__ == "__main__":
    for release in RELEASES:
        print(install(release))
