"""This module removes a NATS server for good, so that its replica of the log moves to a spare.

NATS removes whichever server it is told to, even if that leaves the log short of a replica or
without a quorum. So this module surveys the servers first, and refuses any such removal.
"""

import asyncio
import json
import logging
import ssl
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from app.cluster.jetstream.connection import Denied, NatsConnection, Unavailable
from app.cluster.jetstream.log import STREAM
from app.cluster.jetstream.natsconf import REPORT
from schemas.errors import Failure

_CHANGE_IN_PROGRESS = 10202
_SURVEY_SECONDS = 1
_RETRY_SECONDS = 0.1
_CONNECT_SECONDS = 4
#: This wait is long enough for the elections that follow a server's death.
_SETTLE_SECONDS = 20
_JOIN_SECONDS = 12
_COPY_SECONDS = 60


@dataclass(frozen=True)
class Replicas:
    holders: set[str]
    """The holders are the servers that have a replica of the log."""
    current: set[str]
    """The current servers are the holders that are running and have caught up."""


@dataclass(frozen=True)
class Survey:
    members: set[str]
    """The members are all the servers of the NATS cluster, whether or not they are running."""
    running: set[str]
    logs: dict[str, Replicas]
    """These are the logs that have a leader, by the names of their streams."""

    def check_retirable(self, name: str) -> None:
        if name not in self.members:
            known = ", ".join(sorted(self.members))
            raise Failure(f"No NATS server has that name; the cluster has {known}.")
        for log in (it for it in self.logs.values() if name in it.holders):
            if not (self.members & self.running) - log.holders:
                raise Failure(
                    f"There is no running spare to take the replica on {name};"
                    " make one with `lodestore cluster spare`."
                )
            if len(log.current - {name}) <= len(log.holders) // 2:
                raise Failure(
                    f"Without {name}, too few replicas of the log are current for a quorum."
                )


async def retire(
    name: str, urls: Sequence[str], authority: Path | None, streams: Sequence[str] = ()
) -> str:
    """Remove a server, and return a sentence that says what became of its replicas.

    Each of `streams` must have a leader, since a log that has none may have its only sound replica there.
    """
    async with _connected(urls, authority) as connection:
        deadline = time.monotonic() + _SETTLE_SECONDS
        while True:
            before = await _retirable(connection, name)
            if leaderless := set(streams) - before.logs.keys():
                raise Failure(
                    f"The stream {min(leaderless)} has no quorum, and may need that server."
                )
            if await _remove(connection, name):
                break
            if time.monotonic() > deadline:
                raise Failure("NATS is still adding or removing another server; try again.")
        held = {stream: log.holders for stream, log in before.logs.items() if name in log.holders}
        if not held:
            return f"Retired {name}, which held no replica of the log."
        deadline = time.monotonic() + _COPY_SECONDS
        while time.monotonic() < deadline:
            logs = after.logs if (after := await _survey(connection)) else {}
            heirs = [
                min(logs[it].current - holders, default="")
                if it in logs and name not in logs[it].holders
                else ""
                for it, holders in held.items()
            ]
            if all(heirs):
                names = ", ".join(sorted(set(heirs)))
                return f"Retired {name}. Its replica of the log is now on {names}."
    return f"Retired {name}. No spare has caught up yet; /v1/cluster will show when one has."


async def _retirable(connection: NatsConnection, name: str) -> Survey:
    """Return a survey that shows that the server can be retired safely, or raise `Failure`.

    A spare that has just started takes a moment to join, so the check is repeated for a while.
    """
    deadline = time.monotonic() + _JOIN_SECONDS
    while True:
        survey = await _settled(connection)
        try:
            survey.check_retirable(name)
        except Failure:
            if name not in survey.members or time.monotonic() > deadline:
                raise
        else:
            return survey


async def _remove(connection: NatsConnection, name: str) -> bool:
    """Ask NATS to remove a server. Return False if NATS is busy adding or removing another."""
    try:
        reply = await connection.request(
            "$JS.API.SERVER.REMOVE", json.dumps({"peer": name}).encode(), _SETTLE_SECONDS
        )
    except Unavailable:
        raise Failure(f"NATS did not say whether it removed {name}; try again.") from None
    error = json.loads(reply.data).get("error")
    if error and error.get("err_code") != _CHANGE_IN_PROGRESS:
        raise Failure(f"NATS did not remove {name}: {error['description']}.")
    return not error


async def _settled(connection: NatsConnection) -> Survey:
    deadline = time.monotonic() + _SETTLE_SECONDS
    while (survey := await _survey(connection)) is None:
        if time.monotonic() > deadline:
            raise Failure("NATS has no quorum, or holds no log, so no server can be retired.")
    return survey


async def _survey(connection: NatsConnection) -> Survey | None:
    """Return what the leaders of the NATS cluster and of the log report, or None without both."""
    reports = await _reports(connection)
    members, logs = None, {}
    for name, report in reports.items():
        meta = report.get("meta_cluster", {})
        if meta.get("leader") == name:
            members = {name} | {peer["name"] for peer in meta.get("replicas", ())}
        for account in report.get("account_details", ()):
            for stream in account.get("stream_detail", ()):
                if (
                    stream["name"].startswith(STREAM)
                    and stream.get("cluster", {}).get("leader") == name
                ):
                    followers = stream["cluster"].get("replicas", ())
                    current = {
                        it["name"] for it in followers if it["current"] and not it.get("pending")
                    }
                    holders = {name} | {it["name"] for it in followers}
                    logs[stream["name"]] = Replicas(holders, {name} | (current & reports.keys()))
    if reports and not any("meta_cluster" in report for report in reports.values()):
        raise Failure("This NATS server is not part of a JetStream cluster.")
    return Survey(members, set(reports), logs) if members and STREAM in logs else None


async def _reports(connection: NatsConnection) -> dict[str, Any]:
    """Return each running server's report, keyed by the server's name."""
    try:
        replies = await connection.gather(
            REPORT, b'{"accounts":true,"streams":true}', _SURVEY_SECONDS
        )
    except Unavailable:
        await asyncio.sleep(_RETRY_SECONDS)
        return {}
    contents = (json.loads(reply.data) for reply in replies if reply.data)
    return {each["server"]["name"]: each["data"] for each in contents if "data" in each}


@asynccontextmanager
async def _connected(urls: Sequence[str], authority: Path | None) -> AsyncIterator[NatsConnection]:
    """Connect to the system account. No error quotes a URL, because a URL holds a password."""
    _check_urls(urls)
    try:
        context = ssl.create_default_context(cafile=authority)
    except OSError:
        raise Failure(f"Cannot read a certificate from {authority}.") from None
    if authority or any(url.startswith("tls:") for url in urls):
        urls = [urlsplit(url)._replace(scheme="tls").geturl() for url in urls]
    logging.getLogger("asyncio").setLevel(logging.ERROR)  # asyncio warns whenever TLS is closed.
    async with aclosing(NatsConnection(list(urls), context, _CONNECT_SECONDS)) as connection:
        await _require_system_account(connection, len(urls))
        yield connection


async def _require_system_account(connection: NatsConnection, servers: int) -> None:
    reason = "Cannot reach any NATS server."
    for _ in range(servers):  # Each failed attempt moves on to the next server.
        try:  # Only the system account gets an answer on this subject.
            await connection.request("$SYS.REQ.SERVER.PING.IDZ", b"", _SETTLE_SECONDS)
        except Denied as error:
            reason = _explain(error)
        except Unavailable as error:
            if error.unheard:
                raise Failure("Those credentials are not of the NATS system account.") from None
        else:
            return
    raise Failure(reason)


def _check_urls(urls: Sequence[str]) -> None:
    with suppress(ValueError):
        parts = [urlsplit(url) for url in urls]
        if all(each.scheme in ("nats", "tls") and each.hostname and each.port for each in parts):
            return
    raise Failure("The system account's URL must be like nats://USER:PASSWORD@HOST:PORT.")


def _explain(error: Denied) -> str:
    if error.untrusted:
        return "NATS's certificate is not trusted; name its authority with --cluster-ca."
    if error.lacks_tls:
        return "NATS does not offer TLS."
    return "NATS refused the system account's user or password."
