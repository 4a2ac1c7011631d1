"""This module writes the configuration files of the NATS servers that hold the log.

Each file is a comment followed by JSON, which NATS accepts in place of its own syntax. In JSON,
quoted text can never be taken for a variable or an include, and the files can be read back to
derive the file of a spare server.
"""

import ipaddress
import json
import os
import re
import secrets
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from schemas.errors import Failure

ENVIRONMENT = "cluster.env"
LOOPBACK = ("127.0.0.1:4222", "127.0.0.1:4223", "127.0.0.1:4224")

_ROUTE_OFFSET = 2000  # NATS's default ports are 4222 for clients and 6222 for routes.
_ADDRESS = re.compile(r"(\[[0-9A-Fa-f:.]+\]|\w[\w.-]*):(\d{1,5})(?::(\d{1,5}))?", re.ASCII)
_ACCOUNT, _SYSTEM = "LODESTORE", "SYS"
#: A request on this read-only subject returns each server's version, and whether it syncs writes.
REPORT = "$SYS.REQ.SERVER.PING.JSZ"
#: A server drops messages that overflow its queues, and the largest atomic batch is 160 MB.
_QUEUE_BYTES = 512 * 1024 * 1024
_HEADER = """\
# Written by `lodestore cluster`. It holds passwords: keep it private.
# Without "sync_interval": "always", a power cut can lose acknowledged writes.
"""

Config = dict[str, Any]


@dataclass(frozen=True)
class Address:
    """A NATS server listens on `port` for Lodestore nodes, and on `route_port` for its peers."""

    host: str
    port: int
    route_port: int

    @classmethod
    def parse(cls, text: str) -> Self:
        match = _ADDRESS.fullmatch(text)
        if match is None:
            # The message does not quote the text, which may be a URL with a password.
            raise Failure("An address is HOST:PORT or HOST:PORT:ROUTE_PORT, as in 10.0.0.1:4222.")
        host, port = match[1].lower(), int(match[2])
        route_port = int(match[3]) if match[3] else port + _ROUTE_OFFSET
        if not (0 < port < 65536 and 0 < route_port < 65536):
            raise Failure(f"{text} needs a port and a route port from 1 to 65535.")
        try:
            if ipaddress.ip_address(host.strip("[]")).is_unspecified:
                raise Failure(f"{text} must name the address at which others reach the server.")
        except ValueError:
            if host.startswith("["):
                raise Failure(f"{host} is not an IPv6 address.") from None
        return cls(host, port, route_port)

    @property
    def clients(self) -> str:
        return f"{self.host}:{self.port}"

    @property
    def routes(self) -> str:
        return f"{self.host}:{self.route_port}"


@dataclass(frozen=True)
class Tls:
    cert: Path
    key: Path
    ca: Path


def write(
    folder: Path, addresses: Sequence[Address], store: Path, tls: Tls | None, bind: str = ""
) -> list[Path]:
    """Write a new cluster's files with new secrets, and return the paths of the servers' files."""
    if len(addresses) == 2:
        raise Failure("Two servers survive no failure: give one address, or three or more.")
    _check_distinct([place for each in addresses for place in (each.clients, each.routes)])
    node, system, route = (_login(user) for user in ("lodestore", "system", "route"))
    files = {}
    for number, address in enumerate(addresses, 1):
        config = _server(f"nats-{number}", store, node, system)
        if len(addresses) > 1:
            config["cluster"] = _routing(addresses, route)
        if tls:
            _secure(config, tls)
        _place(config, address, bind)
        files[folder / f"nats-{number}.conf"] = _render(config)

    def urls(login: Config) -> str:
        return ",".join(_url("tls" if tls else "nats", login, each.clients) for each in addresses)

    variables = (
        f"LODESTORE_CLUSTER={urls(node)}\n"
        f"LODESTORE_CLUSTER_KEY={secrets.token_hex(32)}\n"
        f"LODESTORE_NATS_SYSTEM={urls(system)}\n"
    )
    _create(folder, files | {folder / ENVIRONMENT: variables})
    return list(files)


def write_spare(folder: Path, address: Address, store: Path | None, bind: str = "") -> Path:
    """Write the file of one more server, with the same secrets as the files in `folder`."""
    numbers = sorted(
        int(match[1])
        for file in folder.glob("nats-*.conf")
        if (match := re.fullmatch(r"nats-([1-9][0-9]*)\.conf", file.name))
    )
    if not numbers:
        raise Failure(f"{folder} holds no files from `lodestore cluster config`.")
    name = f"nats-{numbers[-1] + 1}"
    try:
        configs = [_read(folder / f"nats-{number}.conf") for number in numbers]
        config = configs[-1]
        if "cluster" not in config:
            raise Failure("A single server has no routes, so no spare can join it.")
        routing = config["cluster"]
        taken = [each.get("client_advertise", each["listen"]) for each in configs]
        taken += [each["cluster"].get("advertise", each["cluster"]["listen"]) for each in configs]
        _check_distinct([*set(taken), address.clients, address.routes])
        store = store or Path(config["jetstream"]["store_dir"]).parent
        config["server_name"] = name
        config["jetstream"]["store_dir"] = _path(store / name)
        _place(config, address, bind)
        own = _url("nats-route", routing["authorization"], address.routes)
        routing["routes"] = list(dict.fromkeys([*routing["routes"], own]))
    except (KeyError, TypeError, ValueError):
        raise Failure(f"The files in {folder} are no longer as they were written.") from None
    file = folder / f"{name}.conf"
    _create(folder, {file: _render(config)})
    return file


def _server(name: str, store: Path, node: Config, system: Config) -> Config:
    return {
        "server_name": name,
        "max_pending": _QUEUE_BYTES,
        "jetstream": {
            "store_dir": _path(store / name),
            "sync_interval": "always",
            "max_buffered_size": _QUEUE_BYTES,
        },
        "system_account": _SYSTEM,
        "accounts": {
            _ACCOUNT: {
                "jetstream": "enabled",
                "users": [node],
                "imports": [{"service": {"account": _SYSTEM, "subject": REPORT}}],
            },
            _SYSTEM: {
                "users": [system],
                "exports": [{"service": REPORT, "response": "stream", "accounts": [_ACCOUNT]}],
            },
        },
    }


def _routing(addresses: Sequence[Address], login: Config) -> Config:
    return {
        "name": "lodestore",
        "authorization": login,
        "routes": [_url("nats-route", login, each.routes) for each in addresses],
        # A server must not advertise its peers to clients: those addresses have no credentials.
        "no_advertise": True,
        # Pings are frequent, because messages are still sent to a silent peer until it is dropped.
        "ping_interval": "1s",
        "ping_max": 3,
    }


def _place(config: Config, address: Address, bind: str) -> None:
    """Say where a server listens and, if it binds another address, where others reach it."""
    bound = replace(address, host=_bound_host(bind)) if bind else address
    for part, key, advertised, own in (
        (config, "client_advertise", address.clients, bound.clients),
        (config.get("cluster", {}), "advertise", address.routes, bound.routes),
    ):
        part.pop(key, None)
        part |= {"listen": own, key: advertised} if bind else {"listen": own}


def _bound_host(text: str) -> str:
    try:
        address = ipaddress.ip_address(text.strip("[]"))
    except ValueError:
        raise Failure("--bind takes an IP address, such as 0.0.0.0.") from None
    return f"[{address}]" if address.version == 6 else str(address)


def _secure(config: Config, tls: Tls) -> None:
    config["tls"] = {"cert_file": _path(tls.cert), "key_file": _path(tls.key)}
    if "cluster" in config:
        config["cluster"]["tls"] = config["tls"] | {"ca_file": _path(tls.ca)}


def _login(user: str) -> Config:
    return {"user": user, "password": secrets.token_hex(24)}


def _url(scheme: str, login: Config, place: str) -> str:
    return f"{scheme}://{login['user']}:{login['password']}@{place}"


def _path(path: Path) -> str:
    text = str(path.absolute())
    if not text.isprintable():  # JSON would write \u escapes, which NATS does not read.
        raise Failure(f"The path {text!r} has a character that cannot be printed.")
    return text


def _check_distinct(places: Sequence[str]) -> None:
    place, uses = Counter(places).most_common(1)[0]
    if uses > 1:
        raise Failure(f"{place} would be used twice.")


def _render(config: Config) -> str:
    return f"{_HEADER}{json.dumps(config, indent=2, ensure_ascii=False)}\n"


def _read(file: Path) -> Any:
    try:
        return json.loads(re.sub(r"(?m)^\s*#.*", "", file.read_text("utf-8")))
    except OSError as error:
        raise Failure(f"Cannot read {file}: {error.strerror}.") from None


def _create(folder: Path, files: dict[Path, str]) -> None:
    """Write all of `files` or none of them. Only their owner may read them."""
    created: list[Path] = []
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        for file, text in files.items():
            descriptor = os.open(file, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
            created.append(file)
            with os.fdopen(descriptor, "w", encoding="utf-8") as output:
                output.write(text)
    except OSError as error:
        for file in created:
            file.unlink()
        if isinstance(error, FileExistsError):
            raise Failure(f"{error.filename} already exists, so nothing was written.") from None
        raise Failure(f"Cannot write in {folder}: {error.strerror}.") from None
