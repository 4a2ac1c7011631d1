"""This module is the command `lodestore serve`, which has a flag for every setting."""

import inspect
from pathlib import Path
from typing import Annotated, Any, get_origin

import typer

from app.settings import Settings, load_settings

Config = Annotated[
    Path | None, typer.Option(envvar="LODESTORE_CONFIG", help="A TOML file of settings.")
]


def serve(config: Path | None = None, **flags: Any) -> None:
    """Serve a data folder."""
    # The other commands start faster without this import.
    from app.server import supervisor

    supervisor.serve(load_settings(flags, config))


def _option(name: str, annotation: Any) -> inspect.Parameter:
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


def _options() -> list[inspect.Parameter]:
    options = [_option("config", Config)]
    for name, field in Settings.model_fields.items():
        # Flags are left as text, so that `Settings` parses and validates a value in the same way
        # whether it came from a flag, the environment or a file.
        kind: Any = list[str] if get_origin(field.annotation) is list else str
        shown = (
            "" if field.default_factory or not field.default else f"  [default: {field.default}]"
        )
        flag = typer.Option(help=f"{field.description}{shown}", metavar="VALUE")
        if field.annotation is bool:
            kind, flag = bool, typer.Option(f"--{name}", help=field.description)
        options.append(_option(name, Annotated[kind | None, flag]))
    return options


serve.__signature__ = inspect.Signature(_options())  # type: ignore[attr-defined]
