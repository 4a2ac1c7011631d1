"""The OpenAPI document is complete, and true of the server that gives it."""

import json
import re
from importlib.metadata import version
from urllib.parse import quote

import pytest
from jsonschema import Draft202012Validator
from openapi_spec_validator import validate
from pydantic import TypeAdapter

from app.access import Role
from app.http.openapi.examples import EXAMPLES
from app.http.routes import ROUTES
from schemas.api.responses import ProblemDetails

LISTED = {route.handler.__name__: route for route in ROUTES if route.listed}
KEYS = {"LODESTORE_ADMIN_KEY": "admin-key", "LODESTORE_READ_KEY": "read-key"}

EVERY_TYPE = {
    "fields": {
        "flag": {"type": "bool", "default": True},
        "small": {"type": "int8", "min": 1},
        "ratio": {"type": "float64", "max": 1.5, "optional": True},
        "code": {"type": "string", "max_bytes": 3, "pattern": "^[A-Z]+$", "upper": True},
        "maker": {"type": "symbol"},
        "seen": {"type": "date"},
        "place": {"type": "point"},
        "net": {"type": "cidr"},
        "inner": {"type": "object", "fields": {"release": {"type": "version", "default": "1.0.0"}}},
    }
}
RECORD = {
    "small": 1,
    "ratio": None,
    "code": "abc",
    "maker": "Acme",
    "seen": "1960-01-01T00:00:00Z",
    "place": {"type": "Point", "coordinates": [170, 10]},
    "net": "2001:db8::/32",
    "inner": {},
}


@pytest.fixture(scope="session")
def document(server):
    return server.client.get("/openapi.json").json()


def operations(document):
    """In the order that Swagger UI shows them."""
    return [
        (method, path, operation)
        for tag in document["tags"]
        for path, methods in document["paths"].items()
        for method, operation in methods.items()
        if operation["tags"] == [tag["name"]]
    ]


def conforms(value, schema, document):
    return Draft202012Validator(schema | {"components": document["components"]}).is_valid(value)


def shape(client, collection, form):
    schemas = client.get("/openapi.json").json()["components"]["schemas"]
    return schemas.get(f"{collection.rpartition('/')[2]}.{form}")


def try_example(client, method, path, operation):
    query, options = {}, {}
    for parameter in operation.get("parameters", []):
        name = parameter["name"]
        if parameter["in"] == "path":
            path = path.replace(f"{{{name}}}", quote(parameter["example"], safe=""))
        elif "content" in parameter:
            query[name] = json.dumps(parameter["content"]["application/json"]["example"])
        elif "example" in parameter:
            query[name] = parameter["example"]
    if "requestBody" in operation:
        kind, body = next(iter(operation["requestBody"]["content"].items()))
        content = json.dumps(body["example"]) if kind == "application/json" else body["example"]
        options = {"content": content, "headers": {"Content-Type": kind}}
    return client.request(method, path, params=query, **options)


def test_it_is_valid_openapi(document):
    validate(document)
    assert document["openapi"] == "3.1.0"
    assert document["info"]["version"] == version("lodestore")


def test_every_route_has_an_example_and_is_shown_in_their_order(document):
    assert EXAMPLES.keys() == LISTED.keys()
    assert [each["operationId"] for _, _, each in operations(document)] == list(EXAMPLES)


@pytest.mark.parametrize("name", LISTED)
def test_a_route_is_described(document, name):
    route = LISTED[name]
    (operation,) = (each for _, _, each in operations(document) if each["operationId"] == name)
    assert "\n\n" in (route.handler.__doc__ or ""), "It needs a summary, then a description."
    assert route.answers, "It needs `answers`."
    for parameter in operation.get("parameters", []):
        assert parameter["in"] != "path" or parameter["description"]
    role = route.role.name.lower()
    assert operation.get("security") == (None if route.role is Role.ANYONE else [{"key": [role]}])


def test_the_examples_succeed_in_order_and_answer_as_described(start):
    client = start(env=KEYS, workers=1).client
    document = client.get("/openapi.json").json()
    answers = {}
    for method, path, operation in operations(document):
        name = operation["operationId"]
        answers[name] = response = try_example(client, method, path, operation)
        assert response.is_success, (name, response.text)
        content = operation["responses"][str(response.status_code)].get("content", {})
        assert bool(content) == bool(response.content), name
        kind = response.headers.get("content-type", "").partition(";")[0]
        assert not content or kind in content, name
        if kind == "application/json":
            assert conforms(response.json(), content["application/json"]["schema"], document), name
            model = TypeAdapter(LISTED[name].answers[response.status_code])
            model.validate_json(response.content, extra="forbid")
    assert answers["find_documents"].json()["documents"] == [answers["insert_documents"].json()]
    assert answers["count_documents"].json() == {"count": 1}


def test_a_route_honours_the_headers_that_it_lists(start):
    client = start(workers=1).client
    faulty = {"Idempotency-Key": ("k" * 256, 400), "If-Match": ('"stale"', 412)}
    for method, path, operation in operations(client.get("/openapi.json").json()):
        for parameter in operation.get("parameters", []):
            if (name := parameter["name"]) in faulty:
                client.headers[name], status = faulty[name]
                assert try_example(client, method, path, operation).status_code == status, path
                del client.headers[name]
        try_example(client, method, path, operation)


def test_errors_are_as_described(client, geo, document):
    response = client.post(f"{geo}/documents", json=[{"cidr": "192.0.2.0/24", "radius": -1}])
    refusal = document["paths"]["/v1/collections/{collection}/documents"]["post"]["responses"][
        "422"
    ]
    assert "`invalid_document`" in refusal["description"]
    assert conforms(
        response.json(), refusal["content"][response.headers["content-type"]]["schema"], document
    )
    problem = ProblemDetails.model_validate_json(response.content, extra="forbid")
    assert (problem.status, problem.path, problem.index) == (422, "radius", 0)


def test_a_record_fits_the_shapes_of_its_collection(client, create):
    path = create(EVERY_TYPE)
    accepted = Draft202012Validator(shape(client, path, "input"))
    returned = Draft202012Validator(shape(client, path, "returned"))
    stored = client.post(f"{path}/documents", json=RECORD).json()
    accepted.validate(RECORD)
    accepted.validate(stored)
    returned.validate(stored)
    assert not returned.is_valid(RECORD | {"_id": "a"})
    assert set(returned.schema["required"]) == stored.keys()

    faults = [{"small": 0}, {"small": 128}, {"ratio": 2}, {"code": "abcd"}, {"maker": None}]
    faults += [{"place": {"lat": 91, "lon": 0}}, {"inner": {"other": 1}}, {"other": 1}]
    for fault in faults:
        assert client.post(f"{path}/documents", json=RECORD | fault).status_code == 422
        assert not accepted.is_valid(RECORD | fault), fault


def test_shapes_follow_the_catalog(client, create):
    client.get("/openapi.json")
    path = create({"fields": {"count": {"type": "uint8"}}})
    members = shape(client, path, "returned")["properties"]
    assert members["count"] == {"type": "integer", "minimum": 0, "maximum": 255}
    client.delete(path)
    assert shape(client, path, "returned") is None


def test_any_name_makes_a_valid_document(start):
    client = start(workers=1).client
    names = ["a/b ~é", "a-2f-b", "a/b", "Page", "<b>x</b>"]
    for name in names:
        schema = {"fields": {"properties": {"type": "bool"}, name: {"type": "bool"}}}
        client.put(f"/v1/collections/{quote(name, safe='')}", json={"schema": schema})
    document = client.get("/openapi.json").json()
    validate(document)
    shapes = {each["title"]: each for each in document["components"]["schemas"].values()}
    for name in names:
        assert shapes[f"Input: {name}"]["required"] == ["properties", name]


def test_only_a_key_reveals_collections(start):
    server = start(env=KEYS, workers=1)
    with server.connect() as nobody, server.connect("wrong") as stranger:
        before = nobody.get("/openapi.json").text
        schema = {"fields": {"salary": {"type": "int32"}}}
        server.client.put("/v1/collections/payroll", json={"schema": schema})
        with server.connect("read-key") as reader:
            assert "salary" in shape(reader, "payroll", "input")["properties"]
        assert nobody.get("/openapi.json").text == stranger.get("/openapi.json").text == before
        assert "geo.input" not in before


def test_the_page_and_its_assets_are_open(start):
    with start(env=KEYS, workers=1).connect() as nobody:
        page = nobody.get("/", follow_redirects=True)
        assert (page.status_code, page.url.path) == (200, "/docs")
        links = re.findall(r'(?:src|href)="([^"]+)"', page.text)
        assert [link.rpartition("/")[0] for link in links] == ["/docs"] * 4
        assert [nobody.get(link).status_code for link in links] == [200] * 4
        assert nobody.get("/docs/page.py").json()["code"] == "route_not_found"
