"""Whatever is sent, the answer is a problem that says what is wrong."""

import contextlib
import select

import pytest

from tests.support.answers import count, exchange, head, ok, receive, refused, request_bytes, send

WRITES = [("POST", "/documents"), ("PUT", "/documents/a"), ("PATCH", "/documents/a")]
OTHERS = [
    ("POST", "/find"),
    ("POST", "/count"),
    ("POST", "/lookup"),
    ("POST", "/rename"),
    ("PUT", ""),
]


def nested(levels, opening=b'{"a":', closing=b"}", core=b"1"):
    return b'{"a":' + opening * (levels - 1) + core + closing * (levels - 1) + b"}"


def test_an_unknown_route_or_method(client, docs):
    for path in ("/v1", "/v2/collections", f"{docs}/nothing", "/health/"):
        refused(client.get(path), 404, "route_not_found")
    response = client.post(docs)
    refused(response, 405, "method_not_allowed")
    assert set(response.headers["allow"].split(", ")) == {"GET", "HEAD", "PUT", "PATCH", "DELETE"}


@pytest.mark.parametrize(
    ("body", "status", "code"),
    [
        *((text, 400, "malformed_json") for text in (b"{", b"{} {}", b"{'a': 1}", b'{"a": NaN}')),
        (b'{"a": "\\ud800"}', 400, "malformed_json"),
        (b'{"\\udc00": 1}', 400, "malformed_json"),
        (b'{"a": "\xff"}', 400, "malformed_json"),
        (b'{"a": 1e999}', 422, "limit_exceeded"),
        *(
            (b'{"n": %d}' % number, 422, "limit_exceeded")
            for number in (-80241446968629135069, 2**63, -(2**63) - 1, 10**400)
        ),
        (b'{"n": %b}' % (b"9" * 5000), 422, "limit_exceeded"),
        (nested(300), 422, "limit_exceeded"),
        (nested(100_000, b"[", b"]"), 422, "limit_exceeded"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_every_route_refuses_a_body_that_it_cannot_hold(client, docs, body, status, code):
    for method, route in WRITES + OTHERS:
        refused(client.request(method, docs + route, content=body), status, code)


@pytest.mark.parametrize(
    "body",
    [
        *(b"1", b"null", b'"a"', b"[[]]", b'{"a\\u0000": 1}', b'{"$minKey": 1}'),
        *(b'{"a": {"$oid": "1"}}', b'{"a": {"$date": "soon"}}', b'{"a": {"$numberInt": 1}}'),
        *(b'{"a": {"$numberLong": "1", "b": 1}}', b'{"a": {"$timestamp": {"t": -1, "i": 0}}}'),
    ],
)
def test_what_is_not_a_document_is_refused(client, docs, body):
    refused(client.post(f"{docs}/documents", content=body), 422, "invalid_document")


def test_an_error_in_an_array_has_its_index_and_path(client, docs):
    response = client.post(f"{docs}/documents", json=[{}, {"a": [{"n": 2**64}]}])
    problem = refused(response, 422, "limit_exceeded")
    assert (problem["index"], problem["path"]) == (1, "a.0.n")
    assert str(2**64) in problem["detail"]


@pytest.mark.parametrize("core", [b"null", b'{"$date":{"$numberLong":"-1"}}'])
@pytest.mark.parametrize("brackets", [(b'{"a":', b"}"), (b"[", b"]")])
def test_documents_nest_200_levels(client, docs, brackets, core):
    deepest = nested(200, *brackets, core)
    path = f"{docs}/documents/a"
    ok(client.put(path, content=deepest), 201)
    assert client.get(path).content == b'{"_id":"a",' + deepest[1:]
    ok(client.post(f"{docs}/documents", content=b"[%b]" % deepest), 201)
    query = b'{"filter": %b, "sort": {"a": 1}, "limit": 1}' % deepest
    assert ok(client.post(f"{docs}/find", content=query))["next"]
    ok(client.patch(path, content=deepest))
    for method, route in WRITES:
        response = client.request(method, docs + route, content=nested(201, *brackets, core))
        refused(response, 422, "limit_exceeded")


def test_a_document_may_take_32_mib(client, docs):
    def put(size):
        body = b'{"_id":"a","s":"%b"}' % (b"x" * (size - 18))
        return client.put(f"{docs}/documents/a", content=body, headers={"Prefer": "return=minimal"})

    refused(put((32 << 20) + 1), 413, "too_large")
    ok(put(32 << 20), 201)
    refused(client.patch(f"{docs}/documents/a", json={"more": 1}), 413, "too_large")
    ok(client.delete(docs), 204)


def test_a_body_over_64_mib_is_refused(server, client, docs):
    announced = head("POST", f"{docs}/documents", f"Content-Length: {(64 << 20) + 1}")
    refused(exchange(server, announced), 413, "too_large")
    chunked = client.post(f"{docs}/documents", content=(b" " * (1 << 20) for _ in range(65)))
    refused(chunked, 413, "too_large")


@pytest.mark.parametrize(
    "data",
    [
        b"hello\r\n\r\n",
        head("GET", "/é"),
        head("CONNECT", "localhost:1"),
        head("POST", "/health", "Content-Length: many"),
        head("POST", "/health", "Content-Length: 1", "Transfer-Encoding: chunked"),
    ],
)
def test_what_is_not_http_is_refused(server, data):
    refused(exchange(server, data), 400, "malformed_request")


def test_endless_headers_are_refused(server):
    with send(server, b"GET /health HTTP/1.1\r\nX: ") as connection:
        with contextlib.suppress(ConnectionError):
            for _ in range(1000):
                if select.select([connection], [], [], 0.01)[0]:
                    break
                connection.sendall(b"x" * 20_000)
        refused(receive(connection), 431, "headers_too_large")


def test_an_offer_to_upgrade_does_not_lose_the_body(server, client, docs):
    """Java's HttpClient and `curl --http2` make this offer with every request."""
    offer = ("Connection: Upgrade, HTTP2-Settings", "Upgrade: h2c", "HTTP2-Settings: AAMAAABk")
    with send(
        server, request_bytes("POST", f"{docs}/documents", b'{"a": 1}', *offer)
    ) as connection:
        assert ok(receive(connection), 201)["a"] == 1
        connection.sendall(request_bytes("POST", f"{docs}/count", b'{"filter": {"a": 2}}', *offer))
        assert ok(receive(connection)) == {"count": 0}


def test_any_number_of_pipelined_offers_to_upgrade_are_answered(server):
    offer = head("GET", "/health", "Connection: Upgrade", "Upgrade: h2c")
    last = head("GET", "/health", "Connection: close", "Connection: Upgrade", "Upgrade: h2c")
    with send(server, offer * 1500 + last) as connection, connection.makefile("rb") as answers:
        assert answers.read().count(b"HTTP/1.1 200") == 1501


def test_a_client_that_leaves_half_way_stores_nothing(server, client, docs):
    send(server, head("POST", f"{docs}/documents", "Content-Length: 3") + b"{}").close()
    ok(client.get("/ready"))
    assert count(client, docs) == 0
