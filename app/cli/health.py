"""This command probes the server of its own machine, as a container's health check does."""

from contextlib import suppress
from typing import Annotated

import httpx
import typer

from schemas.errors import Failure


def health(
    port: Annotated[int, typer.Option(envvar="LODESTORE_PORT", help="The HTTP port.")] = 8000,
) -> None:
    """Exit with 0 if a server on this machine answers /health, with or without TLS."""
    for scheme in ("http", "https"):
        # A certificate is not made out to 127.0.0.1, and the request holds no secret.
        with suppress(httpx.TransportError):
            url = f"{scheme}://127.0.0.1:{port}/health"
            if httpx.get(url, verify=False, trust_env=False, timeout=2).is_success:
                return
    raise Failure(f"No healthy server answers on port {port}.")
