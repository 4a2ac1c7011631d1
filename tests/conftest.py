import itertools
import shutil
import subprocess

import pytest
from hypothesis import HealthCheck, settings

# pytest explains a failed assertion in these modules only if it hears of them before their import.
pytest.register_assert_rewrite(
    "tests.app.mongo.driver",
    "tests.support.answers",
    "tests.support.exporting",
    "tests.support.feeds",
    "tests.support.server",
    "tests.support.transcripts",
)

from tests.support.forms import SHORT  # noqa: E402
from tests.support.server import Server  # noqa: E402
from tests.support.serving import serving  # noqa: E402

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

_names = itertools.count()


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """A real server with no keys, shared by the tests. Each test uses collections of its own."""
    with serving(tmp_path_factory.mktemp("shared") / "data") as running:
        yield running


@pytest.fixture
def client(server):
    return server.client


@pytest.fixture
def start(tmp_path):
    """Start a server of the test's own: `start("--flag", env={...})`. Restarts reuse its folder."""
    started = []

    def start(*flags, data=tmp_path / "data", **options):
        started.append(Server(data, *flags, **options))
        return started[-1]

    yield start
    for running in started:
        running.stop()


@pytest.fixture
def certificate(tmp_path):
    """A self-signed certificate for 127.0.0.1, and its key."""
    if not shutil.which("openssl"):
        pytest.skip("needs openssl")
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test"]
    command += ["-addext", "subjectAltName=IP:127.0.0.1", "-out", cert, "-keyout", key]
    subprocess.run(command, check=True, capture_output=True)
    return cert, key


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=24m", "tmpfs", disk]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("needs the right to mount a small file system")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


@pytest.fixture
def create(client):
    """Create a collection on the shared server, and return its path."""

    def create(schema=None, **options):
        path = f"/v1/collections/c{next(_names)}"
        response = client.put(path, json={"schema": schema, **options})
        assert response.status_code == 201, response.text
        return path

    return create


@pytest.fixture
def geo(create):
    return create("geo")


@pytest.fixture
def docs(create):
    return create()


@pytest.fixture(scope="module")
def browser():
    """Playwright holds its thread's event loop, so it does not outlive the module that uses it."""
    from playwright.sync_api import expect, sync_playwright

    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium on PATH")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])


def pytest_runtest_setup(item):
    if item.get_closest_marker("long") and SHORT:
        pytest.skip("only in the full form")
