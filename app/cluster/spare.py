"""A *spare* is a node that holds nothing, until it takes the place of one that has been lost.

It then writes its *post* into its data folder, and starts again as an ordinary node of that group.
Nothing is taken from the lost node. If that comes back, the group simply has one node more.
"""

import asyncio
import logging
from collections.abc import Callable
from time import monotonic

import msgspec
from msgspec import Struct

from app.admin.folder import POST_FILE
from app.cluster.directory import Directory
from app.cluster.jetstream.connection import Denied, NatsConnection, Unavailable
from app.cluster.joining import main_id
from app.cluster.preflight import trust
from app.cluster.status import SILENCE_SECONDS, ClusterStatus, Presence
from app.settings import Settings
from schemas.errors import Failure
from storage.engine import disk

_ROUND_SECONDS = 0.25
_STARTING_SECONDS = 10

_logger = logging.getLogger("lodestore")


class Post(Struct):
    group: str
    tolerate: int
    replaces: str


class Posted(Exception):
    """This exception ends the writer process of a spare that has taken a post."""


def post_of(settings: Settings) -> Post | None:
    file = settings.data / POST_FILE
    try:
        return msgspec.json.decode(file.read_bytes(), type=Post) if settings.spare else None
    except FileNotFoundError:
        return None
    except (OSError, msgspec.MsgspecError):
        raise Failure(f"Cannot read {file}. Empty the folder, and start the spare again.") from None


def posted(settings: Settings) -> Settings:
    """Return the settings with which a node runs. Those of a spare that has a post are its group's."""
    if post := post_of(settings):
        return settings.model_copy(update={"group": post.group, "tolerate": post.tolerate})
    return settings


def is_waiting(settings: Settings) -> bool:
    return settings.spare and post_of(settings) is None


async def wait(settings: Settings, status: ClusterStatus, ready: Callable[[], None]) -> None:
    """Listen to the cluster until a post is free, and take it."""
    connection = NatsConnection(settings.cluster, trust(settings))
    ready()
    while True:
        try:
            directory = Directory(connection, status, await main_id(connection))
            break
        except Denied as error:
            raise Failure(f"Cannot connect to the NATS server {error}.") from None
        except Unavailable:
            await asyncio.sleep(_ROUND_SECONDS)
    connection.listen(directory.listeners)
    only = settings.group if "group" in settings.model_fields_set else None
    announcing = asyncio.create_task(
        directory.run(lambda: Presence(status.url, "", "", replaces=only))
    )
    await asyncio.sleep(SILENCE_SECONDS)  # By then, every other spare has been heard.
    while not (
        post := _free_post(list(directory.nodes.values()), status.url, settings.replace_seconds)
    ):
        await asyncio.sleep(_ROUND_SECONDS)
    announcing.cancel()
    _logger.warning(
        "Joining the group %s, in place of %s.", post.group, post.replaces or "a missing node"
    )
    draft = settings.data / f"{POST_FILE}.new"
    draft.write_bytes(msgspec.json.encode(post))
    disk.sync_path(draft)
    draft.rename(settings.data / POST_FILE)
    disk.sync_path(settings.data)
    raise Posted


def _free_post(nodes: list[Presence], url: str, seconds: float) -> Post | None:
    """The posts go to the spares in the order of their URLs.

    A spare that has just fallen silent may be starting in its post, so it still has its turn for a while.
    """
    taken = {(it.group, it.replaces) for it in nodes if it.replaces}
    posts = {
        (node.group, lost): Post(node.group, node.tolerate, lost)
        for node in nodes
        for lost, silence in node.missing.items()
        if node.is_live and silence > seconds and (node.group, lost) not in taken
    }
    free = [post for _, post in sorted(posts.items())]
    since = monotonic() - _STARTING_SECONDS
    for spare in sorted(
        (it for it in nodes if not it.group and it.heard > since), key=lambda it: it.url
    ):
        post = next((it for it in free if spare.replaces in (None, it.group)), None)
        if spare.url == url:
            return post
        free = [it for it in free if it is not post]
    return None
