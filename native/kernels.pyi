"""Everything that Python may ask of the Rust kernels.

A kernel never trusts bytes. Bytes that came from a collection and are wrong raise whatever the
caller's `damaged` function returns, and any other unusable argument raises ValueError or TypeError.
No kernel keeps a view of LMDB's map after it returns.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, Protocol, Self, TypeAlias, TypeVar, final

_T = TypeVar("_T")
_Bytes: TypeAlias = bytes | memoryview
_Document: TypeAlias = dict[str, Any]
#: Makes the exception for damage, from a record's key or from a description such as "Row 7".
_Damaged: TypeAlias = Callable[[bytes | str], Exception]

# Checksums. A sealed value ends with the CRC-32 of what precedes it.

def crc32(data: bytes) -> int: ...
def seal(content: bytes, key: bytes = ...) -> bytes:
    """Return the content and its checksum. The checksum also covers `key`."""

def is_sound(value: _Bytes, key: bytes = ...) -> bool: ...
def all_sound(values: list[memoryview]) -> bool: ...

# Networks.

class NetworkError(ValueError):
    """A value is not a network. The message is a sentence for the client."""

class NearMiss(NetworkError):
    """A network has host bits set, a bad prefix length or a leading zero."""

@final
class Network:
    """An IP network. Networks are ordered by family, then first address, then prefix length."""

    def __new__(cls, version: int, address: int, prefix: int) -> Self:
        """An IPv4-mapped network becomes an IPv4 one."""

    @staticmethod
    def from_key(key: bytes) -> Network:
        """Undo `key`, ignoring any bytes that follow."""

    @property
    def version(self) -> int: ...
    @property
    def address(self) -> int: ...
    @property
    def prefix(self) -> int: ...
    @property
    def last(self) -> Network:
        """The greatest network within this one, which is its last address alone."""

    @property
    def key(self) -> bytes:
        """The version, the address and the prefix length, as bytes that sort as networks do."""

    def widen(self, prefix: int) -> Network:
        """Return the network of that prefix length which holds this one's first address."""

    def contains(self, other: Network) -> bool: ...
    def returned_form(self) -> _Document: ...
    def __lt__(self, other: Network, /) -> bool: ...
    def __le__(self, other: Network, /) -> bool: ...
    def __gt__(self, other: Network, /) -> bool: ...
    def __ge__(self, other: Network, /) -> bool: ...

def read_network(value: object) -> Network:
    """Read a network from its text, a bare address or its returned form, or raise NetworkError."""

def network_id_key(text: bytes) -> bytes | None:
    """Return the order key of the `_id` that some text spells, if it spells a network."""

def longest_prefix(
    address: Network, greatest: Callable[[Network], tuple[Network, _T] | None], damaged: _Damaged
) -> _T | None:
    """Return what is stored with the longest network that holds an address.

    `greatest` gives the greatest stored network that is not above a bound.
    """

# Values. pydantic calls these while it validates a record. Each refuses with ValueError.

def exact_float(value: _T) -> _T:
    """Refuse an integer that a double would round, and pass anything else."""

def upper(value: object) -> object:
    """Make text upper-case letter for letter, and pass anything else."""

def within_bytes(room: int, text: str) -> str: ...
def read_point(value: object) -> tuple[float, float]:
    """Return the latitude and longitude of `{"lat", "lon"}` or of a GeoJSON Point."""

def read_version(value: object) -> tuple[int, int, int]:
    """Read a version from its text or its returned form."""

def read_date(date_class: type, value: object) -> int:
    """Return the milliseconds of exact RFC 3339 text, or of an instance of `date_class`."""

def parse_date(text: str, exact: bool = False) -> int:
    """Read RFC 3339 text. Digits past the millisecond are dropped, or refused when `exact`."""

def date_text(milliseconds: int) -> str | None:
    """Return a date as RFC 3339 text, if it is in the years 1970 to 9999."""

def json_hazards(text: bytes, max_depth: int) -> tuple[bool, bool, bool] | None:
    """Say whether JSON may be too deep, may hold an integer beyond 64 bits, and may hold a `$`.

    The answer is None if it can do none of these.
    """

# Rows.

class _FieldPlan(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def type(self) -> str: ...
    @property
    def offset(self) -> int:
        """Where the field starts in the row."""

    @property
    def bit(self) -> int | None:
        """For an optional field, the place in the row of the bit that says that it is there."""

    @property
    def text(self) -> tuple[int, int, int] | None:
        """For a string: its room, and the offset and the size of its length."""

    @property
    def fields(self) -> Sequence[_FieldPlan]: ...

class _Vocabulary(Protocol):
    """The classes of a record and of its values, and the functions that read an encoded `_id`."""

    record: Callable[[bytes, bytes, list[str]], object]
    cidr: Callable[[], _Document]
    cidr_text: Callable[[str], str]
    version_text: Callable[[str], str]
    point: Callable[[], _Document]
    date: Callable[[int], object]
    unpack: Callable[[bytes], _Document]
    to_json: Callable[[bytes], bytes]

@final
class RowFormat:
    """A schema's struct. A *body* is a row without its revision and its checksum."""

    def __new__(
        cls, fields: Sequence[_FieldPlan], key: int | None, size: int, vocabulary: _Vocabulary
    ) -> Self:
        """`key` is the place in `fields` of the one that makes the `_id`."""

    def pack(self, values: _Document) -> Any:
        """Return the record of validated values. Its key is empty unless a network makes it."""

    def rekey(self, body: bytes, symbols: list[str], network: Network) -> Any:
        """Return the same record under another network."""

    def decode(self, body: bytes, symbols: list[str], id: bytes) -> _Document: ...
    def json(self, body: bytes, symbols: list[str], id: bytes) -> bytes: ...

@final
class Tables:
    """An environment's py-lmdb handles, by name. `translate` replaces what py-lmdb raises."""

    def __new__(
        cls, handles: Mapping[Any, object], translate: Callable[[Exception], Exception]
    ) -> Self: ...

@final
class LmdbAccess:
    """A py-lmdb transaction, opened with `buffers=True`, for kernels to read and write through."""

    def __new__(cls, txn: object, tables: Tables) -> Self: ...

@final
class RowCollection:
    """A typed collection's format and id, and a cache of its symbols that outlives transactions."""

    def __new__(cls, id: int, format: RowFormat) -> Self: ...

def revision_of(stored: bytes) -> int: ...
def etag(epoch: str, revision: int) -> str: ...

class _Totals(Protocol):
    count: int
    rows: int
    symbols: int

class _Record(Protocol):
    key: bytes
    body: bytes
    symbols: list[str]
    id: bytes

@final
class Rows:
    """A typed collection within one transaction. Records come and go as verified stored bytes."""

    def __new__(cls, collection: RowCollection, txn: LmdbAccess, damaged: _Damaged) -> Self: ...
    def get(self, key: bytes) -> bytes | None: ...
    def follow(self, key: bytes, entry: _Bytes) -> bytes:
        """Return the record that a key's entry in the table of row numbers leads to."""

    def row(self, number: int) -> bytes:
        """Return the record in a row that is known to be in use."""

    def look_up(self, address: Network) -> bytes | None:
        """Return the record whose key is the longest network that holds an address."""

    def decode(self, stored: bytes) -> _Document: ...
    def json(self, stored: bytes) -> bytes: ...
    def json_page(self, page: list[bytes]) -> list[bytes]: ...
    def symbol_text(self, number: int) -> str: ...
    def symbol_number(self, text: str) -> int | None: ...
    def put(self, totals: _Totals, record: _Record, revision: int, created: bool) -> bytes: ...
    def insert(self, totals: _Totals, records: Sequence[_Record], revision: int) -> None:
        """Put records whose keys are new, at that revision and at those that follow it."""

    def delete(self, totals: _Totals, key: bytes) -> None: ...
    def flush(self) -> None:
        """Write out the blocks that `put` and `delete` have changed."""

# Scans.

_Operand: TypeAlias = int | float | bytes

@final
class Word:
    """One scalar at a fixed place in every row. An operand for a word of bytes is as long as it."""

    def __new__(
        cls, offset: int, size: int, encoding: Literal["signed", "unsigned", "float", "bytes"]
    ) -> Self: ...
    @staticmethod
    def bit(place: int) -> Word: ...
    @property
    def size(self) -> int: ...

@final
class Predicate:
    """A test of rows. It takes an absent field for zeros, and does not know about free rows."""

    @staticmethod
    def constant(answer: bool) -> Predicate: ...
    @staticmethod
    def all_of(children: Sequence[Predicate]) -> Predicate: ...
    @staticmethod
    def any_of(children: Sequence[Predicate]) -> Predicate: ...
    def __invert__(self) -> Predicate: ...
    @staticmethod
    def compare(
        word: Word, op: Literal["$eq", "$gt", "$gte", "$lt", "$lte"], value: _Operand
    ) -> Predicate: ...
    @staticmethod
    def among(words: Sequence[Word], values: Iterable[Sequence[_Operand]]) -> Predicate: ...
    @staticmethod
    def remainder(word: Word, divisor: int, remainder: int) -> Predicate: ...
    @staticmethod
    def any_bit(word: Word, mask: int, clear: bool) -> Predicate:
        """Test whether any bit of the mask is set in the word or, with `clear`, is not set."""

    @staticmethod
    def contains(member: Word, network: Network) -> Predicate:
        """Test whether the network that fills `member` contains another."""

    @staticmethod
    def symbol(word: Word, test: Callable[[int], bool]) -> Predicate:
        """Ask `test` once about each symbol's number. An absent symbol does not pass."""

    def test(self, rows: bytes, size: int) -> list[bool]:
        """Return the answer for each of some joined rows."""

@final
class Top:
    """Rules out the rows that cannot be among the first `wanted` of a sort.

    `floor` is the rank at which the last page ended.
    """

    @staticmethod
    def by_value(
        word: Word, bit: int | None, direction: float, floor: float | None, wanted: int
    ) -> Top:
        """Rank by a number times a direction. Where `bit` is clear, the number is the least."""

    @staticmethod
    def by_distance(
        point: tuple[Word, Word],
        centre: tuple[float, float],
        radius: float,
        floor: float | None,
        wanted: int,
        slack: float,
    ) -> Top:
        """Rank by distance on a sphere, to within `slack`. Latitudes come first."""

@final
class Scan:
    """One pass over `total` rows.

    It calls `check` many times in each millisecond, and tells `verified` the seconds that
    checksums took.
    """

    def __new__(
        cls,
        rows: Rows,
        total: int,
        predicate: Predicate,
        check: Callable[[], None],
        verified: Callable[[float], None],
    ) -> Self: ...
    def count(self) -> int: ...
    def share(self, blocks: int) -> float:
        """Return the share of rows that pass, in a sample of up to that many blocks."""

    def numbers(self) -> list[int]: ...
    def select(self, top: Top | None) -> list[bytes] | None:
        """Return the records that pass in the next few blocks, or None at the end."""

    def group(
        self,
        key: Sequence[Word],
        totals: Sequence[tuple[str, Word, int | None]],
        grown: Callable[[int], None],
    ) -> list[tuple[int, int, list[tuple[int, int | float, bool]]]]:
        """Group the rows that pass. `grown` is told how many new groups there are, as they appear.

        Each total is `$sum`, `$avg`, `$min` or `$max`, a word, and the bit that says it is there.
        A group is the number of its first row, its count, and for each total: how many rows had
        the word, their sum or extreme, and whether any of them needed more than 32 bits.
        """

# Requests.

class HeadTooLarge(ValueError):
    """A request's line and headers are over their limit."""

@final
class Router:
    """What the request readers of one server share.

    Each route is a method, a path's template, and an object that stands for it. `make_request` takes
    a method, a path, a query string, headers, whether to keep the connection, the route, the path's
    parameters and the content. The route and the content are None unless the request is *direct*,
    which means that it has one of these routes and a body of at most `max_body_bytes`.
    """

    def __new__(
        cls,
        routes: Sequence[tuple[str, str, object]],
        make_request: Callable[..., object],
        max_head_bytes: int,
        max_body_bytes: int,
    ) -> Self: ...

@final
class RequestReader:
    """The protocol for one httptools parser. It appends what it reads to `events`.

    A direct request is appended once it is whole. Any other is appended as soon as its head is, and
    is followed by the parts of its body and then by None. An offer to upgrade appends nothing.
    While `events` is empty, a direct request is given to `enqueue` instead.
    """

    #: Must be set before anything is parsed.
    parser: object

    def __new__(cls, router: Router, events: list[Any], enqueue: Callable[[Any], None]) -> Self: ...
    @property
    def begun(self) -> int:
        """How many requests have begun."""

    @property
    def body_bytes(self) -> int:
        """How many bytes the bodies have had, all together."""

    @property
    def target(self) -> bytes: ...
    @property
    def headers(self) -> dict[bytes, bytes] | None:
        """The headers so far, by their lower-case names, while a head is being read."""

    @property
    def pending(self) -> Any:
        """The direct request whose body is being read, or None."""

    def on_message_begin(self) -> None: ...
    def on_url(self, part: bytes) -> None: ...
    def on_header(self, name: bytes, value: bytes) -> None: ...
    def on_headers_complete(self) -> None: ...
    def on_body(self, part: bytes) -> None: ...
    def on_message_complete(self) -> None: ...

# Answers.

class _Response(Protocol):
    body: bytes
    status: int
    media_type: bytes
    etag: str
    lines: bytes

def header_lines(response: _Response) -> bytes: ...

@final
class Outboxes:
    """What the outboxes of one server share."""

    #: The value of the Date header.
    date: bytes

    def __new__(cls, status_lines: Mapping[int, bytes]) -> Self: ...
    def flush(self) -> None: ...

@final
class Outbox:
    """The answers that one connection has yet to send. It flushes itself once they are large."""

    transport: object

    def __new__(cls, outboxes: Outboxes) -> Self: ...
    def add(self, response: _Response, method: bytes, keep_alive: bool) -> None: ...
    def flush(self) -> None: ...

# Metrics.

@final
class Histogram:
    """Counts in `cells`: one for each bound, one above them, the sum, and one for each tag."""

    def __new__(
        cls, cells: memoryview[float], bounds: Sequence[float], tags: Sequence[int]
    ) -> Self: ...
    def observe(self, value: float, tag: int | None = None) -> None: ...

# Sorting. An entry is a key, a line and a payload, and a chunk is some entries in order.

@final
class SortBuffer:
    def __new__(cls) -> Self: ...
    def add(self, records: list[Any], line: int, step: int, payloads: list[bytes]) -> int:
        """Hold an entry for each record's `key`, and return the memory that all entries take."""

    def sort(self, chunk_bytes: int) -> tuple[list[bytes], bytes, bytes]:
        """Give up the entries, and return their chunks, the first key and the last."""

@final
class Merge:
    """Merges runs of chunks. With `last_only`, it keeps the last of the entries that share a key."""

    def __new__(cls, runs: Sequence[Iterator[bytes]], last_only: bool) -> Self: ...
    @property
    def dropped(self) -> int:
        """How many entries `last_only` has left out so far."""

    def take(self, max_bytes: int, overhead: int) -> bytes:
        """Return the next chunk, or no bytes at the end. Only a lone entry exceeds `max_bytes`.

        Each entry counts as `overhead` bytes more than it takes.
        """

def chunk_entries(chunk: bytes) -> list[tuple[bytes, int, bytes]]: ...

# Files.

@final
class Mmdb:
    """The networks of a MaxMind DB file in order, each with the offset of its record."""

    def __new__(cls, content: _Bytes) -> Self: ...
    def __iter__(self) -> Self: ...
    def __next__(self) -> tuple[Network, int]: ...
    def record(self) -> Any:
        """Decode the record of the network that was given last."""
