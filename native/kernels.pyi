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
#: This function makes the exception for corrupt data, from a record's key, an index's number or a
#: description such as "Row 7".
_Damaged: TypeAlias = Callable[[bytes | int | str], Exception]
#: A kernel calls this many times in each millisecond, so that the caller can pause or stop it.
_Check: TypeAlias = Callable[[], None]
_Ranges: TypeAlias = Sequence[tuple[bytes, bytes]]
#: These are the top-level fields that some work needs. None stands for all of them.
_Names: TypeAlias = Sequence[str] | None
#: This says what part of a body is printed as JSON. A function is given the body, and prints it.
_Shape: TypeAlias = Projection | Callable[[bytes], bytes] | None

# Checksums. A *sealed* value ends with the CRC-32 of the bytes before it, and is *sound* if that
# checksum is right.

def crc32(data: bytes) -> int: ...
def seal(content: bytes, key: bytes = ...) -> bytes:
    """Return the content followed by its checksum. The checksum also covers `key`."""

def is_sound(value: _Bytes, key: bytes = ...) -> bool: ...
def mend(value: bytes) -> bytes | None:
    """Return a sealed value if it is sound, or as it was before one of its bits flipped."""

# Files.

def start_writing(descriptor: int, offset: int, length: int) -> None:
    """Ask the operating system to start sending a part of a file to the disk, where it can."""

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
    def __deepcopy__(self, _memo: object) -> Network: ...
    def __lt__(self, other: Network, /) -> bool: ...
    def __le__(self, other: Network, /) -> bool: ...
    def __gt__(self, other: Network, /) -> bool: ...
    def __ge__(self, other: Network, /) -> bool: ...

def read_network(value: object) -> Network:
    """Read a network from its text, a bare address or its returned form, or raise NetworkError."""

def network_id_key(text: bytes) -> bytes | None:
    """Return the stored key of the `_id` that `text` spells, or None if it is not a network."""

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

# Dates and JSON, as text.

def parse_date(text: str, exact: bool = False) -> int:
    """Read RFC 3339 text. Digits past the millisecond are dropped, or refused when `exact`."""

def date_text(milliseconds: int) -> str | None:
    """Return a date as RFC 3339 text, if it is in the years 1970 to 9999."""

def json_hazards(text: bytes, max_depth: int) -> tuple[bool, bool, bool] | None:
    """Say whether JSON is too deep, has an integer beyond 64 bits, and has a string that starts `$`.

    Return None if all three answers are no.
    """

# Documents. A *body* is an encoded document, whose first byte names its encoding.

class Unsupported(ValueError):
    """BSON holds a deprecated type, which the message names."""

class NotUtf8(ValueError): ...
class NulInName(ValueError): ...

class Refused(Exception):
    """A document has no keys for a sort or an index, or an index cannot take it.

    The arguments are a reason, some bytes, the index's number or None, and the document. The reason
    is "parallel arrays"; "ambiguous part", with that part of a path; "duplicate", with the key of
    the record that has the value; or "too much".
    """

def use_vocabulary(words: object) -> None:
    """Give the kernels Python's classes for values, and the functions that make two errors."""

@final
class Encoded:
    """A value that stands for a document which is already BSON."""

    def __new__(cls, bson: bytes) -> Self: ...

def dump_bson(document: _Document) -> bytes: ...
def load_bson(bytes: bytes, levels: int) -> _Document:
    """Check and decode one document, which may nest `levels` deep."""

def take_in_bson(bytes: bytes, name: str | None = None) -> tuple[bytes, bytes, bytes] | None:
    """Check a client's document without decoding it, and return its `_id`'s key and its body.

    With a `name`, the document is that field of `bytes`, and the third item is the BSON of the other
    fields. The result is None unless `native/src/document/intake.rs` finds the document regular.
    """

def decode_body(body: bytes, names: _Names = None) -> _Document: ...
def body_json(body: bytes) -> bytes: ...
def expand_body(body: bytes) -> bytes: ...
def compress_body(body: bytes) -> bytes:
    """Return a body compressed, if that makes it shorter."""

def splice(body: bytes, names: Sequence[str], changed: bytes) -> bytes:
    """Return a body whose top-level fields `names` are as the body `changed` has them, or lacks them."""

def weigh(value: object, limit: int, levels: int, check: _Check) -> int:
    """Count 16 bytes for each member and element, and the lengths of names and texts.

    A part that is held twice counts twice. Counting stops once it has passed `limit`. A value with more
    than `levels` levels is refused.
    """

def order_key(value: Any) -> bytes: ...
def split_keys(joined: bytes, descending: Sequence[bool]) -> list[bytes]:
    """Split some keys off the start of joined order keys. A descending one stays inverted."""

def key_value(key: bytes, opaque: object) -> Any:
    """Return the value of a scalar's order key, or `opaque` if the key does not keep it."""

# Queries. Each of these classes is compiled once, and then given to a `Reader` or called.

@final
class Regexp:
    def __new__(cls, source: str, options: str) -> Self: ...
    def search(self, text: str, check: _Check) -> bool: ...
    def spans(self, text: str, start: int, check: _Check) -> list[tuple[int, int] | None]:
        """Return the bytes of the first match from a byte on, and then of each group. Or else nothing."""

@final
class Collator:
    """An order of strings. `native/src/document/collation.rs` explains the arguments."""

    def __new__(cls, tag: str, strength: int, case_level: bool, shifted: bool | None) -> Self: ...
    def key(self, value: Any) -> bytes:
        """Return an order key in which the strings are in this order."""

_Place: TypeAlias = tuple[float, float]

@final
class Shape:
    """Points, lines and polygons on the sphere. `native/src/shape.rs` explains the methods.

    A shape that is not valid is a ValueError, whose message gives the reason.
    """

    def __new__(
        cls,
        points: Sequence[_Place],
        lines: Sequence[Sequence[_Place]],
        polygons: Sequence[Sequence[Sequence[_Place]]],
        is_wound: bool,
        check: _Check,
    ) -> Self: ...
    @property
    def has_area(self) -> bool: ...
    def covers(self, place: _Place, dimension: int) -> bool: ...
    def encloses(self, other: Shape, check: _Check) -> bool: ...
    def meets(self, other: Shape, check: _Check) -> bool: ...
    def angle(self, place: _Place) -> float: ...
    def bounds(self) -> list[tuple[float, float, float, float]]: ...

@final
class Language:
    """Cuts text into terms. A sensitivity says whether case counts, and whether accents do."""

    def __new__(cls, code: str | None) -> Self: ...
    def terms(self, text: str, sensitivity: tuple[bool, bool], check: _Check) -> list[str]: ...
    def folded(self, text: str, sensitivity: tuple[bool, bool]) -> str:
        """Return a text without the differences that do not count."""

@final
class Matcher:
    """A filter. Its plan is `("all", plans)`, `("any", plans)`, `("not", plan)` or a leaf.

    A leaf is a test's name, its operand and a path. With None for a path, it tests the subject.

    | Test | Operand |
    |---|---|
    | compare | Whether a value below, equal to and above a second item passes; that item; a `Collator` |
    | among | Order keys, and the `Collator` that made them or None |
    | exists | None |
    | type | Bytes that mark types in BSON |
    | pattern | A `Regexp` |
    | remainder | A divisor and a remainder |
    | bits | Whether set bits are wanted; whether all are; and the index and mask of each byte |
    | network | A network; whether the value may contain it; and whether it may lie within it |
    | size | A number of elements |
    | element | A plan, and whether it tests an element itself rather than its fields |
    | callback | A function of a decoded value, and the names that it needs |
    """

    def __new__(
        cls, plan: tuple[Any, ...], names: _Names, missing: object, check: _Check
    ) -> Self: ...
    def __call__(self, subject: Any) -> bool:
        """Test a decoded value, which may be `missing`."""

@final
class Projection:
    def __new__(cls, paths: Sequence[str], including: bool) -> Self: ...

@final
class SortKey:
    """Each field of a sort or an index is a path, and whether it descends."""

    def __new__(
        cls, fields: Sequence[tuple[str, bool]], names: _Names, collation: Collator | None
    ) -> Self: ...
    def of(self, document: _Document, check: _Check) -> bytes: ...

@final
class IndexPlan:
    def __new__(
        cls,
        number: int,
        fields: Sequence[tuple[str, bool]],
        computed: tuple[int, str | tuple[Callable[[_Document], list[bytes]], _Names]] | None,
        flags: tuple[bool, bool, bool],
        partial: Matcher | None,
        collation: Collator | None,
    ) -> Self:
        """`computed` adds a field at some place. Its keys are the networks at a path, or those that a
        function of the document gives.

        The flags say whether the index is unique, sparse and clustering.
        """

    def entries(self, document: _Document, check: _Check) -> tuple[list[bytes], bytes, int]:
        """Return the entries without their `_id`, their hints, and a mask of fields with arrays."""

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
    def room(self) -> tuple[int, int, int] | None:
        """The capacity of a string or an array, the offset of its stored length, and a size.

        The size is that of a string's length, or of each of an array's items.
        """

    @property
    def fields(self) -> Sequence[_FieldPlan]:
        """An object's fields, or an array's first item."""

@final
class RowFormat:
    """The layout of a schema's rows. A *body* is a row without its revision and its checksum."""

    def __new__(
        cls, fields: Sequence[_FieldPlan], key: int | None, size: int, record: Callable[..., object]
    ) -> Self:
        """`key` is the index in `fields` of the field that provides the `_id`, if there is one."""

    def pack(self, values: _Document) -> Any:
        """Pack validated values into a record, whose key is empty unless the `_id` is a network."""

    def rekey(self, body: bytes, symbols: list[str], network: Network) -> Any:
        """Return a copy of a record that has `network` in its key field."""

    def decode(self, body: bytes, symbols: list[str], id: bytes) -> _Document: ...
    def json(self, body: bytes, symbols: list[str], id: bytes) -> bytes: ...

# Collections, which are read and written through a transaction of py-lmdb.

@final
class Tables:
    """Holds an environment's py-lmdb table handles. `translate` converts py-lmdb's exceptions."""

    def __new__(
        cls, handles: Mapping[Any, object], translate: Callable[[Exception], Exception]
    ) -> Self: ...
    def note_write(self, bytes: int) -> None: ...
    def take_written(self) -> int:
        """Return about how many bytes of pages have been changed since the last call."""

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
    bytes: int
    rows: int
    symbols: int

class _Record(Protocol):
    key: bytes
    body: bytes
    symbols: list[str]
    id: bytes

@final
class Records:
    """Reads and writes one collection within one transaction. Changes wait in memory for `flush`.

    A record is returned as its verified *stored bytes*. They are its revision and its body; or its
    row, followed by its encoded `_id` if no field provides the `_id`. Where a method takes the
    number of an index, None stands for the keys.
    """

    def __new__(
        cls,
        id: int,
        rows: RowCollection | None,
        indexes: Sequence[IndexPlan],
        txn: LmdbAccess,
        damaged: _Damaged,
        check: _Check,
    ) -> Self: ...
    def create(self) -> None:
        """Start with empty trees, since the collection is new."""

    def define(self, indexes: Sequence[IndexPlan]) -> None: ...
    def has(self, key: bytes) -> bool: ...
    def get(self, key: bytes) -> bytes | None: ...
    def numbered(self, number: int) -> bytes: ...
    def number(self, key: bytes) -> int | None: ...
    def inserted(self, after: int | None, reverse: bool, bytes: int) -> list[tuple[int, bytes]]:
        """Return about `bytes` of numbered documents, in the order of their insertion or against it."""

    def look_up(self, index: int | None, address: Network) -> bytes | None:
        """Return the record of the longest network that holds an address."""

    def count(self, index: int | None, ranges: _Ranges, limit: int) -> int: ...
    def arrays(self, index: int) -> int:
        """Return a mask with a bit set for each field that has ever crossed an array."""

    def size(self, index: int | None) -> tuple[int, int]:
        """Return how many bytes and how many runs a tree has."""

    def decode(self, stored: bytes, names: _Names = None) -> _Document: ...
    def json(self, stored: bytes) -> bytes: ...
    def shaped(self, stored: bytes, shape: _Shape) -> bytes: ...
    def bson(self, stored: bytes) -> bytes: ...
    def symbol_text(self, number: int) -> str: ...
    def symbol_number(self, text: str) -> int | None: ...
    def put(self, totals: _Totals, record: _Record, revision: int, created: bool, room: int) -> int:
        """Store a record, and return the bytes that it adds to the indexes, at most `room`."""

    def insert(
        self, totals: _Totals, batch: Sequence[_Record], revision: int, room: int
    ) -> tuple[int, int]:
        """Store records at rising revisions, until one exists, is refused or runs out of time.

        Return how many were stored, and their bytes with those of their index entries.
        """

    def delete(self, totals: _Totals, key: bytes) -> None: ...
    def adopt_row(self, key: bytes, number: int) -> None:
        """Give a key to a row that was copied from an older format."""

    def backfill(self, index: int, keys: Sequence[bytes], work: int) -> tuple[int, int]:
        """Add stored records to one index, until about `work` bytes have been read and written.

        Return how many keys were taken, and the bytes of their entries.
        """

    def flush(self) -> None: ...
    def settle(self, small: int, work: int) -> bool:
        """Do about `work` bytes of merging, and return whether there was any to do.

        A run of at most `small` bytes takes the newer runs, however little they hold.
        """

def is_settled(key: bytes, manifest: bytes) -> bool:
    """Return False only for the manifest of a tree that has several runs, or is being rebuilt."""

#: A tree that the records determine: the name of its table, and its number in that table.
_Derived = tuple[bytes, int]

@final
class Mender:
    """Verifies one collection, and rebuilds its trees. Each `work` is a number of bytes."""

    def __new__(cls, records: Records, totals: _Totals) -> Self: ...
    def verify_records(self, start: int, work: int) -> tuple[int | None, list[int]]:
        """Read records by number. Return where to go on, and the numbers that could not be read."""

    def verify_documents(self) -> int | None:
        """Verify the tree of documents, if there is one, and return how many it holds."""

    def verify_symbol(self, number: int) -> str: ...
    def verify(self, tree: _Derived, start: bytes, work: int) -> bytes:
        """Verify blocks, and return the key to go on from, which is the byte FF at the end."""

    def keys_of(self, numbers: Sequence[int]) -> list[tuple[int, bytes]]:
        """Return those of some sorted numbers that records have, with their keys."""

    def clear_unused(self, numbers: Sequence[int]) -> None:
        """Clear the damage at those of some sorted numbers where no record is affected."""

    def reset(self, tree: _Derived) -> None:
        """Start to rebuild a tree. The caller deletes its blocks. Until it is full, reads fail."""

    def is_being_rebuilt(self, tree: _Derived) -> bool: ...
    def refill(self, tree: _Derived, work: int) -> None: ...

def block_entries(sealed: bytes) -> list[tuple[bytes, bytes | None]]:
    """Return the entries of a tree's block, which is given after the nine-byte prefix of its run."""

# Index scans.

@final
class Match:
    """A matching record, which holds only what was read to match it. Its `Reader` reads the rest."""

    #: The caller may keep the decoded document here.
    document: _Document | None
    def __new__(cls, key: bytes, stored: bytes = ...) -> Self: ...
    @property
    def key(self) -> bytes:
        """The key of the `_id`. It may be empty if the stored bytes are held."""

    @property
    def entry(self) -> bytes:
        """The index entry through which the record was found."""

    @property
    def hints(self) -> bytes: ...
    def shed(self, key: bytes, held_bytes: int) -> None:
        """Keep the key, and drop the document, and also the record if it is larger than that."""

@final
class Reader:
    """Runs the index scans of one query, and counts the keys and documents that it examines."""

    def __new__(cls, records: Records) -> Self: ...
    @property
    def examined(self) -> tuple[int, int]: ...
    def add_examined(self, keys: int, documents: int) -> None: ...
    def walk(
        self,
        index: int | None,
        streams: Sequence[tuple[bytes, _Ranges]],
        reverse: bool = False,
        residual: Matcher | None = None,
        covers: tuple[bool, bool] = ...,
        repeats: _Ranges | None = None,
        counts_keys: bool = True,
    ) -> Walk:
        """Start what `IndexScan` in `storage/read/planning/plans.py` describes."""

    def stored(self, found: Match) -> bytes: ...
    def decode(self, found: Match, names: _Names) -> _Document:
        """Decode some fields, from the index's entry if that covers the query."""

    def passes(self, matcher: Matcher, found: Match) -> bool: ...
    def position(self, sort: SortKey, found: Match) -> bytes: ...
    def page(
        self,
        matches: Iterator[Match],
        extent: tuple[int, int, int],
        looks_further: bool,
        as_bson: bool,
        projection: Projection | Callable[[Match], bytes] | None,
    ) -> tuple[list[bytes], Match | None, float]:
        """Encode a page. `extent` is how many matches to skip, how many to take, and the most bytes.

        Return the documents, the last match if more follow, and about how many seconds encoding took.
        """

@final
class Walk:
    def __iter__(self) -> Self: ...
    def __next__(self) -> Match: ...
    def keys(self, limit: int) -> list[bytes]: ...
    def count(self) -> int: ...
    def top(
        self, sort: SortKey, after: bytes | None, size: int, held_bytes: int
    ) -> list[tuple[bytes, Match]]:
        """Return the first `size` matches that a sort puts after a position, with their positions."""

# Layers. `native/src/layers/` explains them.

@final
class Layers:
    def __new__(cls, layers: Sequence[tuple[str, Records, int | None, str]]) -> Self:
        """Each layer is a name, its records, and the index and the path of their networks."""

    def answer(self, ip: str, merges: bool, shape: _Shape) -> bytes | None:
        """Return `{"ip", "document"}` or else `{"ip", "matches"}`, unless `ip` is no address."""

    def answers(
        self, ips: Sequence[str], merges: bool, shape: _Shape, max_bytes: int, check: _Check
    ) -> list[bytes | None] | None:
        """Return the answer for each address, unless they take more than `max_bytes` together."""

    def body(self, address: Network) -> bytes | None:
        """Return the merged fields of an address as a body."""

class _Flattening(Protocol):
    #: The addresses of a record that fails this are left out.
    record_filter: Matcher | None
    #: These two apply to the merged fields.
    filter: Matcher | None
    projection: Projection | None
    #: If true, there must be one layer, and its networks are given as they are stored.
    nests: bool
    #: If true, adjacent networks with equal fields are joined.
    collapses: bool
    #: These are the first and the last address of each IPv6 range to leave out, in order.
    holes: Sequence[tuple[int, int]]

@final
class Flattened:
    """Reads the merged view of layers in order, as networks that do not overlap."""

    def __new__(cls, layers: Layers, options: _Flattening, check: _Check) -> Self: ...
    def take(self, max_bytes: int) -> list[tuple[Network, bytes]]:
        """Return the next networks, each with the body of its fields. At the end there are none."""

# Scans of rows.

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

    It calls `verified` with the seconds that it spent on checksums.
    """

    def __new__(
        cls,
        rows: Records,
        total: int,
        predicate: Predicate,
        check: _Check,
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

# MaxMind DB files.

@final
class Mmdb:
    """Iterates over a MaxMind DB file's networks in order, each with the offset of its record."""

    def __new__(cls, content: _Bytes) -> Self: ...
    def __iter__(self) -> Self: ...
    def __next__(self) -> tuple[Network, int]: ...
    def record(self) -> Any:
        """Decode the record of the network that the iterator returned last."""

def write_mmdb(
    batches: Iterable[list[tuple[Network, bytes]]],
    kind: str,
    built: int,
    write: Callable[[bytes], object],
) -> None:
    """Build a file in memory from what `Flattened.take` gives, and then write it in parts.

    No IPv6 network may overlap `::/96`. `built` is in seconds since 1970.
    """

def mmdb_alias(content: _Bytes) -> tuple[int, bytes] | None:
    """Return an offset in a written file, and the bytes that there make `::ffff:0:0/96` mean IPv4."""
