import itertools

import pytest

from tests.support.answers import ok, refused

_numbers = itertools.count()


class Database:
    """A database of the test's own. Calling it runs a query, and gives its rows."""

    def __init__(self, client):
        self.client, self.name = client, f"sql{next(_numbers)}"

    def __call__(self, query, *parameters):
        answer = ok(self.send(query, *parameters))
        return answer.get("rows", answer.get("changed"))

    def send(self, query, *parameters, **options):
        body = {"query": query, "parameters": parameters, "database": self.name, **options}
        return self.client.post("/v1/sql", json=body)

    def path(self, table):
        return f"/v1/collections/{self.name}.{table}"

    def fill(self, table, documents, *indexes, **options):
        ok(self.client.put(self.path(table), json=options), 201)
        ok(self.client.post(f"{self.path(table)}/documents", json=list(documents)), 201)
        for keys in indexes:
            ok(self.client.post(f"{self.path(table)}/indexes", json={"keys": keys}), 201)

    def plan(self, query, *parameters):
        return [line for [line] in self(f"EXPLAIN {query}", *parameters)]

    def refuses(self, query, *parameters, status=400, code="bad_sql"):
        return refused(self.send(query, *parameters), status, code)


@pytest.fixture
def sql(client):
    return Database(client)
