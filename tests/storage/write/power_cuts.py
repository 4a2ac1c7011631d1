"""One trial of power cuts: write, cut, recover, write again, and so on.

`python -m tests.storage.write.power_cuts FOLDER TRIALS [SABOTAGE]` runs trials in a process of their
own, since LMDB may crash on the files that a sabotaged engine leaves.
"""

import math
import random
import shutil
import sys
from collections import Counter
from contextlib import ExitStack, closing
from pathlib import Path
from unittest.mock import patch

from app.admin import offline
from app.admin.folder import open_for_writing
from schemas.indexes import CreateIndex
from storage.engine import disk
from storage.engine.journal import Journal
from storage.engine.records import END
from storage.engine.store import Store
from storage.write import checkpoint, maintenance
from storage.write.commands.indexes import DeclareIndex
from storage.write.commands.target import pack_request
from storage.write.commands.transact import Transact
from storage.write.limits import Limits
from storage.write.outcomes import result_of
from storage.write.store import WritableStore
from tests.storage.write.disk import Disk
from tests.support.stores import TARGETS, create, kill, run

#: Small enough that segments are started and deleted, and checkpoints are taken, all the time.
LIMITS = Limits(log_bytes=100_000)
MAP_BYTES = 16 << 20
CUTS = 3


def _unpinned(begin):
    def begin_and_unpin(self, clean=False):
        begin(self, clean)
        self._running[0].txn.abort()

    return begin_and_unpin


#: Each takes out one of the three things that durability rests on.
SABOTAGES = {
    "journal-sync": patch.object(Journal, "sync", lambda self: None),
    "pin": patch.object(
        checkpoint.Checkpointer, "_begin", _unpinned(checkpoint.Checkpointer._begin)
    ),
    "saved-pages": patch.object(checkpoint, "roll_back", lambda folder: None),
}


class Trial:
    def __init__(self, seed, scratch, tally):
        self._dice, self._scratch, self._tally = random.Random(seed), scratch, tally
        #: With relaxed syncing, a write is safe only once a sync has followed it.
        self._relaxed = self._dice.random() < 0.2
        #: The contents after each transaction that was begun, and the place of the last safe one.
        self._states, self._safe = [{}], 0
        self._activity, self._is_merging = "", False

    def run(self):
        folder = self._scratch / "0"
        folder.mkdir()
        with closing(create(folder, LIMITS, map_bytes=MAP_BYTES)) as store:
            for target in TARGETS.values():
                run(store, DeclareIndex(target, CreateIndex(keys={"region": 1}).definition()))
            run(store, DeclareIndex(TARGETS["plain"], CreateIndex(keys={"tags": 1}).definition()))
        for number in range(1, CUTS + 1):
            self._until_cut(folder, folder := self._scratch / str(number))
        assert list(offline.check(folder)) == []
        with closing(Store(folder)) as store:
            self._verify(store)

    def _until_cut(self, folder, image):
        dice, kept = self._dice, []
        moments = [dice.randrange(1, dice.choice([30, 150, 400]))]

        def on_moment():
            moments[0] -= 1
            if moments[0] == 0:
                simulated.cut_power(image)
                kept.append((list(self._states), self._safe))
                self._tally.update([self._activity] + ["merge"] * self._is_merging)

        with (
            closing(Disk(folder, dice)) as simulated,
            patch.object(disk, "sync", simulated.sync),
            patch.object(maintenance, "_TREE_STEP_BYTES", 5_000),
            patch.object(checkpoint, "ThreadPoolExecutor", simulated.executor),
        ):
            simulated.on_moment, self._activity = on_moment, "recovery"
            with closing(open_for_writing(folder, LIMITS, MAP_BYTES)) as store:
                self._verify(store)
            store = self._open(folder)
            while not kept:
                store = self._step(store, simulated)
                simulated.moment()
            kill(store)
        [(self._states, self._safe)] = kept

    def _open(self, folder):
        return WritableStore(folder, LIMITS, MAP_BYTES, math.inf if self._relaxed else 0)

    def _step(self, store, simulated):
        choices = {"commit": 50, "checkpoint": 30, "maintenance": 10, "sync": 5, "restart": 2}
        [self._activity] = self._dice.choices(list(choices), list(choices.values()))
        with store.snapshot() as snapshot:
            self._is_merging = snapshot.named("plain").kernel.size(1)[1] > 1
        match self._activity:
            case "commit":
                self._commit(store)
            case "checkpoint":
                simulated.advance()
            case "maintenance":
                store.busy_at = self._dice.choice([math.inf, -math.inf])
                maintenance.step(store)
                store.tick()
            case "sync":
                store.journal.sync()
                self._safe = len(self._states) - 1
            case "restart":
                (kill if self._dice.random() < 0.7 else WritableStore.close)(store)
                return self._open(store.environment.folder)
        return store

    def _commit(self, store):
        dice, state, operations = self._dice, dict(self._states[-1]), []
        for _ in range(dice.randint(2, 6)):
            name, id = dice.choice(list(TARGETS)), f"10.0.{dice.randrange(30)}.0/24"
            if dice.random() < 0.2:
                operations.append({"op": "delete", "collection": name, "id": id})
                state.pop((name, id), None)
                continue
            document = {"cidr": id, "region": f"r{dice.getrandbits(40)}"}
            if name == "plain":
                document["text"] = dice.randbytes(dice.choice([9, 9, 9, 900, 4000, 35_000])).hex()
                # These entries are scattered, so they make runs, which are then merged.
                document["tags"] = [dice.randbytes(50).hex() for _ in range(dice.choice([0, 25]))]
            operations.append({"op": "replace", "collection": name, "id": id, "document": document})
            state[name, id] = document["region"], document.get("text")
        self._states.append(state)
        result_of(*run(store, Transact(pack_request(operations), 1 << 30)))
        if not self._relaxed:
            self._safe = len(self._states) - 1

    def _verify(self, store):
        """The data is what some whole transaction left, and that is not before the last safe one."""
        with store.snapshot() as snapshot:
            found = {
                (name, str(document["_id"])): (document["region"], document.get("text"))
                for name in TARGETS
                for _, stored in snapshot.named(name).walk(b"", END)
                for document in [snapshot.named(name).decode(stored)]
            }
        assert found in self._states, "a transaction is half applied"
        assert found in self._states[self._safe :], "an answered write is lost"
        self._states, self._safe = [found], 0


def run_trials(folder, seeds):
    """Return how many cuts came during each activity."""
    tally = Counter()
    for seed in seeds:
        (scratch := folder / str(seed)).mkdir()
        print(f"trial {seed}", flush=True)
        Trial(seed, scratch, tally).run()
        shutil.rmtree(scratch)
    return tally


if __name__ == "__main__":
    with ExitStack() as stack:
        for name in sys.argv[3:]:
            stack.enter_context(SABOTAGES[name])
        print(run_trials(Path(sys.argv[1]), range(int(sys.argv[2]))))
