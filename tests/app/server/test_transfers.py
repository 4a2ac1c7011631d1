"""Transfers keep their total through kill -9. LODESTORE_KILLS sets how many kills there are."""

import itertools
import os
import random
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import httpx
import pytest

from app.admin import offline
from storage.engine.records import END
from storage.engine.store import Store
from tests.support.answers import find, ok
from tests.support.feeds import caught_up
from tests.support.server import wait_until
from tests.support.transfers import ACCOUNTS, BANKS, LEDGER, OPENING, TYPED, move

KILLS = int(os.environ.get("LODESTORE_KILLS", 9))
CLIENTS = 6


class Bank:
    def __init__(self, start):
        self._start = start
        self.server = start()
        self.stopping = threading.Event()
        self.acknowledged = []
        self.audits = 0
        self._numbers = itertools.count()
        client = self.server.client
        for name, schema in zip(BANKS, (TYPED, None), strict=True):
            path = f"/v1/collections/{name}"
            ok(client.put(path, json={"schema": schema}), 201)
            ok(client.post(f"{path}/indexes", json={"keys": {"sum": 1}}), 201)
            accounts = [
                {"_id": n, "n": n, "sum": OPENING} for n in range(ACCOUNTS) if BANKS[n % 2] == name
            ]
            ok(client.post(f"{path}/documents", json=accounts), 201)
        ok(client.put(LEDGER), 201)

    def insist(self, client, method, path, **request):
        """Repeat a request until some server answers it."""
        deadline = time.monotonic() + 60
        while time.monotonic() < deadline:
            with suppress(httpx.TransportError):
                response = client.request(method, self.server.url + path, **request)
                if response.status_code != 503:
                    return response
            time.sleep(0.02)
        raise AssertionError("the service did not come back")

    def transfer(self, seed):
        dice = random.Random(seed)
        with httpx.Client(trust_env=False) as client:
            while not self.stopping.is_set():
                number, amount = next(self._numbers), dice.randint(1, 60)
                payer, payee = dice.sample(range(ACCOUNTS), 2)
                entry = {"number": number, "payer": payer, "payee": payee, "amount": amount}
                operations = [
                    # It has no id of its own, so only the idempotency key keeps it from repeating.
                    {"op": "insert", "collection": "ledger", "document": entry},
                    move(payee, amount),
                    move(payer, -amount),
                ]
                request = {
                    "json": {"operations": operations},
                    "headers": {"Idempotency-Key": str(number)},
                }
                response = self.insist(client, "POST", "/v1/transaction", **request)
                if response.status_code == 200:
                    self.acknowledged.append(number)
                else:
                    assert response.json()["code"] == "expectation_failed", response.text

    def audit(self):
        """Read both collections from one snapshot, by a join."""
        join = {"$lookup": {"from": "plain", "pipeline": [], "as": "others"}}
        pipeline = [{"$group": {"_id": 0, "sum": {"$sum": "$sum"}}}, join]
        with httpx.Client(trust_env=False) as client:
            while not self.stopping.wait(0.01):
                answer = self.insist(
                    client, "POST", "/v1/collections/typed/aggregate", json={"pipeline": pipeline}
                )
                [both] = ok(answer)["documents"]
                assert (
                    both["sum"] + sum(other["sum"] for other in both["others"])
                    == ACCOUNTS * OPENING
                )
                self.audits += 1

    def kill(self, role, dice):
        if role == "everything":
            self.server.kill()
            self.server = self._start()
        else:
            wait_until(lambda: self.server.pids(role))
            with suppress(ProcessLookupError):
                os.kill(dice.choice(self.server.pids(role)), signal.SIGKILL)


def verify(folder, acknowledged):
    """Check that the balances are the ledger's, and that it has each acknowledged transfer once."""
    with closing(Store(folder)) as store, store.snapshot() as snapshot:
        typed, plain, ledger = (
            [records.decode(stored) for _, stored in records.walk(b"", END)]
            for records in map(snapshot.named, (*BANKS, "ledger"))
        )
    balances = dict.fromkeys(range(ACCOUNTS), OPENING)
    for entry in ledger:
        balances[entry["payer"]] -= entry["amount"]
        balances[entry["payee"]] += entry["amount"]
    assert {account["n"]: account["sum"] for account in typed + plain} == balances
    times = Counter(entry["number"] for entry in ledger)
    assert set(times.values()) == {1} and times.keys() >= set(acknowledged)
    assert not list(offline.check(folder))


@pytest.mark.slow
def test_transfers_keep_their_total(start, tmp_path):
    bank, dice = Bank(start), random.Random(0)
    _, token = caught_up(bank.server.client, LEDGER)
    with ThreadPoolExecutor(CLIENTS + 1) as pool, httpx.Client(trust_env=False) as admin:
        working = [
            pool.submit(bank.audit),
            *(pool.submit(bank.transfer, n) for n in range(CLIENTS)),
        ]
        try:
            for kill in range(KILLS):
                target = len(bank.acknowledged) + dice.randrange(5, 40)
                wait_until(
                    lambda n=target: len(bank.acknowledged) >= n or any(w.done() for w in working)
                )
                if kill % 8 == 0:
                    before, file = list(bank.acknowledged), tmp_path / "backup"
                    file.write_bytes(bank.insist(admin, "GET", "/v1/backup").content)
                    offline.restore(file, tmp_path / f"restored{kill}")
                    verify(tmp_path / f"restored{kill}", before)
                bank.kill(("writer", "worker", "everything")[kill % 3], dice)
        finally:
            bank.stopping.set()
        for work in working:
            work.result()
    with bank.server.connect() as client:
        numbers = [entry["number"] for entry in find(client, LEDGER)]
        fed = [change["document"]["number"] for change in caught_up(client, LEDGER, token)[0]]
    assert sorted(numbers) == sorted(fed) == sorted(bank.acknowledged)
    verify(bank.server.data, bank.acknowledged)
    assert bank.audits >= 1
    print(f"{len(numbers)} transfers and {bank.audits} audits through {KILLS} kills")
