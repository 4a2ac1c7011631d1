"""This module opens the sockets on which the server accepts connections."""

import ipaddress
import socket
import ssl
import sys

from app.settings import Settings
from schemas.errors import Failure

#: The event loop calls `listen` again on each socket, so it must be given this too.
BACKLOG = 65_535


def listen(host: str, port: int, count: int, loopback_only: bool) -> list[socket.socket]:
    """Return a listening socket for each of `count` workers.

    On Linux each worker has its own socket, and the kernel spreads connections over them. With one
    shared socket, a burst of connections would all land on one worker. Other kernels do not spread
    connections, so there the workers share a socket.
    """
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE)
        family, *_, address = min(found, key=lambda entry: entry[0])
        if loopback_only and not ipaddress.ip_address(address[0]).is_loopback:
            raise Failure(
                f"Serving on {host} needs an access key: set LODESTORE_ADMIN_KEY, or serve on 127.0.0.1."
            )
        # Bind without SO_REUSEPORT first, which fails if another server already has the port.
        with _socket(family, share=False) as probe:
            probe.bind(address)
            address = probe.getsockname()
        spread = sys.platform == "linux"
        sockets = [_socket(family, share=spread) for _ in range(count if spread else 1)]
        for listener in sockets:
            listener.bind(address)
            listener.listen(BACKLOG)
    except OSError as error:
        raise Failure(f"Cannot serve on {host} port {port}: {error.strerror}.") from None
    except UnicodeError:
        raise Failure(f"Cannot serve on {host!r}: it is not a host name or an address.") from None
    return sockets if spread else sockets * count


def tls_context(settings: Settings) -> ssl.SSLContext | None:
    if settings.tls_cert is None:
        if settings.tls_key:
            raise Failure("The setting tls_key needs tls_cert.")
        return None
    try:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(settings.tls_cert, settings.tls_key, password="")
    except OSError as error:
        raise Failure(
            f"Cannot serve TLS with {settings.tls_cert}: it must be a PEM certificate that matches "
            f"an unencrypted key ({error.strerror})."
        ) from None
    return context


def _socket(family: int, share: bool) -> socket.socket:
    # asyncio turns off Nagle's algorithm only on a socket that was created with IPPROTO_TCP.
    listener = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, True)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, share)
    return listener
