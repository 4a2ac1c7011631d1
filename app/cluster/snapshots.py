"""Fetching a peer's copy.

Every process has the data file open, so the writer only leaves the new one beside it and ends. The
supervisor then stops the others, puts it in place, and starts them all again.
"""

import shutil
from contextlib import closing
from pathlib import Path

import httpx

from app.cluster.members import Member
from app.cluster.vetting import trust
from app.cluster.view import snapshot_pass
from app.maintenance import draft
from app.settings import Settings
from schemas.errors import Failure, Problem
from storage import archive
from storage.environment import DATA_FILE
from storage.store import Store

ROUTE = "/v1/cluster/snapshot"
_INCOMING = "incoming"
#: The peer makes its copy before it answers.
_TIMEOUT = httpx.Timeout(3600, connect=5)


class Fetched(Exception):
    """Ends the writer, once a copy is ready to be installed."""


def fetch(settings: Settings, peer: Member, cluster: str, beyond: int) -> None:
    folder = settings.data / _INCOMING
    headers = {"Authorization": f"Bearer {snapshot_pass(settings, peer.ticket)}"}
    try:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(mode=0o700)
        with (
            httpx.Client(verify=trust(settings), timeout=_TIMEOUT, trust_env=False) as client,
            client.stream("GET", peer.url + ROUTE, headers=headers) as response,
            (folder / DATA_FILE).open("wb") as file,
        ):
            if not response.is_success:
                hint = (
                    "; do both have the same cluster_key?" if response.status_code == 401 else "."
                )
                raise Failure(f"{peer.url} answered {response.status_code} for its copy{hint}")
            file.writelines(archive.unwrap(response.iter_bytes(), f"The copy from {peer.url}"))
        with closing(Store(folder, settings.map_bytes)) as store, store.snapshot() as snapshot:
            state = snapshot.load_state()
        if state.cluster != cluster or state.position <= beyond:
            raise Failure(f"The copy from {peer.url} is not a later one of this cluster.")
    except (httpx.HTTPError, httpx.InvalidURL, OSError, Problem, Failure) as error:
        shutil.rmtree(folder, ignore_errors=True)
        if isinstance(error, Failure):
            raise
        raise Failure(f"Cannot fetch a copy from {peer.url}: {error!r}.") from None


def install(data: Path) -> None:
    """No process may have the folder open."""
    with draft(data) as new:
        (data / _INCOMING / DATA_FILE).rename(new / DATA_FILE)
    shutil.rmtree(data / _INCOMING)
