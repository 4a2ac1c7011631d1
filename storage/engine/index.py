"""Secondary indexes. `native/src/records/index.rs` computes their entries, and gives their format."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import starmap

from native import kernels
from native.kernels import IndexPlan, Match, Reader, Refused, crc32
from schemas import extjson
from schemas.errors import Code, Problem
from schemas.extjson import show
from schemas.indexes import COLLATED_IDS, PRIMARY, WILDCARD, Direction, IndexDefinition, is_wildcard
from schemas.operands import may_hold_networks
from schemas.ordering import describe_key
from schemas.values import Casts, Document
from storage import budget
from storage.codec import documents
from storage.query.collation import collating, collation_of
from storage.query.filter.cells import Grid
from storage.query.filter.matcher import compile_filter
from storage.query.filter.nodes import (
    And,
    Compare,
    Exists,
    Filter,
    HasType,
    In,
    NetworkTest,
    Not,
    Or,
)
from storage.query.filter.parser import parse_filter
from storage.query.filter.wildcards import Wildcard
from storage.query.paths import MISSING, reach, split, split_strictly, without_keys
from storage.query.text import TextFields


class IndexCodec:
    """An index's definition, compiled."""

    def __init__(self, definition: IndexDefinition, casts: Casts) -> None:
        self.definition = definition
        self.text = TextFields(definition.text) if definition.text else None
        for path in extjson.loads(definition.text)["weights"] if self.text else ():
            split_strictly("all" if path == WILDCARD else path, Code.BAD_DEFINITION)
        self.grid = Grid.of(definition)
        self.keys = list(dict(starmap(_as_stored, definition.keys)).items())
        self.paths = [
            split(path) if is_wildcard(path) else split_strictly(path, Code.BAD_DEFINITION)
            for path, _ in self.keys
        ]
        self.collation = collation_of(definition.collation or b"")
        directions = [direction for _, direction in self.keys]
        #: Whether each indexed field is descending, and lastly whether the `_id` part is.
        self.descending = [direction == -1 for direction in (*directions, directions[-1])]
        #: The place of the field that is not indexed by its value. The index holds only the documents
        #: that have a key there.
        self.computed = next(
            (
                n
                for n, (path, kind) in enumerate(self.keys)
                if kind not in (1, -1) or is_wildcard(path)
            ),
            None,
        )
        self.partial: Filter | None = None
        self.wildcard: Wildcard | None = None
        if definition.partial_filter:
            with collating(self.collation):
                self.partial = parse_filter(extjson.loads(definition.partial_filter), casts)
            _require_simple(self.partial)
        self.plan = IndexPlan(
            definition.number,
            [(path, kind == -1) for n, (path, kind) in enumerate(self.keys) if n != self.computed],
            None
            if self.computed is None
            else (self.computed, self._keys_of(*self.keys[self.computed], casts)),
            (definition.unique, definition.sparse, definition.clustering),
            None if self.partial is None else compile_filter(self.partial),
            self.collation.kernel if self.collation else None,
        )

    def _keys_of(
        self, path: str, kind: Direction, casts: Casts
    ) -> str | tuple[Callable[[Document], list[bytes]], list[str] | None]:
        """Say where the keys of the computed field come from, as `IndexPlan` needs to know it."""
        if self.text:
            return self.text.keys, None
        if is_wildcard(path):
            self.wildcard = Wildcard(path, self.definition.wildcard_projection, self.collation)
            return self.wildcard.keys, None
        if self.grid:
            return partial(self.grid.keys, split(path)), [split(path)[0]]
        if not may_hold_networks(casts, path):
            detail = (
                f"In a typed collection, a cidr key needs a cidr field, which {show(path)} is not."
            )
            raise Problem(Code.BAD_DEFINITION, detail, path="keys")
        return path

    def entries(self, document: Document) -> tuple[list[bytes], bytes, int]:
        """Return what `IndexPlan.entries` does, or raise a Problem."""
        try:
            return self.plan.entries(document, budget.check)
        except Refused as refused:
            raise self.problem(refused) from None

    def problem(self, refused: Refused) -> Problem:
        """Return the error for a document that this index cannot hold."""
        reason, holder, _, document = refused.args
        name = show(self.definition.name)
        if reason != "duplicate":
            id = show(document["_id"])
            detail = (
                f"The index {name} cannot hold the document {id}, which {without_keys(refused)}."
            )
            return Problem(Code.INVALID_DOCUMENT, detail)
        values = {
            path: next((value for value in reach(document, parts) if value is not MISSING), None)
            for (path, _), parts in zip(self.definition.keys, self.paths, strict=True)
        }
        detail = (
            f"The unique index {name} already has {show(values)}, "
            f"from the document {describe_key(holder)}."
        )
        return duplicate_key(self.definition, values, detail)


class Index:
    """Reads the entries of one index, within one transaction."""

    def __init__(self, records: kernels.Records, codec: IndexCodec) -> None:
        self.codec = codec
        self.definition = codec.definition
        self._records = records

    @property
    def arrays(self) -> int:
        """Bit i is set if the i-th field has ever crossed an array."""
        return self._records.arrays(self.definition.number)

    @property
    def shape(self) -> int:
        """A checksum of the parts of the definition that determine the index's entries."""
        definition = self.definition
        parts = definition.keys, definition.sparse, definition.partial_filter
        return crc32(
            repr(parts).encode()
            + (definition.collation or b"")
            + definition.wildcard_projection
            + definition.text
            + (
                repr(definition.span).encode()
                if self.codec.grid and self.codec.grid.is_flat
                else b""
            )
        )

    def scan(self, low: bytes, high: bytes, reverse: bool = False) -> Iterator[Match]:
        """Return the entries with `low <= entry < high`."""
        return Reader(self._records).walk(self.definition.number, [(b"", [(low, high)])], reverse)


def duplicate_key(index: IndexDefinition, values: Document, detail: str) -> Problem:
    key = documents.pack({"pattern": dict(index.keys), "values": values})
    problem = Problem(Code.DUPLICATE_KEY, detail, path=index.keys[0][0])
    return problem.because(index=PRIMARY if index.name == COLLATED_IDS else index.name, key=key)


def _as_stored(path: str, kind: Direction) -> tuple[str, Direction]:
    """All the text keys are stored as one. A hashed key is stored by its value, like an ascending one."""
    if kind == "text":
        return "_fts", kind
    return path, 1 if kind == "hashed" or is_wildcard(path) else kind


def _require_simple(filter: Filter) -> None:
    """Refuse a partial filter that could be slow or could fail, since every write evaluates it."""
    if isinstance(filter, And | Or):
        for child in filter.children:
            _require_simple(child)
    elif isinstance(filter, Not):
        _require_simple(filter.child)
    elif not isinstance(filter, Compare | In | Exists | NetworkTest | HasType):
        detail = "A partial_filter may use comparisons, $in, $exists, $type, and tests of networks."
        raise Problem(Code.BAD_DEFINITION, detail, path="partial_filter")
