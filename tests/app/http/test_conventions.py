"""What clients may expect of any HTTP server, and of any reader of Extended JSON."""

import gzip

import pytest

from tests.support.answers import count, ok, refused
from tests.support.feeds import caught_up, events

GZIP = {"Content-Encoding": "gzip"}


def test_a_feed_that_is_dropped_before_any_event_has_a_token(server, client, docs):
    with server.connect() as listener, listener.stream("GET", f"{docs}/changes") as response:
        token, _ = next(events(next(response.iter_text()).splitlines()))
    ok(client.post(f"{docs}/documents", json={"_id": 1}), 201)
    assert [change["_id"] for change in caught_up(client, docs, token)[0]] == [1]


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("DELETE", "", None),
        ("POST", "/rename", {"to": "elsewhere"}),
        ("POST", "/delete", {"filter": {}, "many": True}),
    ],
)
def test_an_etag_of_what_has_none_stops_the_write(client, docs, method, path, body):
    ok(client.post(f"{docs}/documents", json={}), 201)
    response = client.request(method, docs + path, json=body, headers={"If-Match": '"stale"'})
    refused(response, 412, "precondition_failed")
    assert count(client, docs) == 1
    ok(client.delete(docs, headers={"If-Match": "*"}), 204)


def test_a_gzip_body_is_read(client, docs):
    body = gzip.compress(b'[{"_id": 1},') + gzip.compress(b'{"_id": "%b"}]' % (b"x" * 300))
    keyed = GZIP | {"Idempotency-Key": docs}
    for _ in range(2):
        ok(client.post(f"{docs}/documents", content=body, headers=keyed), 201)
    query = gzip.compress(b'{"filter": {"_id": 1}}')
    assert ok(client.post(f"{docs}/count", content=query, headers=GZIP)) == {"count": 1}


def test_a_packed_body_is_refused_by_its_cause(client, docs):
    def post(body, coding="gzip"):
        return client.post(f"{docs}/documents", content=body, headers={"Content-Encoding": coding})

    refused(post(gzip.compress(b" " * (1 << 20)) * 5000), 413, "too_large")
    for broken in (b"{}", gzip.compress(b"{}")[:-3], gzip.compress(b"{}")[:10] + b"\xff" * 20):
        assert "gzip" in refused(post(broken), 400, "malformed_request")["detail"]
    assert "zstd" in refused(post(b"{}", "zstd"), 400, "malformed_request")["detail"]


def test_host_bits_have_one_code_in_a_document_and_another_in_a_path(client, geo):
    response = client.post(f"{geo}/documents", json={"cidr": "203.0.113.77/24"})
    refused(response, 422, "invalid_document")
    refused(client.get(f"{geo}/documents/203.0.113.77/24"), 422, "invalid_network")


@pytest.mark.parametrize(("field", "warns"), [("o.at", False), ("n", True), ("unknown", True)])
def test_expiry_by_a_field_that_is_no_date_has_a_warning(client, create, field, warns):
    inner = {"type": "object", "fields": {"at": {"type": "date"}}}
    typed = create({"fields": {"n": {"type": "int64"}, "o": inner}})
    index = {"keys": {field: 1}, "expire_after_seconds": 60}
    assert ("warnings" in ok(client.post(f"{typed}/indexes", json=index), 201)) == warns


def test_deprecated_types_are_read_as_over_the_wire(client, docs):
    sent = {"_id": 1, "s": {"$symbol": "x"}, "u": {"$undefined": True}}
    assert ok(client.post(f"{docs}/documents", json=sent), 201) == {"_id": 1, "s": "x", "u": None}
