"""A real MongoDB, which answers a case as Lodestore should."""

from contextlib import contextmanager

import bson
from bson.codec_options import CodecOptions, DatetimeConversion, TypeRegistry
from pymongo import MongoClient
from pymongo.errors import OperationFailure

from loadtests import tools
from loadtests.harness.processes import free_port, running
from tests.compat.answers import REFUSED, settled, with_documents
from tests.compat.generators.pipelines import COLLECTION

PACKAGE = "mongodb=8.0.23"
#: Documents are inserted in order of `_id`, so a scan meets them in the order that Lodestore does.
SCAN = {"$natural": 1}

OPTIONS = CodecOptions(
    unicode_decode_error_handler="replace",  # An error's message may cut a character in two.
    datetime_conversion=DatetimeConversion.DATETIME_MS,
    type_registry=TypeRegistry(fallback_encoder=lambda script: bson.Code(script.source)),
)


def exact(document):
    """Return bytes that are equal only for the same fields, order and types."""
    return bson.encode(document, codec_options=OPTIONS)


def install():
    return tools.install(PACKAGE) / "mongod"


@contextmanager
def started(folder):
    port = free_port()
    command = [install(), "--dbpath", folder, "--port", str(port)]
    command += ["--bind_ip", "127.0.0.1", "--nounixsocket", "--quiet"]
    # Its newer engine, which takes `$group` and `$lookup`, garbles keys such as MaxKey and code.
    command += ["--setParameter", "internalQueryFrameworkControl=forceClassicEngine"]
    with running(command, folder / "mongod.log"), MongoClient("127.0.0.1", port) as client:
        yield MongoDB(client.compat)


class MongoDB:
    def __init__(self, database):
        self.database = database
        self._loaded = None

    def answer(self, case):
        if self._loaded is not case.documents:
            self._load(case.documents)
        try:
            answer = getattr(self, f"_{case.route}")(**case.body)
        except OperationFailure:
            if case.body.get("many"):  # MongoDB keeps what it changed before it failed.
                self._loaded = None
            return REFUSED | {"documents": case.documents} if case.writes else REFUSED
        if not case.writes:
            return settled(answer)
        documents = self._find()["documents"]
        before, after = set(map(exact, case.documents)), set(map(exact, documents))
        if before != after:
            self._loaded = None
        if answer.get("modified"):  # MongoDB also counts some that it rewrote as they were.
            answer["modified"] = len(before - after)
        return with_documents(case, answer, documents)

    def _load(self, documents):
        self._delete({}, many=True)
        self._run("insert", documents=documents)
        self._loaded = documents

    def _find(self, sort=None, limit=100, **options):
        """Lodestore's default limit matters: with none, MongoDB may project before it sorts."""
        sort = dict(sort or {"_id": 1})
        sort.setdefault("_id", [*sort.values()][-1])  # As Lodestore breaks ties.
        reply = self._run("find", sort=sort, limit=limit, **options)
        return {"documents": reply["cursor"]["firstBatch"]}

    def _count(self, filter):
        return {"count": self._run("count", query=filter)["n"]}

    def _distinct(self, field, filter):
        return {"values": self._run("distinct", key=field, query=filter, hint=SCAN)["values"]}

    def _aggregate(self, pipeline):
        stages, cursor = _in_order(pipeline), {"batchSize": 100_000}
        reply = self._run("aggregate", pipeline=stages, cursor=cursor)
        return {"documents": reply["cursor"]["firstBatch"]}

    def _update(self, filter, update, many=False, upsert=False, array_filters=None):
        statement = {"q": filter, "u": update, "multi": many, "upsert": upsert, "hint": SCAN}
        if array_filters:
            statement["arrayFilters"] = array_filters
        reply = self._run("update", updates=[statement])
        upserted = reply.get("upserted", [])
        return {
            "matched": reply["n"] - len(upserted),
            "modified": reply["nModified"],
            "upserted_id": upserted[0]["_id"] if upserted else None,
        }

    def _delete(self, filter, many=False):
        statement = {"q": filter, "limit": 0 if many else 1, "hint": SCAN}
        return {"deleted": self._run("delete", deletes=[statement])["n"]}

    def _run(self, command, **arguments):
        reply = self.database.command({command: COLLECTION, **arguments}, codec_options=OPTIONS)
        if "writeErrors" in reply:
            raise OperationFailure(reply["writeErrors"][0]["errmsg"])
        return reply


def _in_order(pipeline):
    """Have groups, and the values of `$addToSet`, come sorted, as Lodestore's do."""
    stages = []
    for stage in pipeline:
        match stage:
            case {"$facet": dict(branches)} if all(type(b) is list for b in branches.values()):
                stages.append({"$facet": {name: _in_order(b) for name, b in branches.items()}})
            case {"$group": dict(outputs)} | {"$bucket": {"output": dict(outputs)}}:
                stages += [stage, *_sorted_sets(outputs), *_sorted_groups()]
            case {"$bucket": _}:
                stages += [stage, *_sorted_groups()]
            case {"$sortByCount": _}:
                stages += [stage, *_sorted_groups({"group.count": -1})]
            case _:
                stages.append(stage)
    return stages


def _sorted_sets(outputs):
    return [
        {"$set": {name: {"$sortArray": {"input": f"${name}", "sortBy": 1}}}}
        for name, output in outputs.items()
        if isinstance(output, dict) and "$addToSet" in output
    ]


def _sorted_groups(first=()):
    """An `_id` is wrapped, so that an array sorts as a whole."""
    return [
        {"$replaceWith": {"key": {"id": "$_id"}, "group": "$$ROOT"}},
        {"$sort": dict(first, key=1)},
        {"$replaceWith": "$group"},
    ]
