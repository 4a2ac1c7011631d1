"""What a program may rely on in an answer."""

import json
import re
from http.client import HTTPConnection, IncompleteRead

from tests.releases.episodes import LAST_ETAG

HEADERS = ("content-type", "location", "allow", "preference-applied", "retry-after")
#: Sentences for people, and figures that follow from the format of the data.
UNPROMISED = ("detail", "title", "bytes", "seconds")
_ETAG = re.compile(r'\\"[0-9a-f]+-[0-9a-f]+\\"')
_NEW_ID = re.compile(r"\b0[0-9a-f]{29}\b")


class Caller:
    """Sends requests to one server."""

    def __init__(self, server):
        self._connection = HTTPConnection("127.0.0.1", server.port, timeout=60)
        self._etag = '"none"'

    def close(self):
        self._connection.close()

    def answer(self, request):
        """Return the status, the headers and the body, less what differs from run to run."""
        headers = {n: self._etag if value == LAST_ETAG else value for n, value in request.headers}
        self._connection.request(request.method, request.path, request.body, headers)
        response = self._connection.getresponse()
        try:
            text = _steady(response.read().decode())
        except IncompleteRead:
            self._connection.close()
            text = "<cut short>"
        self._etag = response.getheader("etag", self._etag)
        answer = {name: _steady(response.getheader(name, "")) for name in HEADERS}
        answer |= {"status": response.status, "etag": "etag" in response.headers}
        if not text.startswith("{") or answer["etag"] or "/export" in request.path:
            return answer | {"text": text}
        # Numbers are kept as they were spelt, and members in their order.
        members = json.loads(text, parse_float=_spelt, object_pairs_hook=_members)
        answer |= {f"body.{name}": value for name, value in members}
        if answer.get("body.next"):
            cursor, answer["body.next"] = answer["body.next"], True
            if "cursor" not in (query := json.loads(request.body or b'{"cursor": 0}')):
                following = json.dumps(query | {"cursor": cursor}).encode()
                answer["next page"] = self.answer(request._replace(body=following))
        return answer


def differences(released, current):
    """Return the parts of a release's answer that have changed.

    An answer may gain members, and a route may gain methods.
    """
    changed = {
        name: (value, current.get(name))
        for name, value in released.items()
        if current.get(name) != value
    }
    if released["allow"] and set(released["allow"].split(", ")) < set(current["allow"].split(", ")):
        del changed["allow"]
    return changed


def _spelt(number):
    return "number", number


def _members(pairs):
    return [(name, value) for name, value in pairs if name not in UNPROMISED]


def _steady(text):
    return _NEW_ID.sub("<id>", _ETAG.sub("<etag>", text))
