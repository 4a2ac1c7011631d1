"""Histories and transfers survive faults while slots move, and fail without their fences."""

import random
import sys
import threading
import time
from contextlib import contextmanager, suppress

import httpx
import pytest

from loadtests.nats import install
from tests.app.cluster.support import porcupine
from tests.app.cluster.support.bank import Bank
from tests.app.cluster.support.copies import assert_equal_and_sound
from tests.app.cluster.support.faults import killed, paused
from tests.app.cluster.support.harness import PATIENCE, Cluster
from tests.app.cluster.support.history import History
from tests.app.cluster.support.network import make_hosts, run_isolated
from tests.app.cluster.support.spread import race
from tests.app.cluster.support.workload import (
    IMPATIENT,
    SEED,
    Unapplied,
    Unknown,
    attempt,
    create,
)
from tests.app.cluster.test_partitions import isolated
from tests.support.answers import find, ok, transact
from tests.support.forms import SHORT
from tests.support.server import wait_until

pytestmark = pytest.mark.cluster

SHARDED = {"sharded": True}
GROUPS = ("main", "a", "b")
ROUNDS = 1 if SHORT else 3

#: This has a coordinator die, or stall, just before or after it sends the nth command of some kind.
STUMBLING = """
import asyncio, os, pathlib
from app.service.groups.host import Host
send, orders = Host.send, pathlib.Path(__file__).with_name("orders")

async def stumble(now, request, sent=[]):
    order = orders.read_text().split() if orders.exists() else []
    if order[1:3] == [now, type(request.command).__name__]:
        sent.append(request)
        if len(sent) == int(order[3]):
            orders.unlink()
            sent.clear()
            os._exit(1) if order[0] == "die" else await asyncio.sleep(4)

async def stumbling(host, group, request):
    await stumble("before", request)
    outcome = await send(host, group, request)
    await stumble("after", request)
    return outcome

Host.send = stumbling
"""
WITHOUT = {
    "ownership": "from storage.write import fence\nfence.require_owned = lambda *_: None\n",
    "locks": "from storage.write import fence\nfence.is_free = lambda *_: True\n",
    "the decider's fence": (
        "from storage.write.commands import phases\ndecide = phases.decide\n"
        "phases.decide = lambda transaction, id, seen, others: decide(transaction, id, 1 << 62, others)\n"
    ),
}


def small(folder, patch):
    (folder / "sitecustomize.py").write_text(patch)
    return Cluster(folder, tolerate=0, nodes=1, env={"PYTHONPATH": str(folder)}, groups=GROUPS[1:])


def large(folder, **options):
    return Cluster(folder, nodes=2, flags=IMPATIENT, groups=GROUPS[1:], **options)


@contextmanager
def moving(cluster):
    """Drain a group and let it fill again, over and over. Yield a list that counts the turns."""
    stopping, turns = threading.Event(), []
    client = cluster.nodes[0].connect(cluster.env.get("LODESTORE_ADMIN_KEY"))

    def turn():
        dice = random.Random(SEED)
        while not stopping.wait(0.1):
            with suppress(Unapplied, Unknown):
                url = f"{dice.choice(cluster.running).url}/v1/cluster"
                if not ok(attempt(client, "GET", url))["moves"]:
                    body = {"draining": len(turns) % 2 == 0}
                    turns.append(ok(attempt(client, "PATCH", f"{url}/groups/b", json=body)))

    thread = threading.Thread(target=turn)
    thread.start()
    try:
        yield turns
    finally:
        stopping.set()
        thread.join()
    cluster.settle()


def crashes(cluster, dice):
    yield killed(cluster, cluster.leading_node("b"))
    if SHORT:
        return
    yield paused(cluster.leading_node(dice.choice(GROUPS[:2])))
    yield killed(cluster, cluster.leading_node(dice.choice(GROUPS[:2])), cluster.log_leader("a"))
    yield paused(cluster.log_leader("b"))
    yield paused(cluster.leading_node("b"))


def partitions(cluster, dice):
    yield isolated(cluster, cluster.leading_node("b").host)
    yield isolated(cluster, cluster.log_leader(dice.choice(GROUPS)).host)


def endure(cluster, faults):
    dice, history, bank = (
        random.Random(SEED),
        History(cluster, placement=SHARDED),
        Bank(cluster, SHARDED),
    )
    if SHORT:  # Other tests run beside this one, and leave it too little time for the whole load.
        history.rest_seconds, bank.rest_seconds = 0.2, 4
    with history, bank, moving(cluster) as turns:
        history.advance(on=cluster.nodes)
        for _ in range(ROUNDS):
            for fault in faults(cluster, dice):
                before = len(turns)
                history.endure(fault)
                bank.advance(3 if SHORT else 10)
                wait_until(lambda: len(turns) > before, PATIENCE)  # noqa: B023
    assert history.verdict() == "Ok"
    bank.audit()
    print(f"{len(turns)} drains and refills")


def test_histories_and_transfers_survive_kills_and_pauses_while_slots_move(tmp_path):
    with large(tmp_path) as cluster:
        endure(cluster, crashes)


@pytest.mark.long
def test_histories_and_transfers_survive_partitions_while_slots_move(tmp_path):
    install()  # Nothing can be fetched from inside.
    porcupine.build()
    run_isolated(__name__, tmp_path, seconds=1500)


def test_a_history_is_not_linearizable_without_the_check_of_ownership(tmp_path):
    with small(tmp_path, WITHOUT["ownership"]) as cluster:
        history = History(cluster, placement=SHARDED, ballast=30_000, kinds=("read", "write"))
        with history:
            ok(cluster.nodes[0].client.patch("/v1/cluster/groups/b", json={"draining": True}))
            cluster.settle()
            history.advance(30)
        assert (
            porcupine.verdict([it for it in history.operations if it["outcome"] == "done"])
            == "Illegal"
        )


def open_accounts(cluster):
    return create(
        cluster.nodes[0], "accounts", [{"_id": n, "sum": 0} for n in range(12)], placement=SHARDED
    )


def pay_all(client, path, **options):
    """One account pays each of the others, so every group takes part."""
    changes = [{"id": n, "update": {"$inc": {"sum": 1 if n else -11}}} for n in range(12)]
    return transact(
        client, *({"op": "update", "collection": path, **it} for it in changes), **options
    )


def sums(cluster, path):
    return [it["sum"] for it in find(cluster.nodes[0].client, path)]


def test_a_coordinator_that_dies_at_any_step_leaves_all_or_nothing_and_no_lock(tmp_path):
    steps = {
        "before Prepare 1": 0, "after Prepare 1": 0, "after Prepare 2": 0, "before Decide 1": 0,
        "after Decide 1": 1, "before Finish 2": 1, "after Finish 1": 1, "after Finish 2": 1,
    }  # fmt: skip
    with small(tmp_path, STUMBLING) as cluster:
        path, coordinator, other = open_accounts(cluster), cluster.nodes[1], cluster.nodes[2]
        for paid, (step, committed) in enumerate(steps.items()):
            headers = {"Idempotency-Key": step}
            time.sleep(1.5)  # The decider retires its decisions, which takes a `Finish` too.
            (tmp_path / "orders").write_text(f"die {step}")
            with pytest.raises(httpx.TransportError):
                pay_all(coordinator.client, path, headers=headers)
            assert sums(cluster, path) == [-11 * (paid + committed)] + [paid + committed] * 11, step
            ok(pay_all(other.client, path, headers=headers))
            assert sums(cluster, path)[1] == paid + 1
        assert_equal_and_sound(cluster)


@pytest.mark.parametrize("is_fenced", [True, pytest.param(False, marks=pytest.mark.long)])
def test_a_coordinator_that_stalls_cannot_commit_what_others_have_given_up(tmp_path, is_fenced):
    with small(tmp_path, STUMBLING + WITHOUT["the decider's fence"] * (not is_fenced)) as cluster:
        path = open_accounts(cluster)
        (tmp_path / "orders").write_text("stall before Decide 1")
        ok(pay_all(cluster.nodes[1].client, path))
        assert (sums(cluster, path) == [-11] + [1] * 11) == is_fenced


@pytest.mark.parametrize("is_fenced", [True, pytest.param(False, marks=pytest.mark.long)])
def test_rival_transfers_keep_their_total_only_with_the_locks(tmp_path, is_fenced):
    with small(tmp_path, WITHOUT["locks"] * (not is_fenced)) as cluster:
        path = open_accounts(cluster)

        def pay(number, client):
            dice = random.Random(number)
            for _ in range(60):
                changes = zip(dice.sample(range(12), 2), (1, -1), strict=True)
                updates = (
                    {"id": id, "update": {"$inc": {"sum": by * (number + 1)}}} for id, by in changes
                )
                ok(
                    transact(
                        client, *({"op": "update", "collection": path, **it} for it in updates)
                    )
                )

        race([node.connect() for node in cluster.nodes * 3], pay)
        assert (sum(sums(cluster, path)) == 0) == is_fenced


if __name__ == "__main__":
    with large(
        sys.argv[1], env={"LODESTORE_ADMIN_KEY": "the-key-of-the-test"}, hosts=make_hosts(3)
    ) as running:
        endure(running, partitions)
