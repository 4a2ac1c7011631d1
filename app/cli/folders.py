"""These commands back up, restore, check and compact a data folder.

Each command imports the engine only when it runs, so that the client commands start without it.
"""

import os
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from app.cli.client import DEFAULT_URL, Url, connect, require_success
from app.cli.serve import Config
from app.settings import load_map_bytes
from schemas.errors import Failure
from storage.admin import archive
from storage.engine.disk import sync_path

Data = Annotated[Path, typer.Option("--data", envvar="LODESTORE_DATA", help="The data folder.")]

MapBytes = Annotated[
    str | None, typer.Option(metavar="VALUE", help="The most that the data file may grow to.")
]

_MAX_FAULTS = 100


def backup(
    file: Annotated[Path, typer.Argument(help="The file to write.")],
    url: Url = DEFAULT_URL,
    local: Annotated[
        bool, typer.Option("--local", help="Take a cluster's node as it is, needing no quorum.")
    ] = False,
) -> None:
    """Save a snapshot of a running server."""
    if file.exists() and not file.is_file():
        raise Failure(f"{file} is not a regular file.")
    try:
        with (
            TemporaryDirectory(dir=file.parent, prefix=f".{file.name}.") as scratch,
            Path(scratch, "draft").open("wb") as draft,
            connect(url) as client,
            client.stream("GET", "/v1/backup" + "?consistency=local" * local) as response,
        ):
            require_success(response, "The backup")

            def saved() -> Iterator[bytes]:
                for part in response.iter_bytes():
                    draft.write(part)
                    yield part

            size = sum(map(len, archive.Unwrapper("What the server sent").unwrap(saved())))
            draft.flush()
            os.fsync(draft.fileno())
            os.fchmod(draft.fileno(), 0o600)
            Path(draft.name).replace(file)  # Only a complete backup replaces an earlier one.
            sync_path(file.parent)
    except OSError as error:
        raise Failure(f"Cannot write {file}: {error.strerror}.") from None
    print(f"Saved {size:,} bytes of data in {file}.")


def restore(
    file: Annotated[Path, typer.Argument(help="A backup.")],
    data: Data,
    map_bytes: MapBytes = None,
    config: Config = None,
) -> None:
    """Restore a backup into a new or empty folder."""
    from app.admin import offline

    incomplete = offline.restore(file, data, load_map_bytes(map_bytes, config))
    print(f"Restored {file} into {data}.")
    if incomplete:
        names = ", ".join(map(repr, incomplete))
        print(f"It is a backup of one group, so it lacks what other groups held of {names}.")


def check(
    data: Data,
    repair: Annotated[
        bool,
        typer.Option("--repair", help="First mend all that can be mended with no loss."),
    ] = False,
    salvage: Annotated[
        Path | None,
        typer.Option(metavar="NEW", help="Copy what is sound into a new folder, and check that."),
    ] = None,
    map_bytes: MapBytes = None,
    config: Config = None,
) -> None:
    """Verify a folder's pages, checksums, counts and indexes. Mending needs the server stopped."""
    from app.admin import offline

    size = load_map_bytes(map_bytes, config)
    if repair and salvage:
        raise Failure("Choose one of --repair and --salvage.")
    if repair:
        for sentence in offline.repair(data, size):
            print(sentence)
    if salvage:
        what = "all" if offline.salvage(data, salvage, print, size) else "what is sound"
        print(f"Copied {what} of {data} into {salvage}.")
        data = salvage
    faults = list(islice(offline.check(data, size), _MAX_FAULTS))
    if faults:
        print("\n".join(faults))
        raise Failure(f"The data in {data} is not sound.")
    print(f"The data in {data} is sound.")


def compact(data: Data, map_bytes: MapBytes = None, config: Config = None) -> None:
    """Give free pages back to the disk. The server must be stopped."""
    from app.admin import offline

    before, after = offline.compact(data, load_map_bytes(map_bytes, config))
    print(f"Compacted {data} from {before:,} to {after:,} bytes.")
