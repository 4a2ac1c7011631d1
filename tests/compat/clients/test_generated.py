"""Clients that common generators make from /openapi.json compile, and work."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.compat.clients.packages import HERE, python_packages, run
from tests.support.keys import ADMIN

pytestmark = pytest.mark.compat
KEY = ADMIN["LODESTORE_ADMIN_KEY"]
SEEN = ["made", "replaced", "patched", ["192.0.2.0/24"], "192.0.2.0/24", "document_not_found"]


@pytest.fixture
def url(start, tmp_path):
    server = start(env=ADMIN, workers=1)
    (tmp_path / "openapi.json").write_bytes(server.client.get("/openapi.json").content)
    return server.url


@pytest.mark.long
def test_typescript(url, node_environment, tmp_path):
    modules = Path(node_environment["NODE_PATH"])
    (tmp_path / "node_modules").symlink_to(modules)
    (tmp_path / "package.json").write_text('{"type": "module"}')
    shutil.copy(HERE / "generated.ts", tmp_path)
    options = {"cwd": tmp_path, "env": node_environment}
    run([modules / ".bin/openapi-typescript", "openapi.json", "-o", "lodestore.ts"], **options)
    flags = ["--strict", "--module", "nodenext", "--types", "openapi-fetch"]
    run([modules / ".bin/tsc", *flags, "generated.ts"], **options)
    script = f"import('./generated.js').then(it => it.run('{url}', '{KEY}'))"
    printed = run(["node", "-e", f"{script}.then(JSON.stringify).then(console.log)"], **options)
    assert json.loads(printed) == SEEN


@pytest.mark.long
def test_python(url, tmp_path):
    generator = python_packages("openapi-python-client==0.29.1")
    folders = {"PYTHONPATH": [generator, tmp_path], "PATH": [Path(sys.executable).parent]}
    paths = {name: os.pathsep.join(map(str, them)) for name, them in folders.items()}
    options = {"cwd": tmp_path, "env": os.environ | paths}
    generate = ["generate", "--path", "openapi.json", "--meta", "none"]
    command = [sys.executable, "-m", "openapi_python_client", *generate]
    done = subprocess.run(command, capture_output=True, text=True, check=True, **options)
    # An import's body may be text or bytes, and this generator offers only the second.
    assert re.findall("WARNING.*|Unable.*|Unsupported.*", done.stdout + done.stderr) == [
        "WARNING parsing POST /v1/collections/{collection}/import within files.",
        "Unsupported content type text/plain",
    ]
    run([sys.executable, "-m", "compileall", "-q", "lodestore_client"], **options)
    assert json.loads(run([sys.executable, HERE / "generated.py", url, KEY], **options)) == SEEN
