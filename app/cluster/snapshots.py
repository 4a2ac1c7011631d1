"""This module fetches a peer's copy of the data, and installs it.

Every process has the data file open, so the writer only saves the new file in a subfolder and
exits. The supervisor then stops the other processes, moves the file into place, and starts them all
again.
"""

import shutil
from contextlib import ExitStack, closing
from pathlib import Path

import httpx

from app.admin import drafts
from app.cluster.members import Member
from app.cluster.preflight import trust
from app.cluster.status import snapshot_pass
from app.settings import Settings
from schemas.errors import Failure, Problem
from storage.admin import archive
from storage.engine import journal
from storage.engine.environment import DATA_FILE
from storage.engine.store import Store
from storage.write import checkpoint

ROUTE = "/v1/cluster/snapshot"
_INCOMING = "incoming"
#: The timeout is long because the peer makes its whole copy before it answers.
_TIMEOUT = httpx.Timeout(3600, connect=5)


class Fetched(Exception):
    """This exception ends the writer process once a peer's copy is ready to be installed."""


async def fetch(settings: Settings, peer: Member, cluster: str, beyond: int) -> None:
    folder = settings.data / _INCOMING
    shutil.rmtree(folder, ignore_errors=True)
    with ExitStack() as unless_whole:
        unless_whole.callback(shutil.rmtree, folder, ignore_errors=True)
        try:
            folder.mkdir(mode=0o700)
            await _download(settings, peer, folder / DATA_FILE)
            with closing(Store(folder, settings.map_bytes)) as store, store.snapshot() as snapshot:
                state = snapshot.load_state()
        except (httpx.HTTPError, httpx.InvalidURL, OSError, Problem) as error:
            raise Failure(f"Cannot fetch a copy from {peer.url}: {error!r}.") from None
        if state.cluster != cluster or state.position <= beyond:
            raise Failure(f"The copy from {peer.url} is not a later one of this cluster.")
        unless_whole.pop_all()


async def _download(settings: Settings, peer: Member, path: Path) -> None:
    headers = {"Authorization": f"Bearer {snapshot_pass(settings, peer.ticket)}"}
    unwrapper = archive.Unwrapper(f"The copy from {peer.url}")
    async with (
        httpx.AsyncClient(verify=trust(settings), timeout=_TIMEOUT, trust_env=False) as client,
        client.stream("GET", peer.url + ROUTE, headers=headers) as response,
    ):
        if not response.is_success:
            hint = "; do both have the same cluster_key?" if response.status_code == 401 else "."
            raise Failure(f"{peer.url} answered {response.status_code} for its copy{hint}")
        with path.open("wb") as file:
            async for part in response.aiter_bytes():
                file.write(unwrapper.feed(part))
    unwrapper.finish()
    unwrapper.separate(path.parent)


def install(data: Path) -> None:
    """Replace the data file with the fetched copy. No process may have the data folder open."""
    incoming = data / _INCOMING
    # Neither journal may ever lie beside the other copy's data file.
    checkpoint.delete(data)
    journal.delete(data)
    drafts.install_data(incoming, data)
    drafts.install_journal(incoming, data)
    shutil.rmtree(incoming)
