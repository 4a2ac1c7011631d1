"""These checks run when a node starts.

They refuse settings that would leave the cluster's traffic unprotected, and NATS servers that could
lose data.
"""

import ipaddress
import logging
import ssl
from contextlib import suppress
from urllib.parse import SplitResult, urlsplit

import orjson

from app.cluster.jetstream.connection import NatsConnection
from app.cluster.jetstream.natsconf import REPORT
from app.cluster.members import Member
from app.cluster.status import key_proof
from app.settings import Settings
from schemas.errors import Failure
from schemas.placement import MAIN
from storage.engine.environment import FORMAT

_LEAST_VERSION = (2, 15)
_SURVEY_SECONDS = 0.4

_logger = logging.getLogger("lodestore")


def check_settings(settings: Settings) -> None:
    if not settings.cluster:
        if settings.spare or settings.group != MAIN:
            raise Failure("--group and --spare are for the nodes of a cluster, and need --cluster.")
        return
    if settings.sync_ms:
        raise Failure("A cluster syncs every write in NATS, so its nodes do not take sync_ms.")
    servers = [_parsed(url, "cluster", ("nats", "tls")) for url in settings.cluster]
    if settings.advertise:
        _parsed(settings.advertise, "advertise", ("http", "https"))
    elif settings.host in ("0.0.0.0", "::", ""):
        raise Failure(
            f"On {settings.host}, a node needs --advertise: the URL its peers reach it at."
        )
    trust(settings)
    if not _is_all_loopback(settings):
        if not settings.cluster_key:
            raise Failure("A cluster beyond loopback needs LODESTORE_CLUSTER_KEY on every node.")
        if not all(server.username for server in servers):
            raise Failure("A cluster beyond loopback needs credentials in each NATS URL.")


def trust(settings: Settings) -> ssl.SSLContext:
    """Return the context that checks the certificates of NATS servers and of peers."""
    try:
        return ssl.create_default_context(cafile=settings.cluster_ca)
    except OSError:
        raise Failure(f"{settings.cluster_ca} holds no PEM certificate.") from None


async def check_servers(settings: Settings, connection: NatsConnection) -> None:
    _require_recent("that this node reached", await connection.version())
    replies = await connection.gather(REPORT, b"", _SURVEY_SECONDS)
    reports = [orjson.loads(reply.data) for reply in replies]
    for report in reports:
        name, version = report["server"]["name"], report["server"]["ver"]
        major, minor = version.split(".")[:2]
        _require_recent(repr(name), (int(major), int(minor)))
        jetstream = report.get("data", {})
        if not jetstream.get("disabled") and not jetstream.get("config", {}).get("sync_always"):
            raise Failure(
                f"The NATS server {name!r} does not sync each write, so a power cut could lose "
                "some: give it `sync_interval: always`."
            )
    if not reports:
        unknown = "NATS does not let this node see whether it syncs each write"
        if not _is_all_loopback(settings):
            raise Failure(f"{unknown}: configure it as `lodestore cluster config` does.")
        _logger.warning("%s; it needs `sync_interval: always`.", unknown)


def check_peers(settings: Settings, peers: list[Member], new: bool) -> None:
    """Refuse to start a new node whose cluster key differs from that of all its peers.

    An existing member only logs a warning, so that the key can be changed one node at a time.
    """
    if older := [peer.url for peer in peers if peer.format < FORMAT and peer.able]:
        raise Failure(
            f"The node {older[0]} runs an older Lodestore. Stop every node, and then start each "
            "with this one."
        )
    if peers and all(peer.proof != key_proof(settings, peer.ticket) for peer in peers):
        differs = "This node's cluster_key is not that of the other nodes"
        if new:
            raise Failure(f"{differs}.")
        _logger.warning("%s, so they cannot fetch each other's copies.", differs)


def _require_recent(name: str, version: tuple[int, int]) -> None:
    if version < _LEAST_VERSION:
        has, needs = ("{}.{}".format(*each) for each in (version, _LEAST_VERSION))
        raise Failure(f"The NATS server {name} is version {has}, and Lodestore needs {needs}.")


def _parsed(url: str, setting: str, schemes: tuple[str, str]) -> SplitResult:
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in schemes and parts.hostname and parts.port != 0 and url.isprintable():
            return parts
    # The message does not quote the URL, which may hold a password.
    raise Failure(f"The setting {setting} takes URLs such as {schemes[0]}://HOST:PORT.")


def _is_all_loopback(settings: Settings) -> bool:
    urls = [*settings.cluster, *filter(None, [settings.advertise])]
    return all(map(_is_loopback, [settings.host, *(urlsplit(url).hostname for url in urls)]))


def _is_loopback(host: str | None) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host or "").is_loopback
    return host == "localhost"
