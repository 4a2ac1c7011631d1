"""Transfers between accounts, each with an entry in a ledger that shows how often it was applied."""

import itertools
from collections import Counter

from tests.app.cluster.support.copies import assert_equal_and_sound
from tests.app.cluster.support.harness import PATIENCE
from tests.app.cluster.support.workload import Unapplied, Unknown, Workload, attempt, create, insist
from tests.support.answers import find, refused
from tests.support.server import wait_until
from tests.support.transfers import ACCOUNTS, BANKS, LEDGER, OPENING, TYPED, move


class Bank(Workload):
    def __init__(self, cluster, placement=None):
        super().__init__(cluster)
        #: What the client of each transfer was told: "done", "unapplied" or "unknown".
        self.told = {}
        self._numbers = itertools.count()
        node = cluster.nodes[0]
        for name, schema in zip(BANKS, (TYPED, None), strict=True):
            numbers = [n for n in range(ACCOUNTS) if BANKS[n % 2] == name]
            accounts = [{"_id": n, "n": n, "sum": OPENING} for n in numbers]
            path = create(node, name, accounts, schema=schema, placement=placement)
            index = {"keys": {"sum": 1}}
            assert insist(node.client, "POST", f"{path}/indexes", json=index).is_success
        create(node, "ledger", placement=placement)

    def steps(self):
        return [self.transfer_once, self.transfer_with_retries]

    def _draw(self, dice):
        number, amount = next(self._numbers), dice.randint(1, 60)
        payer, payee = dice.sample(range(ACCOUNTS), 2)
        # It has no id of its own, so nothing in the data keeps it from being stored twice.
        entry = {"number": number, "payer": payer, "payee": payee, "amount": amount}
        insert = {"op": "insert", "collection": "ledger", "document": entry}
        return number, {"operations": [insert, move(payee, amount), move(payer, -amount)]}

    def _settle(self, number, node, response):
        if response.status_code == 200:
            self.told[number] = "done"
            self.written[node] += 1
        else:
            refused(response, 409, "expectation_failed")
            self.told[number] = "unapplied"

    def transfer_once(self, _, node, client, dice):
        number, body = self._draw(dice)
        try:
            self._settle(number, node, attempt(client, "POST", "/v1/transaction", json=body))
        except (Unapplied, Unknown) as error:
            self.told[number] = "unknown" if isinstance(error, Unknown) else "unapplied"
            raise

    def transfer_with_retries(self, _, node, client, dice):
        """Go from node to node until one answers. Sometimes ask again, as if the answer was lost."""
        number, body = self._draw(dice)
        request = {"json": body, "headers": {"Idempotency-Key": str(number)}}
        nodes = self.cluster.nodes
        turns = itertools.islice(itertools.cycle(nodes), nodes.index(node), None)

        def ask_the_next():
            asked = next(turns)
            try:
                return asked, attempt(client, "POST", f"{asked.url}/v1/transaction", **request)
            except (Unapplied, Unknown):
                return None

        asked, response = wait_until(ask_the_next, PATIENCE)
        self._settle(number, asked, response)
        if response.status_code == 200 and dice.random() < 0.25:
            _, repeated = wait_until(ask_the_next, PATIENCE)
            assert repeated.json() == response.json()

    def audit(self):
        """The ledger agrees with what clients were told, and with the balances, on every copy."""
        assert_equal_and_sound(self.cluster)
        client = self.cluster.nodes[0].client
        client.params = {"consistency": "local"}
        ledger = find(client, LEDGER)
        accounts = [each for name in BANKS for each in find(client, f"/v1/collections/{name}")]
        client.params = {}

        times = Counter(entry["number"] for entry in ledger)
        allowed = {"done": (1,), "unapplied": (0,), "unknown": (0, 1)}
        wrong = {
            n: (told, times[n]) for n, told in self.told.items() if times[n] not in allowed[told]
        }
        assert not wrong, wrong
        balances = dict.fromkeys(range(ACCOUNTS), OPENING)
        for entry in ledger:
            balances[entry["payer"]] -= entry["amount"]
            balances[entry["payee"]] += entry["amount"]
        assert {account["n"]: account["sum"] for account in accounts} == balances
        print(f"{len(ledger)} transfers in the ledger, of {dict(Counter(self.told.values()))}")
