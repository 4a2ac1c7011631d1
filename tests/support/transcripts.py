"""Running the `console` blocks of a page.

`python -m tests.support.transcripts URL` runs the README's.
"""

import os
import re
import subprocess
import sys

from tests.support import ROOT


def transcript(page):
    """Return the commands of a page's console blocks, each with the output shown."""
    whole = (ROOT / page).read_text(encoding="utf-8")
    text = "".join(re.findall(r"^```console\n(.*?)^```", whole, re.MULTILINE | re.DOTALL))
    return re.findall(r"^\$ (.*(?:\n .*)*)\n((?:[^$].*\n)*)", text, re.MULTILINE)


def check(page, url, key=None):
    """Run a page's commands against a server, and check that they print what the page shows."""
    commands, shown = zip(*transcript(page), strict=True)
    script = "".join(f"{command}\nprintf '\\0'\n" for command in commands)
    script = script.replace("http://127.0.0.1:8000", url)
    access = '--header "Authorization: Bearer $KEY"' if key else ""
    script = f'curl() {{ command curl --silent --show-error {access} "$@"; }}\n{script}'
    environment = {"PATH": os.environ["PATH"], "KEY": key or ""}
    output = subprocess.check_output(
        ["sh", "-ec", script], env=environment, encoding="utf-8", timeout=60
    )
    for expected, printed in zip(shown, output.split("\0")[:-1], strict=True):
        pattern = ".*".join(map(re.escape, expected.strip().split(" … ")))
        assert re.fullmatch(pattern, printed.strip()), printed


if __name__ == "__main__":
    check("README.md", sys.argv[1], os.environ.get("LODESTORE_KEY"))
