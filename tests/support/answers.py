"""Reading the server's answers, over httpx or a bare socket."""

import re
import socket
from http.client import HTTPResponse

import httpx


def ok(response, status=200):
    assert response.status_code == status, response.text
    return response.json() if response.content else None


def refused(response, status, code):
    """Check that an answer is a well-formed problem, and return it."""
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    problem = response.json()
    assert (problem["status"], problem["code"]) == (status, code), problem
    assert problem["title"] and problem["detail"]
    assert ("retry-after" in response.headers) == (status == 503)
    return problem


def pages(client, collection, **request):
    """Follow the cursors of a query to its end, and return each page's documents."""
    found = []
    while True:
        page = ok(client.post(f"{collection}/find", json=request))
        found.append(page["documents"])
        if page["next"] is None:
            return found
        request["cursor"] = page["next"]


def find(client, collection, **request):
    request = {"limit": 10_000, **request}
    return [document for page in pages(client, collection, **request) for document in page]


def ids(client, collection, **request):
    return [document["_id"] for document in find(client, collection, **request)]


def count(client, collection, filter=None):
    return ok(client.post(f"{collection}/count", json={"filter": filter or {}}))["count"]


def metric(client, name):
    return float(re.search(rf"^lodestore_{name} (.*)", client.get("/metrics").text, re.M)[1])


def transact(client, *operations, headers=None, **options):
    """Send a transaction. Each operation may name its collection by name or by path."""
    operations = [{**op, "collection": op["collection"].rpartition("/")[2]} for op in operations]
    return client.post(
        "/v1/transaction", json={"operations": operations, **options}, headers=headers
    )


def head(method, path, *headers):
    lines = [f"{method} {path} HTTP/1.1", "Host: localhost", *headers, "", ""]
    return "\r\n".join(lines).encode()


def request_bytes(method, path, body=b"", *headers):
    return head(method, path, f"Content-Length: {len(body)}", *headers) + body


def send(server, data):
    """Open a connection and send bytes as they are, without waiting for an answer."""
    connection = socket.create_connection(("127.0.0.1", server.port), timeout=60)
    connection.sendall(data)
    return connection


def receive(connection):
    with HTTPResponse(connection) as response:
        response.begin()
        content = response.read()
        return httpx.Response(response.status, headers=response.getheaders(), content=content)


def exchange(server, data):
    with send(server, data) as connection:
        return receive(connection)
