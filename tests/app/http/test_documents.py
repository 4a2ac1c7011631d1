"""Single documents and arrays: ids, values, preconditions and patches."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.answers import count, find, ids, ok, refused

OID = "0123456789abcdef01234567"


@pytest.fixture(params=["documents", "typed"])
def either(request, create):
    return create({"fields": {"n": {"type": "int32"}}} if request.param == "typed" else None)


def test_a_document_is_created_replaced_and_deleted(client, either):
    path = f"{either}/documents/a"
    created = client.put(path, json={"n": 1})
    assert ok(created, 201) == {"_id": "a", "n": 1}
    assert created.headers["location"] == path
    assert ok(client.put(path, json={"n": 2})) == ok(client.get(path)) == {"_id": "a", "n": 2}
    assert client.head(path).headers["content-length"] == str(len(client.get(path).content))
    refused(client.post(f"{either}/documents", json={"_id": "a", "n": 3}), 409, "duplicate_key")
    refused(client.put(path, json={"_id": "b", "n": 3}), 422, "invalid_document")
    assert ok(client.delete(path), 204) is None
    for response in (client.get(path), client.delete(path), client.patch(path, json={})):
        refused(response, 404, "document_not_found")


def test_new_ids_are_time_ordered_and_safe_in_a_url(client, either):
    made = [ok(client.post(f"{either}/documents", json={"n": n}), 201)["_id"] for n in range(5)]
    made += ok(client.post(f"{either}/documents", json=[{"n": 0}] * 500), 201)["ids"]
    assert made == sorted(set(made))
    assert all(re.fullmatch(r"[\w-]+", id) for id in made)


@pytest.mark.parametrize(
    "id",
    ["a/b", "a//b/", "a/../b", "..", "a b?#%41+", "é😀", "", "007", "x" * 400, -5, {"$oid": OID}],
    ids=lambda id: ascii(id)[:20],
)
def test_location_leads_to_the_document(client, either, id):
    created = client.post(f"{either}/documents", json={"_id": id, "n": 1})
    assert ok(client.get(created.headers["location"])) == {"_id": id, "n": 1}


@pytest.mark.parametrize("id", ["x" * 401, "é" * 256, [1], {"$a": 1}], ids=len)
def test_a_bad_id_is_refused(client, either, id):
    response = client.post(f"{either}/documents", json={"_id": id, "n": 1})
    assert refused(response, 422, "invalid_document")["path"] == "_id"


def test_an_overlong_id_in_a_path_finds_nothing(client, either):
    path = f"{either}/documents/{'x' * 5000}"
    refused(client.get(path), 404, "document_not_found")
    refused(client.delete(path), 404, "document_not_found")
    refused(client.put(path, json={"n": 1}), 422, "invalid_document")


@pytest.mark.parametrize(
    ("text", "id", "id_type"), [("7", 7, "int"), (OID, {"$oid": OID}, "objectid")]
)
def test_a_spelling_that_means_two_ids_asks_which(client, either, text, id, id_type):
    path = f"{either}/documents/{text}"
    ok(client.put(path, json={"_id": id, "n": 1}), 201)
    assert ok(client.put(path, json={"n": 2})) == {"_id": id, "n": 2}
    ok(client.post(f"{either}/documents", json={"_id": text, "n": 3}), 201)
    for method in ("GET", "PUT", "PATCH", "DELETE"):
        problem = refused(client.request(method, path, json={"n": 4}), 409, "ambiguous_id")
        assert "id_type" in problem["detail"]
    assert ok(client.get(path, params={"id_type": "string"}))["n"] == 3
    ok(client.delete(path, params={"id_type": id_type}), 204)
    assert ok(client.get(path))["_id"] == text


def test_put_creates_a_string_unless_told_otherwise(client, docs):
    assert ok(client.put(f"{docs}/documents/1", json={}), 201) == {"_id": "1"}
    assert ok(client.put(f"{docs}/documents/2?id_type=int", json={}), 201) == {"_id": 2}
    for spelling in ("a?id_type=int", "1?id_type=objectid", "1?id_type=float"):
        refused(client.get(f"{docs}/documents/{spelling}"), 400, "bad_parameter")


def test_equal_numbers_are_one_id(client, docs):
    ok(client.post(f"{docs}/documents", json={"_id": 1}), 201)
    for id in (1.0, {"$numberLong": "1"}, {"$numberDecimal": "1.00"}):
        refused(client.post(f"{docs}/documents", json={"_id": id}), 409, "duplicate_key")


RELAXED = [
    *(
        1.0,
        -0.0,
        2**63 - 1,
        -(2**63),
        "9" * 30,
        "null",
        "\\u0000",
        [],
        {},
        {"a.b": 1, "$a": 1, "": 1},
    ),
    {"$oid": OID},
    {"$date": "2021-06-15T16:08:10.001Z"},
    {"$date": {"$numberLong": "-9223372036854775808"}},
    {"$numberDouble": "NaN"},
    {"$numberDouble": "-Infinity"},
    {"$numberDecimal": "1.10"},
    {"$binary": {"base64": "AQI=", "subType": "00"}},
    {"$binary": {"base64": "A" * 22 + "==", "subType": "04"}},
    {"$regularExpression": {"pattern": "^a", "options": "im"}},
    {"$timestamp": {"t": 1, "i": 2}},
    {"$code": "f()"},
    {"$minKey": 1},
    {"$maxKey": 1},
    {"$ref": "users", "$id": {"$oid": OID}},
    {"z": 1, "$id": {"$oid": OID}, "$db": None, "$ref": "users"},
]


@pytest.mark.parametrize(
    ("sent", "returned"),
    [
        *((value, value) for value in RELAXED),
        ({"$numberInt": "1"}, 1),
        ({"$numberLong": "1"}, 1),
        ({"$numberDouble": "1"}, 1.0),
        ({"$date": {"$numberLong": "1000"}}, {"$date": "1970-01-01T00:00:01Z"}),
        ({"$date": "1970-01-01T00:00:00-0700"}, {"$date": "1970-01-01T07:00:00Z"}),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_values_are_answered_in_the_relaxed_form(client, docs, sent, returned):
    path = f"{docs}/documents/a"
    for response in (
        client.put(path, json={"v": sent}),
        client.patch(path, json={}),
        client.get(path),
    ):
        assert json.dumps(response.json()) == json.dumps({"_id": "a", "v": returned})


NAMES = st.text(st.characters(codec="utf-8", exclude_characters="\0$"), max_size=3)
SCALARS = st.none() | st.booleans() | st.text(max_size=5) | st.integers(-(2**63), 2**63 - 1)
VALUES = st.recursive(
    SCALARS | st.floats(allow_nan=False, allow_infinity=False) | st.just({"$oid": OID}),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=3),
    max_leaves=8,
)


@settings(max_examples=60)
@given(VALUES)
def test_any_json_is_returned_as_it_was_sent(server, value):
    path = "/v1/collections/any_json/documents/a"
    assert server.client.put(path, json={"v": value}).is_success
    assert json.dumps(ok(server.client.get(path))["v"]) == json.dumps(value)


@pytest.mark.parametrize("content_type", ["application/x-www-form-urlencoded", "text/plain"])
def test_a_body_is_json_whatever_it_says(client, docs, content_type):
    headers = {"Content-Type": content_type}
    ok(client.post(f"{docs}/documents", content=b'\xef\xbb\xbf{"a": 1}', headers=headers), 201)


def test_an_array_is_stored_whole_or_not_at_all(client, either):
    documents = f"{either}/documents"
    batch = [{"_id": id, "n": 1} for id in ("a", 2, "a")]
    assert refused(client.post(documents, json=batch), 409, "duplicate_key")["index"] == 2
    assert (
        refused(client.post(documents, json=[batch[0], 5]), 422, "invalid_document")["index"] == 1
    )
    assert count(client, either) == 0
    assert ok(client.post(documents, json=batch[:2]), 201) == {"inserted": 2, "ids": ["a", 2]}
    assert ok(client.post(documents, json=[]), 201) == {"inserted": 0, "ids": []}
    assert ids(client, either) == [2, "a"]


def test_an_etag_is_never_reused(client, either):
    path = f"{either}/documents/a"
    writes = [client.put(path, json={"n": 1}), client.patch(path, json={"n": 2})]
    ok(client.delete(either), 204)
    writes.append(client.put(path, json={"n": 1}))
    ok(client.delete(path), 204)
    writes.append(client.post(f"{either}/documents", json={"_id": "a", "n": 1}))
    assert len({write.headers["etag"] for write in writes}) == 4
    assert client.get(path).headers["etag"] == writes[-1].headers["etag"]


def test_reads_honour_preconditions(client, either):
    path = f"{either}/documents/a"
    etag = client.put(path, json={"n": 1}).headers["etag"]
    for known in (etag, f"W/{etag}", f'"x", {etag}', "*"):
        response = client.get(path, headers={"If-None-Match": known})
        assert (ok(response, 304), response.headers["etag"]) == (None, etag)
    ok(client.get(path, headers={"If-None-Match": '"x"', "If-Match": etag}))
    refused(client.get(path, headers={"If-Match": '"x"'}), 412, "precondition_failed")


@pytest.mark.parametrize("method", ["PUT", "PATCH", "DELETE"])
def test_writes_honour_preconditions(client, either, method):
    path = f"{either}/documents/a"
    stale = client.put(path, json={"n": 0}).headers["etag"]
    etag = client.put(path, json={"n": 1}).headers["etag"]
    for headers in (
        *({"If-Match": tag} for tag in (stale, f"W/{etag}", "")),
        *({"If-None-Match": tag} for tag in (etag, "*")),
    ):
        response = client.request(method, path, json={"n": 2}, headers=headers)
        refused(response, 412, "precondition_failed")
    headers = {"If-Match": f"{stale}, {etag}"}
    assert client.request(method, path, json={"n": 2}, headers=headers).is_success


def test_preconditions_on_a_missing_document(client, docs):
    path, exists = f"{docs}/documents/a", {"If-Match": "*"}
    refused(client.put(path, json={}, headers=exists), 412, "precondition_failed")
    # RFC 9110, 13.2.1: a request that would fail anyway ignores its preconditions.
    for method in ("GET", "PATCH", "DELETE"):
        refused(client.request(method, path, json={}, headers=exists), 404, "document_not_found")
    ok(client.put(path, json={}, headers={"If-None-Match": "*"}), 201)


def test_if_match_lets_one_of_many_racers_win(client, either):
    path = f"{either}/documents/a"
    headers = {"If-Match": client.put(path, json={"n": 0}).headers["etag"]}
    with ThreadPoolExecutor(8) as pool:
        racers = pool.map(lambda n: client.put(path, json={"n": n}, headers=headers), range(8))
    assert sorted(racer.status_code for racer in racers) == [200] + [412] * 7


@pytest.mark.parametrize(
    ("before", "patch", "after"),
    [
        ({"a": "b"}, {"a": "c", "b": "c"}, {"a": "c", "b": "c"}),
        ({"a": "b", "b": "c"}, {"a": None, "c": None}, {"b": "c"}),
        ({"a": [{"b": "c"}]}, {"a": [1, None]}, {"a": [1, None]}),
        ({"a": {"b": "c", "c": 1}}, {"a": {"b": "d", "c": None}}, {"a": {"b": "d"}}),
        ({"a": 1, "e": None}, {"a": {"b": {"c": None}}}, {"a": {"b": {}}, "e": None}),
        ({"a": {"b": 1}}, {"a": {"$oid": OID}, "_id": "a"}, {"a": {"$oid": OID}}),
    ],
)
def test_merge_patch(client, docs, before, patch, after):
    path = f"{docs}/documents/a"
    ok(client.put(path, json=before), 201)
    assert ok(client.patch(path, json=patch)) == ok(client.get(path)) == {"_id": "a", **after}


def test_a_patched_record_is_validated_again(client, geo):
    path = f"{geo}/documents/::/0"
    ok(client.put(path, json={"cidr": "::/0", "position": {"lat": 1, "lon": 2}, "radius": 1}), 201)
    patch = {"position": {"lat": 3}, "radius": None, "country_code": "na", "db_version": "2.0.0"}
    patched = ok(client.patch(path, json=patch))
    assert (patched["position"], patched["country_code"]) == ({"lat": 3, "lon": 2}, "NA")
    assert "radius" not in patched
    for bad in ({"radius": -1}, {"position": {"lon": None}}, {"other": 1}):
        refused(client.patch(path, json=bad), 422, "invalid_document")
    assert find(client, geo) == [patched]


def test_a_bad_patch_changes_nothing(client, docs):
    path = f"{docs}/documents/a"
    ok(client.put(path, json={}), 201)
    for patch in ({"_id": "b"}, {"_id": None}):
        refused(client.patch(path, json=patch), 422, "update_failed")
    for patch in ([], 1, {"$unknown": {"a": 1}}, {"a": 1, "$set": {"b": 1}}):
        refused(client.patch(path, json=patch), 400, "bad_update")
    assert ok(client.get(path)) == {"_id": "a"}


def test_a_minimal_answer_has_headers_and_no_body(client, either):
    headers = {"Prefer": "handling=strict, return=minimal"}
    created = client.post(f"{either}/documents", json={"n": 1}, headers=headers)
    assert ok(created, 201) is None
    for write in (client.put, client.patch):
        response = write(created.headers["location"], json={"n": 2}, headers=headers)
        assert ok(response) is None
        assert response.headers["etag"] == client.get(response.url).headers["etag"]
        assert response.headers["preference-applied"] == "return=minimal"
