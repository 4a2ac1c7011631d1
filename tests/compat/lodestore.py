"""A real Lodestore, whose answers are held against MongoDB's."""

import re
from contextlib import closing, contextmanager
from http.client import HTTPConnection

from bson import Int64

from schemas import extjson
from schemas.values import INT32
from tests.compat.answers import REFUSED, has_effect, with_documents
from tests.compat.generators.draw import dotted, places
from tests.support.serving import serving

COLLECTION = "/v1/collections/cases"


@contextmanager
def started(folder, env=None):
    # httpx would take longer over each request than the server does.
    with (
        serving(folder / "data", workers=1, env=env) as server,
        closing(HTTPConnection("127.0.0.1", server.port, timeout=60)) as connection,
    ):
        server.client.put(COLLECTION, json={}).raise_for_status()
        yield Lodestore(connection)


class Lodestore:
    def __init__(self, connection):
        self._connection = connection
        self._loaded = None

    def difference(self, case, expected):
        """Say how the answer to a case differs from the expected one, or return None."""
        answer = self.answer(case)
        if extjson.dumps(answer) != extjson.dumps(expected):
            return f"answers {extjson.dumps(answer).decode()}"
        updated = case.route == "update" and has_effect(case, expected)
        if updated and not self._has_integers(case, expected):
            return "mixes up an int and a long"
        return None

    def answer(self, case):
        if self._loaded is not case.documents:
            self._load(case.documents)
        answer = self._post(case.route, case.body, may_refuse=True)
        answer.pop("next", None)
        if not case.writes:
            return answer
        documents = self._post("find", {})["documents"]
        if answer.get("modified") or extjson.dumps(documents) != extjson.dumps(case.documents):
            self._loaded = None
        return with_documents(case, answer, documents)

    def _load(self, documents):
        self._post("delete", {"filter": {}, "many": True})
        self._post("documents", documents)
        self._loaded = documents

    def _has_integers(self, case, expected):
        """An answer prints an int and a long alike, so ask `$type` about each one."""
        ids = [document["_id"] for document in case.documents]
        identities = [*({"$eq": id} for id in ids), {"$nin": ids}]
        claims = [
            {"$and": [{"_id": identity}, *_integer_types(document)]}
            for identity, document in zip(identities, expected["documents"], strict=False)
        ]
        return self._post("count", {"filter": {"$or": claims}})["count"] == len(claims)

    def _post(self, route, body, may_refuse=False):
        self._connection.request("POST", f"{COLLECTION}/{route}", extjson.dumps_exact(body))
        response = self._connection.getresponse()
        text = response.read()
        if may_refuse and response.status in (400, 409, 422):
            return dict(REFUSED)
        assert response.status < 300, f"/{route} {extjson.dumps_exact(body)} failed: {text}"
        return extjson.loads(text)


def _integer_types(document):
    """Leave out what is under a name that is empty, or has a dot or a $."""
    return [
        {dotted(parts): {"$type": "int" if type(value) is int and value in INT32 else "long"}}
        for parts, value in places(document)
        if type(value) in (int, Int64) and all(re.fullmatch(r"[^.$]+", str(p)) for p in parts)
    ]
