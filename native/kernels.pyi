"""This file declares everything that Python may call in the Rust kernels.

A kernel never trusts the bytes that it is given. If bytes from a collection are corrupt, it raises
the exception that the caller's `damaged` function returns. Any other unusable argument raises
ValueError or TypeError. No kernel keeps a view of LMDB's memory map after it returns.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, Protocol, Self, TypeAlias, TypeVar, final

_T = TypeVar("_T")
_Bytes: TypeAlias = bytes | memoryview
_Document: TypeAlias = dict[str, Any]
#: This function makes the exception for corrupt data, from a record's key or from a description
#: such as "Row 7".
_Damaged: TypeAlias = Callable[[bytes | str], Exception]

# Checksums. A *sealed* value ends with the CRC-32 of the bytes before it, and is *sound* if that
# checksum is right.

def crc32(data: bytes) -> int: ...
def seal(content: bytes, key: bytes = ...) -> bytes:
    """Return the content followed by its checksum. The checksum also covers `key`."""

def is_sound(value: _Bytes, key: bytes = ...) -> bool: ...
def all_sound(values: list[memoryview]) -> bool: ...

# Networks. A network's *returned form* is the object in which it is returned to a client.

class NetworkError(ValueError):
    """A value is not a network. The message is a sentence for the client."""

class NearMiss(NetworkError):
    """A value is almost a network, but has host bits set, a bad prefix length or a leading zero."""

@final
class Network:
    """An IP network. Networks are ordered by family, then first address, then prefix length."""

    def __new__(cls, version: int, address: int, prefix: int) -> Self:
        """Make a network. An IPv4-mapped IPv6 network becomes an IPv4 network."""

    @staticmethod
    def from_key(key: bytes) -> Network:
        """Decode the bytes that the property `key` gives, and ignore any bytes after them."""

    @property
    def version(self) -> int: ...
    @property
    def address(self) -> int: ...
    @property
    def prefix(self) -> int: ...
    @property
    def last(self) -> Network:
        """The network of this one's last address alone, which sorts last among its subnets."""

    @property
    def key(self) -> bytes:
        """The version, the address and the prefix length, as bytes that sort as networks do."""

    def widen(self, prefix: int) -> Network:
        """Return the network of length `prefix` that contains this network's first address."""

    def contains(self, other: Network) -> bool: ...
    def returned_form(self) -> _Document: ...
    def __lt__(self, other: Network, /) -> bool: ...
    def __le__(self, other: Network, /) -> bool: ...
    def __gt__(self, other: Network, /) -> bool: ...
    def __ge__(self, other: Network, /) -> bool: ...

def read_network(value: object) -> Network:
    """Read a network from its text, a bare address or its returned form, or raise NetworkError."""

def network_id_key(text: bytes) -> bytes | None:
    """Return the stored key of the `_id` that `text` spells, or None if it is not a network."""

def longest_prefix(
    address: Network, greatest: Callable[[Network], tuple[Network, _T] | None], damaged: _Damaged
) -> _T | None:
    """Return the value that is stored with the longest network that contains an address.

    `greatest` takes a bound, and returns the last stored network that sorts at or before the bound,
    with its value.
    """

# Values. pydantic calls these validators, each of which raises ValueError for a bad value.

def exact_float(value: _T) -> _T:
    """Refuse an integer that a double would round. Return any other value unchanged."""

def upper(value: object) -> object:
    """Upper-case text, but keep a letter such as ß whose capital is longer. Other types pass."""

def within_bytes(room: int, text: str) -> str: ...
def read_point(value: object) -> tuple[float, float]:
    """Return the latitude and longitude of `{"lat", "lon"}` or of a GeoJSON Point."""

def read_version(value: object) -> tuple[int, int, int]:
    """Read a version from its text or its returned form."""

def read_date(date_class: type, value: object) -> int:
    """Return milliseconds since 1970, from exact RFC 3339 text or an instance of `date_class`."""

def parse_date(text: str, exact: bool = False) -> int:
    """Read RFC 3339 text. Digits past the millisecond are dropped, or refused when `exact`."""

def date_text(milliseconds: int) -> str | None:
    """Return a date as RFC 3339 text, if it is in the years 1970 to 9999."""

def json_hazards(text: bytes, max_depth: int) -> tuple[bool, bool, bool] | None:
    """Say whether JSON may be too deep, may hold an integer beyond 64 bits, and may hold a `$`.

    Return None if all three answers are no.
    """

# Rows. A typed collection stores each record as a *row*, which is a struct of fixed size. A
# *symbol* is a string that is stored once, and that rows refer to by number.

class _FieldPlan(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def type(self) -> str: ...
    @property
    def offset(self) -> int:
        """The offset of the field's first byte in the row."""

    @property
    def bit(self) -> int | None:
        """The index in the row of the bit that says an optional field is present, or else None."""

    @property
    def text(self) -> tuple[int, int, int] | None:
        """A string's capacity in bytes, then the offset and the size of its stored length."""

    @property
    def fields(self) -> Sequence[_FieldPlan]: ...

class _Vocabulary(Protocol):
    """Gives the kernels Python's classes for records and values, and its readers of an `_id`."""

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
    """The layout of a schema's rows. A *body* is a row without its revision and its checksum."""

    def __new__(
        cls, fields: Sequence[_FieldPlan], key: int | None, size: int, vocabulary: _Vocabulary
    ) -> Self:
        """`key` is the index in `fields` of the field that provides the `_id`, if there is one."""

    def pack(self, values: _Document) -> Any:
        """Pack validated values into a record, whose key is empty unless the `_id` is a network."""

    def rekey(self, body: bytes, symbols: list[str], network: Network) -> Any:
        """Return a copy of a record that has `network` in its key field."""

    def decode(self, body: bytes, symbols: list[str], id: bytes) -> _Document: ...
    def json(self, body: bytes, symbols: list[str], id: bytes) -> bytes: ...

@final
class Tables:
    """Holds an environment's py-lmdb table handles. `translate` converts py-lmdb's exceptions."""

    def __new__(
        cls, handles: Mapping[Any, object], translate: Callable[[Exception], Exception]
    ) -> Self: ...

@final
class LmdbAccess:
    """Lets kernels read and write through a py-lmdb transaction that has `buffers=True`."""

    def __new__(cls, txn: object, tables: Tables) -> Self: ...

@final
class RowCollection:
    """Holds a typed collection's id and format, and caches its symbols across transactions."""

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
    """Reads and writes a typed collection within one transaction.

    A record is returned as its *stored bytes*, with their checksum verified. They are its row,
    followed by its encoded `_id` if no field provides the `_id`.
    """

    def __new__(cls, collection: RowCollection, txn: LmdbAccess, damaged: _Damaged) -> Self: ...
    def get(self, key: bytes) -> bytes | None: ...
    def follow(self, key: bytes, entry: _Bytes) -> bytes:
        """Return the record that `entry`, a key's value in the table of row numbers, points to."""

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
        """Store records whose keys are new, at consecutive revisions that start with `revision`."""

    def delete(self, totals: _Totals, key: bytes) -> None: ...
    def flush(self) -> None:
        """Write out the blocks that `put` and `delete` have changed."""

# Scans.

_Operand: TypeAlias = int | float | bytes

@final
class Word:
    """A word is one scalar at a fixed offset in every row.

    An operand that is compared with a word of bytes must have the same length as the word.
    """

    def __new__(
        cls, offset: int, size: int, encoding: Literal["signed", "unsigned", "float", "bytes"]
    ) -> Self: ...
    @staticmethod
    def bit(place: int) -> Word: ...
    @property
    def size(self) -> int: ...

@final
class Predicate:
    """A compiled test of rows. It reads an absent field as zeros, and does not skip free rows."""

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
        """Test whether the network that is stored in the word `member` contains `network`."""

    @staticmethod
    def symbol(word: Word, test: Callable[[int], bool]) -> Predicate:
        """Test a symbol by calling `test` once for each distinct number. An absent symbol fails."""

    def test(self, rows: bytes, size: int) -> list[bool]:
        """Return whether each row passes. `rows` is a series of rows of `size` bytes each."""

@final
class Top:
    """Rules out the rows that cannot be among the first `wanted` of a sort.

    Each row gets a *rank*, which is a number that orders the rows as the sort does. `floor` is the
    rank at which the previous page ended.
    """

    @staticmethod
    def by_value(
        word: Word, bit: int | None, direction: float, floor: float | None, wanted: int
    ) -> Top:
        """Rank by a number times `direction`. If `bit` is clear, the number counts as lowest."""

    @staticmethod
    def by_distance(
        point: tuple[Word, Word],
        centre: tuple[float, float],
        radius: float,
        floor: float | None,
        wanted: int,
        slack: float,
    ) -> Top:
        """Rank by distance on a sphere, to within `slack`. Each pair has its latitude first."""

@final
class Scan:
    """One pass over the `total` rows of a collection, which finds those that pass a predicate.

    The scan calls `check` many times in each millisecond, so that the caller can pause or stop it.
    It calls `verified` with the seconds that it spent on checksums.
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
        """Return the fraction of rows that pass, in a sample of at most `blocks` blocks."""

    def numbers(self) -> list[int]: ...
    def select(self, top: Top | None) -> list[bytes] | None:
        """Return the records that pass in the next few blocks, or None at the end."""

    def group(
        self,
        key: Sequence[Word],
        totals: Sequence[tuple[str, Word, int | None]],
        grown: Callable[[int], None],
    ) -> list[tuple[int, int, list[tuple[int, int | float, bool]]]]:
        """Group the rows that pass. `grown` is called with the number of new groups as they appear.

        Each item of `totals` is an operator (`$sum`, `$avg`, `$min` or `$max`), a word, and the bit
        that says that the word is present. Each group is returned as the number of its first row,
        its count of rows, and a result for each total. A result holds how many rows had the word,
        their sum or extreme, and whether any summed integer needed more than 32 bits.
        """

# Requests.

class HeadTooLarge(ValueError):
    """A request's line and headers are over their limit."""

@final
class Router:
    """Holds the routes and the limits that all the request readers of one worker share.

    Each route is a method, a path template, and an object that stands for the route. `make_request`
    takes a method, a path, a query string, headers, whether to keep the connection, the route, the
    path's parameters and the content. The route and the content are None unless the request is
    *direct*, which means that it matches one of these routes and has a body of at most
    `max_body_bytes`.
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
    """Receives the callbacks of one httptools parser, and appends what it reads to `events`.

    A direct request is appended once it is complete. Any other request is appended as soon as its
    head is complete, and is followed by the parts of its body and then by None. A request that
    offers to upgrade the protocol appends nothing. While `events` is empty, a direct request is
    passed to `enqueue` instead.
    """

    #: The parser must be set before anything is parsed.
    parser: object

    def __new__(cls, router: Router, events: list[Any], enqueue: Callable[[Any], None]) -> Self: ...
    @property
    def begun(self) -> int:
        """The number of requests that have begun on this connection."""

    @property
    def body_bytes(self) -> int:
        """The total number of body bytes that have been read on this connection."""

    @property
    def target(self) -> bytes: ...
    @property
    def headers(self) -> dict[bytes, bytes] | None:
        """The headers read so far, by lower-case name, or None if no head is being read."""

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
    """Holds what the outboxes of one worker share, and flushes them all together."""

    #: This is the value of the Date header.
    date: bytes

    def __new__(cls, status_lines: Mapping[int, bytes]) -> Self: ...
    def flush(self) -> None: ...

@final
class Outbox:
    """Buffers the answers of one connection. It flushes itself once the buffer is large."""

    transport: object

    def __new__(cls, outboxes: Outboxes) -> Self: ...
    def add(self, response: _Response, method: bytes, keep_alive: bool) -> None: ...
    def flush(self) -> None: ...

# Metrics.

@final
class Histogram:
    """A histogram that keeps its counters in `cells`.

    There is a cell for each bound, then one for values above all the bounds, then one for the sum
    of the values, and then one for each tag.
    """

    def __new__(
        cls, cells: memoryview[float], bounds: Sequence[float], tags: Sequence[int]
    ) -> Self: ...
    def observe(self, value: float, tag: int | None = None) -> None: ...

# Sorting. An *entry* is a key, a line number and a payload. A *chunk* is a series of entries in
# sorted order, and a *run* is a series of chunks in sorted order.

@final
class SortBuffer:
    def __new__(cls) -> Self: ...
    def add(self, records: list[Any], line: int, step: int, payloads: list[bytes]) -> int:
        """Add an entry for each record's `key`, and return the memory that all the entries take."""

    def sort(self, chunk_bytes: int) -> tuple[list[bytes], bytes, bytes]:
        """Sort and empty the buffer. Return the chunks, the first key and the last key."""

@final
class Merge:
    """Merges sorted runs. With `last_only`, it keeps only the last entry of each key."""

    def __new__(cls, runs: Sequence[Iterator[bytes]], last_only: bool) -> Self: ...
    @property
    def dropped(self) -> int:
        """The number of entries that `last_only` has left out so far."""

    def take(self, max_bytes: int, overhead: int) -> bytes:
        """Return the next chunk, or empty bytes at the end.

        The chunk exceeds `max_bytes` only if it has a single entry. Each entry counts as `overhead`
        bytes more than its real size.
        """

def chunk_entries(chunk: bytes) -> list[tuple[bytes, int, bytes]]: ...

# Files.

@final
class Mmdb:
    """Iterates over a MaxMind DB file's networks in order, each with the offset of its record."""

    def __new__(cls, content: _Bytes) -> Self: ...
    def __iter__(self) -> Self: ...
    def __next__(self) -> tuple[Network, int]: ...
    def record(self) -> Any:
        """Decode the record of the network that the iterator returned last."""
