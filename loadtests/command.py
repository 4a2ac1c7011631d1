"""This module holds what the measuring commands share: their folder, and how they end."""

import argparse
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from loadtests import HarnessError, tools


def parser_for(name: str, description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(f"python -m loadtests.{name}", description=description)
    parser.add_argument(
        "--work",
        type=lambda text: Path(text).resolve(),
        default=tools.CHECKOUT / ".bench",
        help="folder for data and results",
    )
    return parser


def finish(
    run: Callable[[argparse.Namespace], bool | None], options: argparse.Namespace, failure: str = ""
) -> None:
    """Run a command. Exit with its error's message, or with `failure` if it returns False."""
    options.work.mkdir(parents=True, exist_ok=True)
    try:
        if run(options) is False:
            sys.exit(failure)
    except HarnessError as error:
        sys.exit(str(error))


@contextmanager
def scratch(work: Path) -> Iterator[Path]:
    """The system's temporary folder is avoided: it may be in memory, where a sync costs nothing."""
    with TemporaryDirectory(prefix="run-", dir=work) as folder:
        yield Path(folder)
