"""This module writes networks for other programs: a plain list, the maps of proxies, and `.mmdb`.

In a proxy's map, a value stays one value on one line. Its control characters become spaces, since a
proxy may copy it into a header or a log.
"""

import mmap
import re
import time
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import BinaryIO

from app.formats.cells import value_text
from native.kernels import Network, mmdb_alias, write_mmdb
from schemas.errors import Code, Problem
from storage import budget
from storage.codec import documents
from storage.query.paths import MISSING, descend, split

#: Each batch has some networks in order, each with the body of its fields.
Batches = Iterable[list[tuple[Network, bytes]]]

#: These IPv6 ranges embed IPv4 addresses.
_COMPATIBLE, _MAPPED = (0, 0xFFFF_FFFF), (0xFFFF << 32, 0xFFFF_FFFF_FFFF)
#: A format's readers search these ranges for IPv4 addresses, so no IPv6 network may cover them.
HOLES = {"mmdb": [_COMPATIBLE, _MAPPED], "haproxy": [_MAPPED]}

#: nginx takes this network only as a bare address.
_BROADCAST = Network(4, 0xFFFF_FFFF, 32)
#: nginx reads no longer word, and HAProxy would cut a much longer line in two.
_MAX_VALUE_BYTES = 4000
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")


def write_list(batches: Batches, file: BinaryIO) -> None:
    for batch in batches:
        file.write("".join([f"{network}\n" for network, _ in batch]).encode())


def write_nginx(batches: Batches, file: BinaryIO, field: str) -> None:
    """Write the lines of a `geo` block, which expands no variable in a value."""

    def quoted(text: str) -> str:
        return '"{}";'.format(text.replace("\\", "\\\\").replace('"', '\\"'))

    _write_map(batches, file, field, quoted)


def write_haproxy(batches: Batches, file: BinaryIO, field: str) -> None:
    """Write a map, in which a value is the rest of its line, whatever that holds."""
    _write_map(batches, file, field, str.strip)


def write_database(batches: Batches, file: BinaryIO, kind: str) -> None:
    def write(part: bytes) -> None:
        budget.check()
        file.write(part)

    try:
        write_mmdb(batches, kind, int(time.time()), write)
    except ValueError as reason:
        raise Problem(Code.LIMIT_EXCEEDED, f"An .mmdb file cannot hold {reason}.") from None
    file.flush()
    with (
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content,
        memoryview(content) as view,
    ):
        alias = mmdb_alias(view)
    if alias:
        file.seek(alias[0])
        file.write(alias[1])


def _write_map(batches: Batches, file: BinaryIO, field: str, spell: Callable[[str], str]) -> None:
    parts = split(field)

    def spelt(body: bytes) -> str:
        value = descend(documents.unpack(body), parts)[0]
        text = "" if value is MISSING else value_text(value)
        return spell(_CONTROL.sub(" ", text)) if text else ""

    remembered = lru_cache(1000)(spelt)
    for batch in batches:
        lines = []
        for network, body in batch:
            if value := (remembered if len(body) < _MAX_VALUE_BYTES else spelt)(body):
                if len(value.encode()) > _MAX_VALUE_BYTES:
                    detail = (
                        f"The value of {network} is over the {_MAX_VALUE_BYTES} bytes of a map."
                    )
                    raise Problem(Code.LIMIT_EXCEEDED, detail)
                lines.append(f"{network if network != _BROADCAST else '255.255.255.255'} {value}\n")
        file.write("".join(lines).encode())
