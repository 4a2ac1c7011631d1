"""Putting cases to one server."""

import math
import socket
import struct

import bson
from pymongo import MongoClient

from tests.compat.answers import settled
from tests.compat.mongodb import OPTIONS

#: The other members of a reply tell of the server, and not of the command.
_TELLING = ("n", "nModified", "upserted", "value", "values", "lastErrorObject", "nIndexesWas")
_TELLING += ("nErrors", "nInserted", "nMatched", "nUpserted", "nDeleted")
_ON_ADMIN = ("renameCollection", "bulkWrite", "listDatabases")
_OF_THE_SERVER = ("info", "errmsg", "sizeOnDisk", "empty")


class Side:
    def __init__(self, url):
        self._client = MongoClient(url, retryWrites=False)
        self._database = self._client.get_database("matrix", OPTIONS)
        self._client.admin.command("ping")
        self._link = socket.create_connection(next(iter(self._client.nodes)), timeout=60)
        self._replies = self._link.makefile("rb")
        self._prepared = self._untouched = self._last_setup = None
        #: The message of the last refusal.
        self.message = ""

    def close(self):
        for each in (self._replies, self._link, self._client):
            each.close()

    def answer(self, case):
        """Return the BSON of what a case gives, and of what its probes then show."""
        if self._prepared is not case.setup:
            self._prepare(case.setup)
            self._untouched = None
        if case.probes and self._untouched is None:
            self._untouched = self._probe(case)
        self.message = ""
        answer = self._run(case.command)
        if not case.is_ordered and "documents" in answer:
            answer["documents"].sort(key=_encoded)
        if case.probes:
            message, shown = self.message, self._probe(case)
            self.message = message
            if shown != self._untouched:
                self._prepared, answer["afterwards"] = None, bson.decode(shown, OPTIONS)["each"]
        return _encoded(answer)

    def _prepare(self, setup):
        is_plain = all("insert" in command for command in (*setup, *(self._last_setup or [{}])))
        for name in self._database.list_collection_names():
            if is_plain and any(command["insert"] == name for command in setup):
                self._database[name].delete_many({})
            elif not name.startswith("system."):
                self._database.drop_collection(name)
        for command in setup:
            assert "code" not in self._run(command), (command, self.message)
        self._prepared = self._last_setup = setup

    def _probe(self, case):
        answers = list(map(self._run, case.probes))
        for answer in answers:
            answer.get("documents", []).sort(key=_encoded)
        return _encoded({"each": answers})

    def _run(self, command):
        reply = self._send(
            command | {"$db": "admin" if next(iter(command), "") in _ON_ADMIN else "matrix"}
        )
        if not reply["ok"]:
            self.message = reply["errmsg"]
            return {"code": reply["code"]}
        answer = {name: reply[name] for name in _TELLING if name in reply}
        if "cursor" in reply:
            batch = reply["cursor"]["firstBatch"]
            answer["documents"] = [_without(it, _OF_THE_SERVER) for it in batch]
            if "listIndexes" in command or "listCollections" in command:
                answer["documents"] = [
                    _by_name(it) for it in answer["documents"] if it["name"] != "system.views"
                ]
        for error in reply.get("writeErrors", []):
            self.message = error["errmsg"]
            answer["code"] = error["code"]
        return settled(_with_one_nan(answer))

    def _send(self, command):
        """Send a bare OP_MSG, since the driver would stumble over some of the commands."""
        body = bson.encode(command, codec_options=OPTIONS)
        self._link.sendall(struct.pack("<iiiiIB", 21 + len(body), 1, 0, 2013, 0, 0) + body)
        (length,) = struct.unpack("<i", self._replies.read(4))
        return bson.decode(self._replies.read(length - 4)[17:], OPTIONS)


def _with_one_nan(value):
    """The sign of a NaN depends on the processor."""
    if isinstance(value, dict):
        return {name: _with_one_nan(child) for name, child in value.items()}
    if isinstance(value, list):
        return list(map(_with_one_nan, value))
    return math.nan if isinstance(value, float) and math.isnan(value) else value


def _by_name(description):
    """MongoDB lists the options in the order in which they were given."""
    options = {"options": _by_name(description["options"])} if "options" in description else {}
    return dict(sorted((description | options).items()))


def _without(document, names):
    return {name: value for name, value in document.items() if name not in names}


def _encoded(document):
    return bson.encode({"": document}, codec_options=OPTIONS)[6:-1]
