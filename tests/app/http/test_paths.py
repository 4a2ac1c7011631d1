"""A request gets the same answer on the direct path as through FastAPI.

A body that is sent in chunks always goes through FastAPI, even an empty one.
"""

import json
from http.client import HTTPResponse

import pytest
from prometheus_client.parser import text_string_to_metric_families

from app.http.routes import ROUTES
from tests.support.answers import exchange, head, request_bytes, send
from tests.support.server import Server

KEYS = {"LODESTORE_ADMIN_KEY": "admin", "LODESTORE_READ_KEY": "reader"}
FRIEND = "https://friend.example"
ADMIN = "Authorization: Bearer admin"
RECORD = b'{"cidr": "10.0.0.0/8", "radius": 1}'
REQUESTS = [
    ("POST", "/documents", RECORD),
    ("POST", "/documents", RECORD),
    ("POST", "/documents", b"{"),
    ("POST", "/documents", b'{"cidr": 1}'),
    ("GET", "/documents/10.0.0.0%2F8", b""),
    ("HEAD", "/documents/10.0.0.0/8", b""),
    ("GET", "/documents/%ff", b""),
    ("GET", "/documents/", b""),
    ("GET", "/documents/10.0.0.0/8?colour=red", b""),
    ("GET", "/documents?limit=1", b""),
    ("GET", "/lookup/10.1.2.3", b""),
    ("GET", "/lookup/11.1.2.3", b""),
    ("GET", "/lookup/nonsense", b""),
    ("POST", "/lookup", b'{"ips": ["10.1.2.3", "::1"]}'),
    ("GET", "/v1/lookup/10.1.2.3?collections=geo&merge=true", b""),
    ("GET", "/v1/lookup/10.1.2.3", b""),
    ("POST", "/v1/lookup", b'{"ips": ["10.1.2.3", "x"], "collections": ["geo"]}'),
    ("POST", "/find", b'{"filter": {"radius": 1}}'),
    ("POST", "/find", b'{"limit": 10001}'),
    ("POST", "/v1/sql", b'{"query": "SELECT radius FROM geo"}'),
    ("POST", "/count", b""),
    ("POST", "/count?colour=red", b""),
    ("PUT", "/documents/10.0.0.0/8", RECORD),
    ("PATCH", "/documents/10.0.0.0/8", b'{"radius": 2}'),
    ("DELETE", "/documents/10.0.0.0/8", b""),
    ("GET", "/v1/cluster/link", b""),
]


def chunked(method, path, body=b"", *headers):
    content = b"%x\r\n%b\r\n" % (len(body), body) if body else b""
    return head(method, path, "Transfer-Encoding: chunked", *headers) + content + b"0\r\n\r\n"


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("paths")
    with Server(folder, "--cors-origin", FRIEND, env=KEYS, workers=1) as server:
        yield server


def counted(server):
    families = text_string_to_metric_families(server.client.get("/metrics").text)
    return {
        tuple(sample.labels.values()): sample.value
        for family in families
        for sample in family.samples
        if sample.name == "lodestore_requests_total" and sample.labels["route"] != "/metrics"
    }


def conversation(server, frame, headers):
    """Send every request, and return the answers and what the metrics gained."""
    before, answers = counted(server), []
    for method, path, body in REQUESTS:
        whole = path if path.startswith("/v1") else f"/v1/collections/geo{path}"
        data = frame(method, whole, body, *headers)
        with send(server, data) as connection, HTTPResponse(connection, method=method) as response:
            response.begin()
            lines = {n: n in ("date", "etag") or v for n, v in response.getheaders()}
            answers.append((response.status, lines, response.read()))
    return answers, {label: n - before.get(label, 0) for label, n in counted(server).items()}


@pytest.mark.parametrize(
    "headers",
    [
        [ADMIN],
        [ADMIN, f"Origin: {FRIEND}"],
        ["Authorization: Bearer reader"],
        [f"Origin: {FRIEND}"],
    ],
)
def test_both_paths_answer_and_count_alike(guarded, headers):
    direct = conversation(guarded, request_bytes, headers)
    assert conversation(guarded, chunked, headers) == direct
    used = {label[:2] for label, gained in direct[1].items() if gained}
    assert used == {route.label for route in ROUTES if route.direct}


@pytest.mark.parametrize("frame", [request_bytes, chunked])
def test_a_head_over_the_limit_is_refused_on_both_paths(guarded, frame):
    for size, status in [(65_000, 200), (66_000, 431), (200_000, 431)]:
        data = frame("POST", "/v1/collections/geo/count", b"", ADMIN, "X: " + "x" * size)
        assert exchange(guarded, data).status_code == status


def test_pipelined_requests_take_effect_and_are_answered_in_order(server, docs):
    frames, path = [request_bytes, chunked, request_bytes], f"{docs}/documents/a"
    data = b"".join(
        frames[n % 3]("PUT", path, b'{"n": %d}' % n) + frames[n // 3 % 3]("GET", path)
        for n in range(100)
    )
    with send(server, data) as connection, connection.makefile("rb") as answers:
        for number in range(200):
            lines = dict(line.partition(b": ")[::2] for line in iter(answers.readline, b"\r\n"))
            assert json.loads(answers.read(int(lines[b"content-length"])))["n"] == number // 2
