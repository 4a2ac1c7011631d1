"""Verifying the structure of LMDB's file, without mapping it."""

from pathlib import Path
from typing import Any

from lmdb import verify


def page_faults(file: Path) -> list[str]:
    """Verify every page of a data file, and return the faults found.

    If a writer may be running, the caller must hold a snapshot open during the call.
    """
    try:
        with file.open("rb") as data:
            verifier: Any = _Verifier
            return list(verifier(data, file.stat().st_size).verify())
    except verify.VerifyError as error:
        return [str(error)]


class _Verifier(verify._Verifier):
    """py-lmdb's verifier, which takes it for damage when a value has more pages than it needs.

    LMDB leaves it so when one transaction replaces a large value with a smaller one.
    """

    def _bigdata(
        self: Any,
        ctx: Any,
        page: int,
        node: int,
        buffer: bytes,
        at: int,
        size: int,
        want_bytes: bool,
    ) -> Any:
        first = int.from_bytes(buffer[at : at + 8], "little")
        header = self.read_page(first) if first < self.next_pgno else None
        room = self._pg_pages(header, 0) * self.psize - self.hdrsz if header else 0
        base: Any = super()
        value = base._bigdata(ctx, page, node, buffer, at, max(size, room), want_bytes)
        return value and value[:size]
