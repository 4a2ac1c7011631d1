"""These commands set up a cluster's NATS servers, replace them, and empty a group."""

import shlex
import time
from pathlib import Path
from typing import Annotated

import typer

from app.cli.client import DEFAULT_URL, Url, answer, connect, segment
from app.cluster.jetstream import natsconf
from app.cluster.jetstream.natsconf import Address, Tls
from schemas.errors import Failure

cluster = typer.Typer(
    help="Set up and replace a cluster's NATS servers, and drain its groups.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

_ADDRESS = "HOST:PORT[:ROUTE_PORT]"
_OUT = Path("nats")
_POLL_SECONDS = 0.5
Out = Annotated[Path, typer.Option("--out", help="The folder of configuration files.")]
Store = Annotated[
    Path | None, typer.Option(help="The folder, on each server's host, for its copy of the log.")
]
Bind = Annotated[
    str, typer.Option(metavar="IP", help="The address to listen on, if not the server's own HOST.")
]


@cluster.command()
def config(
    addresses: Annotated[
        list[str] | None,
        typer.Argument(metavar=f"[{_ADDRESS}]...", help="The servers; else three on 127.0.0.1."),
    ] = None,
    out: Out = _OUT,
    store: Store = None,
    bind: Bind = "",
    tls_cert: Annotated[Path | None, typer.Option(help="Each server's certificate.")] = None,
    tls_key: Annotated[Path | None, typer.Option(help="The certificate's private key.")] = None,
    tls_ca: Annotated[Path | None, typer.Option(help="The authority that signed it.")] = None,
) -> None:
    """Write NATS configuration for a new cluster, with new passwords."""
    tls = Tls(tls_cert, tls_key, tls_ca) if tls_cert and tls_key and tls_ca else None
    if tls is None and (tls_cert or tls_key or tls_ca):
        raise Failure("TLS needs all of --tls-cert, --tls-key and --tls-ca.")
    servers = [Address.parse(text) for text in addresses or natsconf.LOOPBACK]
    files = natsconf.write(out, servers, store or out, tls, bind)

    print(f"Wrote {out}. Its files hold passwords: keep them private.")
    if not bind and any(server.host[0].isalpha() for server in servers):
        print(
            "A host may know its own name as a loopback address. If one does, add --bind 0.0.0.0."
        )
    print("Start each NATS server on its own host:")
    for file in files:
        print(f"  nats-server --config {_quoted(file)}")
    tolerate = min((len(servers) - 1) // 2, 2)
    authority = f" --cluster-ca {_quoted(tls.ca)}" if tls else ""
    print("Then start each node, with a data folder and an address of its own:")
    print(f"  set -a; . {_quoted(out.absolute() / natsconf.ENVIRONMENT)}; set +a")
    print(f"  lodestore serve --tolerate {tolerate}{authority}")


@cluster.command()
def spare(
    address: Annotated[str, typer.Argument(metavar=_ADDRESS, help="The new server.")],
    out: Out = _OUT,
    store: Store = None,
    bind: Bind = "",
) -> None:
    """Write the configuration of one more NATS server, with the cluster's passwords."""
    server = Address.parse(address)
    file = natsconf.write_spare(out, server, store, bind)
    print(f"Wrote {file}. Start the spare on its host:")
    print(f"  nats-server --config {_quoted(file)}")
    print(f"Then add {server.clients} to the URLs in {natsconf.ENVIRONMENT}.")


@cluster.command()
def retire(
    name: Annotated[str, typer.Argument(help="The NATS server, such as nats-2.")],
    system: Annotated[
        str, typer.Option(envvar="LODESTORE_NATS_SYSTEM", help="The system account's URLs.")
    ] = "",
    cluster_ca: Annotated[
        Path | None,
        typer.Option(envvar="LODESTORE_CLUSTER_CA", help="Who signed NATS's certificates."),
    ] = None,
) -> None:
    """Remove a NATS server for good, and move its replica of the log to a spare."""
    import asyncio  # The other commands start faster without these imports.

    from app.cluster.jetstream import retiring

    if not system:
        raise Failure("Give the system account's URL in LODESTORE_NATS_SYSTEM or --system.")
    urls = [url.strip() for url in system.split(",")]
    print(asyncio.run(retiring.retire(name, urls, cluster_ca)))


@cluster.command()
def drain(
    group: Annotated[str, typer.Argument(help="The group's name.")],
    url: Url = DEFAULT_URL,
    undo: Annotated[
        bool, typer.Option("--undo", help="Let the group take its share again.")
    ] = False,
) -> None:
    """Move everything off a group, and wait until it is empty."""
    path = f"/v1/cluster/groups/{segment(group)}"
    with connect(url) as client:
        state = answer(client.patch(path, json={"draining": not undo}), "The drain")
        if undo:
            print(f"The group {group} takes its share again.")
            return
        left = 0
        while state["collections"] and state["draining"]:
            if state["collections"] != left:
                left = state["collections"]
                print(
                    f"Collections left in {group}: {left}. The moves go on if this command is stopped.",
                    flush=True,
                )
            time.sleep(_POLL_SECONDS)
            state = answer(client.get("/v1/cluster"), "The drain")["groups"][group]
    if not state["draining"]:
        raise Failure(f"The drain of {group} was undone.")
    print(f"The group {group} is empty, and its nodes may be stopped.")


def _quoted(path: Path) -> str:
    return shlex.quote(str(path))
