"""`lodestore serve`, with a flag for every setting."""

import inspect
from pathlib import Path
from typing import Annotated, Any, get_origin

import typer

from app.settings import Settings, load_settings


def serve(config: Path | None = None, **flags: Any) -> None:
    """Serve a data folder."""
    from app.server import (
        supervisor,  # The other commands start faster without the server's imports.
    )

    supervisor.serve(load_settings(flags, config))


def _option(name: str, kind: Any, **details: Any) -> inspect.Parameter:
    annotation = Annotated[kind | None, typer.Option(**details)]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


def _options() -> list[inspect.Parameter]:
    options = [_option("config", Path, envvar="LODESTORE_CONFIG", help="A TOML file of settings.")]
    for name, field in Settings.model_fields.items():
        # Flags stay text, so that every source of a setting is parsed and refused in one way.
        kind = list[str] if get_origin(field.annotation) is list else str
        shown = (
            "" if field.default_factory or not field.default else f"  [default: {field.default}]"
        )
        options.append(_option(name, kind, help=f"{field.description}{shown}", metavar="VALUE"))
    return options


serve.__signature__ = inspect.Signature(_options())  # type: ignore[attr-defined]
