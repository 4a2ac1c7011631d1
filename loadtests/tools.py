"""This module installs conda-forge's programs on first use, into the checkout's `.tools` folder.

Run `python -m loadtests.tools PACKAGE[=VERSION]` to install one and print where its programs are.
"""

import shutil
import subprocess
import sys
from pathlib import Path

from loadtests import HarnessError

CHECKOUT = Path(__file__).resolve().parent.parent
INSTALLERS = ("micromamba", "mamba", "conda")


def programs(package: str) -> Path:
    """Return the folder for the programs of `package`, which is `name` or `name=version`."""
    return CHECKOUT / ".tools" / package.replace("=", "-") / "bin"


def install(package: str) -> Path:
    """Install `package` in an environment of its own, so that versions can sit side by side."""
    folder = programs(package)
    if folder.is_dir():
        return folder
    installer = next(filter(None, map(shutil.which, INSTALLERS)), None)
    if installer is None:
        raise HarnessError(f"Installing {package} needs micromamba, mamba or conda on PATH.")

    print(f"Installing {package} from conda-forge", file=sys.stderr)
    command = [installer, "create", "--yes", "--quiet", "--prefix", str(folder.parent)]
    command += ["--override-channels", "--channel", "conda-forge", package]
    try:
        subprocess.run(command, stdout=sys.stderr, check=True)
    except subprocess.CalledProcessError:
        raise HarnessError(f"{installer} could not install {package}.") from None
    return folder


if __name__ == "__main__":
    try:
        for name in sys.argv[1:]:
            print(install(name))
    except HarnessError as error:
        sys.exit(str(error))
