"""This module reads and writes one of the peer's collections in MongoDB.

Reads and writes are sent as raw commands, which avoids the cost of the driver's cursors and
retries.
"""

from typing import Any

from pymongo.database import Database

Document = dict[str, Any]

DUPLICATE_KEY = 11000
DEFAULT_LIMIT = 100
ONE_BATCH = 2**31 - 1


class TakenError(Exception):
    """An insert met a document with the same id."""


class Store:
    def __init__(self, database: Database[Document], name: str) -> None:
        self._collection = database[name]
        self._name = name
        self._command = database.command
        self._concern = database.write_concern.document

    def get(self, id_: str) -> Document | None:
        return next(iter(self.find({"filter": {"_id": id_}, "limit": 1})), None)

    def find(self, query: Document) -> list[Document]:
        return _batch(self._command(self._find_command(query)))

    def count(self, filter_: Document) -> int:
        return int(self._command({"count": self._name, "query": filter_})["n"])

    def aggregate(self, pipeline: list[Document]) -> list[Document]:
        command = {
            "aggregate": self._name,
            "pipeline": pipeline,
            "cursor": {"batchSize": ONE_BATCH},
        }
        return _batch(self._command(command))

    def explain(self, query: Document) -> Document:
        reply = self._command({"explain": self._find_command(query), "verbosity": "executionStats"})
        plan = stage = reply["queryPlanner"]["winningPlan"]
        while inner := stage.get("inputStage"):
            stage = inner
        counts = reply["executionStats"]
        return {
            "index": stage.get("indexName"),
            "keys_examined": counts["totalKeysExamined"],
            "documents_examined": counts["totalDocsExamined"],
            "returned": counts["nReturned"],
            "plan": plan,
        }

    def insert(self, documents: list[Document]) -> None:
        self._write({"insert": self._name, "documents": documents, "ordered": False})

    def replace(self, id_: str, document: Document) -> bool:
        """Store a document under an id, and return whether it is new."""
        change = {"q": {"_id": id_}, "u": document, "upsert": True}
        return "upserted" in self._write({"update": self._name, "updates": [change]})

    def update(self, id_: str, operators: Document) -> bool:
        change = {"q": {"_id": id_}, "u": operators}
        return bool(self._write({"update": self._name, "updates": [change]})["n"])

    def delete(self, id_: str) -> bool:
        target = {"q": {"_id": id_}, "limit": 1}
        return bool(self._write({"delete": self._name, "deletes": [target]})["n"])

    def create_index(self, keys: dict[str, int]) -> str:
        return self._collection.create_index(list(keys.items()))

    def drop_index(self, name: str) -> None:
        self._collection.drop_index(name)

    def drop(self) -> None:
        self._collection.drop()

    def _find_command(self, query: Document) -> Document:
        options = {"limit": DEFAULT_LIMIT, "batchSize": ONE_BATCH, "singleBatch": True}
        return {"find": self._name, **options, **query}

    def _write(self, command: Document) -> Document:
        reply = self._command({**command, "writeConcern": self._concern})
        if any(error["code"] == DUPLICATE_KEY for error in reply.get("writeErrors", ())):
            raise TakenError(reply["writeErrors"][0]["errmsg"])
        if "writeErrors" in reply or "writeConcernError" in reply:
            raise RuntimeError(f"MongoDB did not write to {self._name}: {reply}")
        return reply


def _batch(reply: Document) -> list[Document]:
    documents: list[Document] = reply["cursor"]["firstBatch"]
    return documents
