"""Reading what is left in a damaged data file, of any format, without LMDB.

An entry counts only if its checksum is right, or becomes right when one flipped bit is set back.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from native.kernels import block_entries, mend
from schemas.errors import Failure
from storage.engine import tables
from storage.engine.environment import FORMAT
from storage.engine.pages import Pages
from storage.engine.rows import LABEL_BYTES, rows_per_block
from storage.engine.tables import Table

#: The key of a tree's block starts with the collection's id, the tree's number and the run's id.
_SPACE_BYTES = 9
_LINK_BYTES = 4


class Stored(NamedTuple):
    collection: int
    #: The row's number, or 0 for a document.
    number: int
    #: An encoded document, or a row without its revision and checksum.
    body: bytes
    was_mended: bool


class Remains:
    def __init__(self, pages: Pages, mended: Callable[[str], None]) -> None:
        """`mended` is told of each entry with a flipped bit, other than those that hold records."""
        self._pages = pages
        self._mended = mended
        self.format = FORMAT if any(pages.entries(tables.KEYS)) else 1
        self.meta = dict(self.sealed(tables.META))
        self.format = int(self.meta.get(b"format", self.format))
        if self.format > FORMAT:
            raise Failure(f"The data has format {self.format}: upgrade Lodestore to read it.")

    def sealed(self, table: Table) -> Iterator[tuple[bytes, bytes]]:
        """Yield the key and the content of each entry that can be read."""
        for key, value in self._pages.entries(table):
            covered = key * (self.format > 1 and table in tables.SEALED_WITH_KEYS)
            if whole := mend(covered + value):
                if whole != covered + value:
                    self._mended(f"an entry of the table {table.decode()}")
                yield whole[: len(covered)] or key, whole[len(covered) : -4]

    def documents(self) -> Iterator[Stored]:
        for key, value in self._pages.entries(tables.DOCUMENTS):
            if self.format == 1 and (whole := mend(value)):
                yield Stored(int.from_bytes(key[:4]), 0, whole[8:-4], whole != value)
            elif self.format > 1 and (whole := mend(sealed := key[:_SPACE_BYTES] + value)):
                with suppress(ValueError):
                    for place, (_, stored) in enumerate(block_entries(whole)):
                        was_mended = whole != sealed and not place
                        yield Stored(int.from_bytes(whole[:4]), 0, (stored or b"")[8:], was_mended)

    def rows(self, sizes: dict[int, int]) -> Iterator[Stored]:
        """Yield the rows that are in use. `sizes` has the size of a row in each typed collection."""
        label_bytes = LABEL_BYTES * (self.format > 1)
        for key, value in self._pages.entries(tables.BLOCKS):
            if label_bytes:
                key = (mend(key[:4] + value[:label_bytes]) or key)[:8]
            if size := sizes.get(id := int.from_bytes(key[:4])):
                first = int.from_bytes(key[4:]) * rows_per_block(size, label_bytes)
                for number, at in enumerate(range(label_bytes, len(value), size), first):
                    row = mend(found := value[at : at + size])
                    if row and len(row) == size and any(row[:8]):
                        yield Stored(id, number, row[8:-4], row != found)

    def keys(self) -> Iterator[tuple[int, bytes, int, bool]]:
        """Yield a collection's id, a key, its run's id, and whether that run has it or hides it."""
        if self.format == 1:
            for table in (tables.DOCUMENTS, tables.ROW_NUMBERS):
                for key, _ in self._pages.entries(table):
                    yield int.from_bytes(key[:4]), key[4:], 0, True
            return
        # Where keys are long, blocks lie in spaces of their own, so the run is found by trial.
        runs: dict[bytes, set[bytes]] = {}
        for key, value in self._pages.entries(tables.KEYS):
            runs.setdefault(key[:4], set()).add(key[:_SPACE_BYTES])
            tried = [key[:_SPACE_BYTES], *sorted(runs[key[:4]])[:50]] * (len(value) > _LINK_BYTES)
            if whole := next(filter(None, (mend(space + value) for space in tried)), None):
                id, run = int.from_bytes(whole[:4]), int.from_bytes(whole[5:_SPACE_BYTES])
                with suppress(ValueError):
                    for found, number in block_entries(whole):
                        yield id, found, run, number is not None
