"""This module holds what the commands share: flags that stand for a route's options, and output."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import typer
from pydantic import BaseModel

from schemas.errors import Failure


def option(model: type[BaseModel], name: str) -> Any:
    return typer.Option(help=model.model_fields[name].description, metavar="VALUE")


def flag(model: type[BaseModel], name: str) -> Any:
    return typer.Option("--" + name.replace("_", "-"), help=model.model_fields[name].description)


@contextmanager
def standard_output(subject: str) -> Iterator[BinaryIO]:
    """Yield standard output. The command ends quietly if its reader leaves, as `head` does."""
    try:
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    except OSError as error:
        # Discard standard output, or Python would try to flush it again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        if isinstance(error, BrokenPipeError):
            raise typer.Exit(1) from None
        raise Failure(f"Cannot write {subject}: {error.strerror}.") from None
