"""Reading LMDB's file page by page, without LMDB.

LMDB trusts its pages, and follows a damaged one wherever it points. This reader trusts nothing. It
names each fault and goes on, so it serves both to verify a file and to save what is left of one.

It knows the layout of LMDB 0.9 on a 64-bit machine. Two *root pages* each give a list of free pages and
a directory of tables. Each of those is a B-tree of branch and leaf pages, which hold *nodes*. A large
value lies in overflow pages of its own.
"""

import os
import struct
from collections.abc import Callable, Collection, Iterator, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import BinaryIO, NamedTuple

from storage.engine.tables import BY_FORMAT

#: A page's own number, its kind, and the bounds of its free space or else its number of pages.
_HEADER, _OVERFLOW_HEADER = struct.Struct("=Q2xHHH"), struct.Struct("=Q2xHI")
#: A node's size or child in three parts, the last of which is a leaf's flags, and its key's size.
_NODE = struct.Struct("=HHHH")
_TREE = struct.Struct("=IHHQQQQQ")
#: The magic number, the version, two trees, the last page, and the number of the commit.
_ROOT = struct.Struct("=16xII16x48s48sQQ")
_MAGIC = 0xBEEFC0DE
_BRANCH, _LEAF, _OVERFLOW = 1, 2, 4
_IS_LARGE, _IS_TABLE = 1, 2
#: These bits of a tree's flags choose the order of its keys.
_ORDER_FLAGS, _BY_INTEGER = 0x7E, 0x08
_NO_PAGE = (1 << 64) - 1
_MAX_DEPTH = 32
_MAX_FAULTS = 100
_UNSEEN, _USED, _FREE = 0, 1, 2
_FREE_LIST, _DIRECTORY = b"free pages", b"tables"
_NAMES = {table.decode(): table for tables in BY_FORMAT.values() for table in tables}


class PageFault(NamedTuple):
    detail: str
    #: Keys out of order make searches miss. Any other fault can also make LMDB crash, or spoil more.
    is_disorder: bool = False
    #: A node that passes its page, or a value that passes the file, can crash the process that reads it.
    is_overrun: bool = False


class _Tree(NamedTuple):
    page_bytes: int
    flags: int
    depth: int
    branch_pages: int
    leaf_pages: int
    overflow_pages: int
    entries: int
    root: int


class _Entry(NamedTuple):
    key: bytes
    offset: int
    size: int


def page_faults(
    file: Path, only: Collection[bytes] | None = None, pause: Callable[[], None] = lambda: None
) -> list[PageFault]:
    """Verify the pages of all tables, or `only` of some. `pause` is called for each page.

    If a writer may be running, the caller must hold a snapshot open during the call.
    """
    with file.open("rb") as data:
        return Pages(data, pause=pause).verify(only)


class Pages:
    def __init__(
        self, file: BinaryIO, roots: Sequence[bytes] = (), pause: Callable[[], None] = lambda: None
    ) -> None:
        """`roots` are copies of the root pages, to use in place of the file's own."""
        self._descriptor = file.fileno()
        self._pause = pause
        self._faults: list[PageFault] = []
        self._faulty: set[bytes] = set()
        self._tables: dict[bytes, _Tree] = {}
        self._name, self._counts, self._is_verifying = _DIRECTORY, [0, 0, 0], True
        self._is_complete = False
        #: This is set if a page is both free and in use, so that what it holds may be out of date.
        self.is_doubtful = False
        self._page_bytes, self._states = 0, bytearray()
        self._root = self._choose_root(roots)

    def verify(self, only: Collection[bytes] | None = None) -> list[PageFault]:
        self._is_complete = only is None
        if self._root:
            free, directory = self._root
            for entry in self._walk(_FREE_LIST, free):
                self._note_free(self._read(entry.offset, entry.size))
            for entry in list(self._walk(_DIRECTORY, directory)):
                self._note_table(entry)
            for name, tree in self._tables.items():
                if only is None or name in only:
                    sum(1 for _ in self._walk(name, tree))
                elif tree.root != _NO_PAGE:
                    self._name = name
                    self._claim(tree.root, 1, _USED)
            if only is None and not self._faults and (page := self._states.find(_UNSEEN)) >= 0:
                self._faults.append(PageFault(f"The page {page} is neither free nor in use."))
        return self._faults

    def entries(self, table: bytes) -> Iterator[tuple[bytes, bytes]]:
        """Yield what can be found of a table, after `verify`. Any of it may be garbage, or repeated."""
        self._is_verifying = False
        found = [self._walk(table, self._tables[table])] if table in self._tables else []
        # Pages that nothing leads to can only be those of a table that has lost some.
        if self._is_complete and self._faulty == {table} and not self.is_doubtful:
            strays = (page for page, state in enumerate(self._states) if state == _UNSEEN)
            found.append(entry for page in strays for entry in self._stray(page))
        for entry in (entry for part in found for entry in part):
            yield entry.key, self._read(entry.offset, entry.size)

    def _choose_root(self, roots: Sequence[bytes]) -> tuple[_Tree, _Tree] | None:
        newest, chosen = -1, None
        for number in range(2):
            page = roots[number] if roots else self._read(number * self._page_bytes, _ROOT.size)
            magic, version, *trees, last, commit = _ROOT.unpack_from(page.ljust(_ROOT.size, b"\0"))
            free, directory = (_Tree(*_TREE.unpack(tree)) for tree in trees)
            size = free.page_bytes
            fits = size.bit_count() == 1 and 512 <= size <= 32_768 and last > 0
            if (
                (magic, version) != (_MAGIC, 1)
                or not fits
                or last * size > self._size() + (4 << 30)
            ):
                self._faults.append(PageFault(f"The root page {number} is not valid."))
                self._page_bytes = self._page_bytes or os.sysconf("SC_PAGE_SIZE")
            elif commit > newest:
                newest, chosen, self._page_bytes = commit, (free, directory), size
                self._states = bytearray([_USED] * 2) + bytearray(last - 1)
        return chosen

    def _note_free(self, listed: bytes) -> None:
        count, *pages = struct.unpack_from(f"={len(listed) // 8}Q", listed) or [1]
        if count > len(pages):
            self._fault("has a list that is cut short")
        for page in pages[:count]:
            self._claim(page, 1, _FREE)

    def _note_table(self, entry: _Entry) -> None:
        text, stored = entry.key.decode("latin-1"), self._read(entry.offset, entry.size)
        if text not in _NAMES or len(stored) != _TREE.size:
            self._fault(f"has the stray entry {entry.key[:20].hex()}")
        for name in get_close_matches(text, _NAMES, 1) * (len(stored) == _TREE.size):
            self._tables.setdefault(_NAMES[name], _Tree(*_TREE.unpack(stored)))

    def _walk(self, name: bytes, tree: _Tree) -> Iterator[_Entry]:
        self._name, self._counts, count = name, [0, 0, 0], 0
        if tree.root != _NO_PAGE:
            for entry in self._page(tree.root, tree.depth, b"", None, ()):
                count += 1
                yield entry
        if tree.flags & _ORDER_FLAGS != _BY_INTEGER * (name == _FREE_LIST):
            self._fault("has the wrong flags")
        if name not in self._faulty and [*self._counts, count] != list(tree[3:7]):
            self._fault("has more or fewer pages and entries than it says")

    def _page(
        self, number: int, height: int, low: bytes, high: bytes | None, above: tuple[int, ...]
    ) -> Iterator[_Entry]:
        """Yield the entries under a page, whose keys should be from `low` and below `high`."""
        self._pause()
        page = self._read(number * self._page_bytes, self._page_bytes)
        if len(page) < self._page_bytes or number in above or len(above) > _MAX_DEPTH:
            self._fault(f"leads to the page {number}, which is missing")
            return
        if not self._claim(number, 1, _USED):
            return
        own, kind, _, _ = _HEADER.unpack_from(page)
        expected = _LEAF if height == 1 else _BRANCH
        if (own, kind) != (number, expected):
            self._fault(f"has a damaged header in the page {number}")
            kind = kind if kind in (_BRANCH, _LEAF) else expected
        self._counts[kind == _LEAF] += 1
        nodes = list(self._nodes(number, page))
        keys = [self._ordered(key) for key, *_ in nodes[kind == _BRANCH :]]
        if keys and (keys != sorted(set(keys)) or keys[0] < low or (high and keys[-1] >= high)):
            self._fault(f"has keys out of order in the page {number}", is_disorder=True)
        if kind == _LEAF:
            yield from self._values(number, page, nodes)
            return
        bounds = [low, *keys, high]
        for place, (_, size, flags, _) in enumerate(nodes):
            within = bounds[place] or b"", bounds[place + 1]
            yield from self._page(size | flags << 32, height - 1, *within, (*above, number))

    def _stray(self, number: int) -> Iterator[_Entry]:
        page = self._read(number * self._page_bytes, self._page_bytes)
        if len(page) == self._page_bytes and _HEADER.unpack_from(page)[:2] == (number, _LEAF):
            yield from self._values(number, page, list(self._nodes(number, page)))

    def _nodes(self, number: int, page: bytes) -> Iterator[tuple[bytes, int, int, int]]:
        """Yield each node's key, its size, its flags, and the offset that follows its key."""
        _, _, lower, upper = _HEADER.unpack_from(page)
        if not _HEADER.size < lower <= upper <= len(page) or lower % 2:
            self._fault(f"has a damaged header in the page {number}")
        places = struct.unpack_from(f"={max(min(lower, len(page)) // 2 - 8, 0)}H", page, 16)
        if min(places, default=upper) != upper:
            self._fault(f"has a damaged list of nodes in the page {number}")
        for at in places:
            if _HEADER.size < at <= len(page) - _NODE.size:
                low, high, flags, key_bytes = _NODE.unpack_from(page, at)
                if (end := at + _NODE.size + key_bytes) <= len(page):
                    yield page[at + _NODE.size : end], low | high << 16, flags, end
                    continue
            self._fault(f"has a node outside the page {number}", is_overrun=True)

    def _values(
        self, number: int, page: bytes, nodes: list[tuple[bytes, int, int, int]]
    ) -> Iterator[_Entry]:
        taken = 0
        for key, size, flags, at in nodes:
            if flags not in ((_IS_TABLE,) if self._name == _DIRECTORY else (0, _IS_LARGE)):
                self._fault(f"has a node with the wrong flags in the page {number}")
            held = 8 if flags & _IS_LARGE else size
            taken += (_NODE.size + len(key) + held + 1) // 2 * 2
            if at + held > len(page):
                self._fault(f"has a node outside the page {number}", is_overrun=True)
            elif not flags & _IS_LARGE:
                yield _Entry(key, number * self._page_bytes + at, size)
            elif self._overflow(first := struct.unpack_from("=Q", page, at)[0], size):
                yield _Entry(key, first * self._page_bytes + _HEADER.size, size)
        if taken != len(page) - _HEADER.unpack_from(page)[3]:
            self._fault(f"has nodes of the wrong sizes in the page {number}")

    def _overflow(self, first: int, size: int) -> bool:
        """Verify the pages of a large value, and return whether it lies within the file."""
        start = first * self._page_bytes
        if start + _HEADER.size + size > self._size():
            self._fault(
                f"has a value in the page {first} that passes the file's end", is_overrun=True
            )
            return False
        own, kind, count = _OVERFLOW_HEADER.unpack(self._read(start, _HEADER.size))
        # There may be spare pages, if the value replaced a larger one in the same transaction.
        if (own, kind) != (first, _OVERFLOW) or count * self._page_bytes < _HEADER.size + size:
            self._fault(f"has a damaged header in the page {first}")
        else:
            self._counts[2] += count
            self._claim(first, count, _USED)
        return True

    def _claim(self, first: int, count: int, state: int) -> bool:
        """Note what some pages are for, and return whether to read them."""
        if self._is_verifying:
            before = self._states[first : first + count]
            if before.count(_UNSEEN) != count:
                self._fault(f"claims the page {first}, which is not its own")
                self.is_doubtful |= _FREE in before
                return _FREE in before
            self._states[first : first + count] = bytes([state]) * count
        return True

    def _ordered(self, key: bytes) -> bytes:
        is_number = self._name == _FREE_LIST and len(key) == 8
        return int(struct.unpack("=Q", key)[0]).to_bytes(8) if is_number else key

    def _fault(self, what: str, is_disorder: bool = False, is_overrun: bool = False) -> None:
        if self._is_verifying:
            self._faulty.add(self._name)
            is_table = self._name not in (_FREE_LIST, _DIRECTORY)
            subject = f"The {'table' if is_table else 'list of'} {self._name.decode()}"
            if len(self._faults) < _MAX_FAULTS:
                self._faults.append(
                    PageFault(f"{subject} {what}.", is_disorder and is_table, is_overrun)
                )

    def _size(self) -> int:
        return os.fstat(self._descriptor).st_size

    def _read(self, offset: int, size: int) -> bytes:
        """Read with a system call, since a mapped file that is cut short would raise SIGBUS."""
        return os.pread(self._descriptor, size, offset) if offset < 1 << 62 else b""
