"""Reads, writes, compare-and-sets and transactions on registers, recorded for Porcupine.

A register is a document, and no value is written twice. `checker/main.go` has the model.
"""

import itertools
import json
import time
from collections import Counter
from contextlib import contextmanager, suppress
from functools import partial

from tests.app.cluster.support import porcupine
from tests.app.cluster.support.harness import PATIENCE
from tests.app.cluster.support.workload import Unapplied, Unknown, Workload, attempt, create, insist
from tests.support.answers import ok, refused
from tests.support.feeds import events
from tests.support.server import wait_until

GROUPS, KEYS = 3, 3
NAME = "registers"


def register(group, key, value=0):
    return {"_id": f"{group}-{key}", "group": group, "key": key, "value": value}


class History(Workload):
    def __init__(self, cluster, barrier=True, placement=None, ballast=2500, kinds=None):
        """With a `placement`, `ballast` other documents make each move take several steps."""
        super().__init__(cluster)
        self._is_placed, self._kinds = bool(placement), kinds
        self.operations = []
        self._reading = {} if barrier else {"consistency": "local"}
        self._values = itertools.count(1)
        #: The value and ETag last seen of each register: what a compare-and-set will expect.
        self._seen = {}
        registers = [register(group, key) for group in range(GROUPS) for key in range(KEYS)]
        others = [
            {"_id": f"{n % GROUPS}-{n % KEYS}.{n}"} for n in range(ballast if placement else 0)
        ]
        self._path = create(cluster.nodes[0], NAME, registers + others, placement=placement)
        self._start = self._feed()[-1][0]
        cluster.converge()

    def steps(self):
        # Each node has a client that only reads, and so is not held up by a write that hangs.
        if self._kinds:
            return [self._one_of([getattr(self, kind) for kind in self._kinds])] * 2
        reads = [self.read, self.read_group]
        everything = [*reads, self.write, self.swap_by_etag, self.swap_by_filter, self.transact]
        return [self._one_of(reads), self._one_of(everything), self._one_of(everything)]

    def _one_of(self, kinds):
        def step(number, node, client, dice):
            kind, group = dice.choice(kinds), dice.randrange(GROUPS)
            with self._recorded(number, kind, group) as operation:
                kind(client, operation, *dice.sample(range(KEYS), KEYS))
            self.written[node] += "write" in operation and operation["outcome"] == "done"

        return step

    @contextmanager
    def _recorded(self, number, kind, group):
        operation = {"client": number, "kind": kind.__name__, "group": group, "outcome": "done"}
        operation["call"] = time.monotonic_ns()
        try:
            yield operation
        except (Unapplied, Unknown) as error:
            operation["outcome"] = "unknown" if isinstance(error, Unknown) else "unapplied"
            raise
        finally:
            operation["return"] = time.monotonic_ns()
            if self._is_placed and kind == self.read_group and "saw" in operation:
                # Outside a transaction, each group is read at a moment of its own.
                self.operations += (
                    operation | {"saw": dict([it])} for it in operation["saw"].items()
                )
            else:
                self.operations.append(operation)

    def _url(self, operation, key):
        return f"{self._path}/documents/{operation['group']}-{key}"

    def _last_seen(self, operation, key):
        return self._seen.get((operation["group"], key), (-1, '"none"'))

    def _note(self, response):
        assert response.is_success, response.text
        document = response.json()
        self._seen[document["group"], document["key"]] = document["value"], response.headers["etag"]
        return document["value"]

    def _new(self, operation, key):
        """Return a register's next document, and record the intent to write it."""
        value = operation.setdefault("write", {})[key] = next(self._values)
        return register(operation["group"], key, value)

    def read(self, client, operation, key, *_):
        response = attempt(client, "GET", self._url(operation, key), params=self._reading)
        operation["saw"] = {key: self._note(response)}

    def read_group(self, client, operation, *_):
        query = {"filter": {"group": operation["group"]}}
        page = ok(attempt(client, "POST", f"{self._path}/find", json=query, params=self._reading))
        operation["saw"] = {document["key"]: document["value"] for document in page["documents"]}
        assert len(operation["saw"]) == KEYS, page

    def write(self, client, operation, key, *_):
        document = self._new(operation, key)
        self._note(attempt(client, "PUT", self._url(operation, key), json=document))

    def swap_by_etag(self, client, operation, key, *_):
        value, etag = self._last_seen(operation, key)
        operation["expect"] = {key: value}
        request = {"json": self._new(operation, key), "headers": {"If-Match": etag}}
        response = attempt(client, "PUT", self._url(operation, key), **request)
        if response.status_code == 412:  # A document's ETag also changes when it moves.
            operation["outcome"] = "unapplied" if self._is_placed else "refused"
        else:
            self._note(response)

    def _guarded_update(self, operation, key):
        value, _ = self._last_seen(operation, key)
        operation["expect"] = {key: value}
        new = self._new(operation, key)
        return {
            "filter": {"_id": new["_id"], "value": value},
            "update": {"$set": {"value": new["value"]}},
        }

    def swap_by_filter(self, client, operation, key, *_):
        update = self._guarded_update(operation, key)
        if not ok(attempt(client, "POST", f"{self._path}/update", json=update))["matched"]:
            operation["outcome"] = "refused"

    def transact(self, client, operation, read, written, swapped):
        """Read one register, write another, and swap the third or else undo it all."""
        new = self._new(operation, written)
        parts = [
            {"op": "get", "id": register(operation["group"], read)["_id"]},
            {"op": "replace", "id": new["_id"], "document": new},
            {"op": "update", "expect": 1, **self._guarded_update(operation, swapped)},
        ]
        body = {"operations": [{"collection": NAME, **part} for part in parts]}
        response = attempt(client, "POST", "/v1/transaction", json=body)
        if response.status_code == 409:
            refused(response, 409, "expectation_failed")
            operation["outcome"] = "refused"
        else:
            operation["saw"] = {read: ok(response)["results"][0]["value"]}

    def _feed(self, **options):
        client, options = self.cluster.nodes[0].client, {"follow": "false", **options}
        response = insist(client, "GET", f"{self._path}/changes", params=options)
        assert response.status_code == 200, response.text
        return list(events(response.text.splitlines()))

    def _read_everything(self):
        def has_read(node, group):
            with suppress(Unapplied, Unknown), self._recorded(0, self.read_group, group) as read:
                self.read_group(node.client, read)
            return read["outcome"] == "done"

        # A server that has just come back may yet call an election, and reads are refused during one.
        for node, group in itertools.product(self.cluster.nodes, range(GROUPS)):
            wait_until(partial(has_read, node, group), PATIENCE)

    def _landed(self):
        """Return the values in the change feed, which must agree with what clients were told."""
        changes = [change for _, change in self._feed(after=self._start) if change]
        times = Counter(change["document"]["value"] for change in changes)
        for operation in self.operations:
            allowed = {"done": [{1}], "unknown": [{0}, {1}]}.get(operation["outcome"], [{0}])
            if "write" in operation:
                assert {times[value] for value in operation["write"].values()} in allowed, operation
        return times.keys()

    def verdict(self, draw=True):
        """Read every node once more, and return Porcupine's verdict on the whole history."""
        self.cluster.converge()
        self._read_everything()
        landed = self._landed()
        # Each unknown write doubles the search. To leave one out is to rule that it never took
        # effect, which can only make the check harder to pass.
        checked = [
            operation
            for operation in self.operations
            if operation["outcome"] in ("done", "refused")
            or landed & operation.get("write", {}).values()
        ]
        kinds = {operation["kind"] for operation in checked if operation["outcome"] == "done"}
        outcomes = Counter(operation["outcome"] for operation in self.operations)
        assert len(kinds) == 6 and outcomes["refused"], (kinds, outcomes)

        folder = self.cluster.folder
        (folder / "history.json").write_text(json.dumps(self.operations))
        print(f"Checking {len(checked)} operations of {dict(outcomes)}, in {folder}")
        return porcupine.verdict(checked, folder / "history.html" if draw else "")
