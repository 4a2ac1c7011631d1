"""This module founds a cluster, or joins this node to one that exists.

The node that creates the stream is the founder. If its data folder already holds data, that data is
the *seed*: the starting state of the cluster, which the other nodes fetch.
"""

import asyncio
import logging
import secrets
from time import monotonic
from typing import Any

from app.cluster.jetstream.connection import Denied, NatsConnection, Unavailable
from app.cluster.jetstream.log import Log, Rejected
from app.cluster.preflight import check_servers
from app.cluster.replica import Replica
from app.settings import Settings
from schemas.errors import Failure
from schemas.placement import MAIN
from storage.engine.catalog import save_stamp
from storage.engine.environment import Stamp

_RETRY_SECONDS = 0.2
_REMIND_SECONDS = 10
#: A node without data waits this long before it creates a missing stream, so that a node that has a
#: seed can create the stream first.
_ABSENCE_SECONDS = 1.5
#: NATS may be unable to place the replicas for this long, while its servers find each other.
_PLACEMENT_SECONDS = 20
_NOT_CLUSTERED = 10074
_NO_PLACE = (10005, 10023)

_logger = logging.getLogger("lodestore")


async def join(
    settings: Settings, connection: NatsConnection, log: Log, replica: Replica
) -> tuple[str, str]:
    """Wait for NATS, found or join this node's group, and return the group's id and the cluster's.

    If the local data has not been marked with the first id on return, the node must fetch a peer's copy.
    """
    reminded, unplaced = monotonic(), None
    founding = secrets.token_hex(8)  # The id is always new: other folders may hold an old one.
    while True:
        try:
            await check_servers(settings, connection)
            main = "" if settings.group == MAIN else await main_id(connection)
            config = await _stream(settings, log, replica, founding, main)
            break
        except Denied as error:
            raise Failure(f"Cannot connect to the NATS server {error}.") from None
        except Unavailable as error:
            code = error.code if isinstance(error, Rejected) else None
            unplaced = (unplaced or monotonic()) if code in _NO_PLACE else None
            if code == _NOT_CLUSTERED or (unplaced and monotonic() > unplaced + _PLACEMENT_SECONDS):
                await _unmark(replica, founding)
                raise Failure(
                    f"To tolerate {settings.tolerate} takes {2 * settings.tolerate + 1} NATS servers "
                    f"in one cluster, and NATS says: {error}."
                ) from None
            if monotonic() > reminded + _REMIND_SECONDS:
                reminded = monotonic()
                _logger.warning("Waiting for NATS JetStream: %s.", error)
        await asyncio.sleep(_RETRY_SECONDS)

    state, metadata = replica.state, config.get("metadata", {})
    cluster = str(metadata.get("cluster", ""))
    if not cluster.isalnum() or config.get("persist_mode", "default") != "default":
        raise Failure(f"The stream {log.stream} on these NATS servers was not made by Lodestore.")
    if main not in ("", metadata.get("main")):
        raise Failure(
            f"The stream {log.stream} belongs to an earlier cluster: delete it, or name another group."
        )
    if (tolerated := config["num_replicas"] // 2) != settings.tolerate:
        raise Failure(
            f"This {'group' if main else 'cluster'} tolerates {tolerated}, "
            f"so start with --tolerate {tolerated}."
        )
    if state.cluster != cluster and state.revision:
        owner = "a single node" if state.cluster in ("", founding) else "another cluster or group"
        await _unmark(replica, founding)
        raise Failure(
            f"{settings.data} holds the data of {owner}, and this cluster has its own: "
            "start this node on an empty folder."
        )
    if not state.revision and metadata.get("seeded") == "0":
        await _mark(replica, cluster)
    return cluster, main or cluster


async def main_id(connection: NatsConnection) -> str:
    """Return the id of the log of `main`, which is also the whole cluster's."""
    if (info := await Log(connection, MAIN).describe()) is None:
        raise Unavailable("no node of the group main has founded the cluster yet")
    return str(info["config"].get("metadata", {}).get("cluster", ""))


async def _stream(
    settings: Settings, log: Log, replica: Replica, cluster: str, main: str
) -> dict[str, Any]:
    state, since = replica.state, monotonic()
    seeds = state.revision > 0 and not state.position
    if seeds and main:
        raise Failure(
            "Only the group main can begin with data, so start this node on an empty folder."
        )
    while (info := await log.describe()) is None:
        if not seeds and monotonic() < since + _ABSENCE_SECONDS:
            await asyncio.sleep(_RETRY_SECONDS)
        elif state.position:
            raise Failure(
                f"{settings.data} belongs to another cluster, or to one whose log these NATS servers "
                "have lost. To found a new cluster with its data, restore a backup of it."
            )
        else:
            # Mark the seed first, so that a crash cannot leave a stream whose seed lacks its id.
            if seeds:
                await _mark(replica, cluster)
            await log.create(cluster, 2 * settings.tolerate + 1, seeds, main)
    return dict(info["config"])


async def _mark(replica: Replica, cluster: str) -> None:
    async with replica.lock:
        with replica.store.begin() as transaction:
            transaction.state.cluster = cluster
            if not transaction.state.revision:  # Every node must use the same epoch in its ETags.
                save_stamp(transaction.txn, Stamp(cluster[:8], 0))
            replica.store.commit_local(transaction)
        replica.state = transaction.state


async def _unmark(replica: Replica, founding: str) -> None:
    """If this node failed to found a cluster, remove the cluster's id from its data."""
    if replica.state.cluster == founding:
        await _mark(replica, "")
