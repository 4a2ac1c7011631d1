"""The work that a coordinator sends to the holders of a collection. Each runs on one group's records."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple, TypeAlias

from native.kernels import Match, NetworkError, Refused, read_network
from schemas.ordering import order_key
from schemas.values import Document
from storage import budget
from storage.codec.record import Record
from storage.engine.records import Records, Totals
from storage.query.scores import Scored
from storage.read.cursors import Bookmark
from storage.read.pipeline.access import scanned_groups
from storage.read.pipeline.stage import Context, Stage, through
from storage.read.selection import Selection
from storage.write.commands.phases import rival_of

Recipes: TypeAlias = list[Callable[[Context], Stage]]
Stream: TypeAlias = tuple[Iterator[Any], Callable[[], Document]]


class Search(NamedTuple):
    """The arguments of a `Selection`."""

    filter: Document
    sort: Document | None
    fields: frozenset[str] | None
    hint: str | Document | None


class Order(NamedTuple):
    is_ordered: bool
    wanted: int | None
    after: Bookmark | None


class Found(NamedTuple):
    #: This is None in a stream that has no order.
    bookmark: Bookmark | None
    key: bytes
    stored: bytes
    score: float | None


def portable(records: Records, stored: bytes) -> bytes:
    """Return a record's revision and its encoded document, which need none of this group's symbols."""
    return stored[:8] + records.packed(stored) if records.collection.definition.schema else stored


def totals(records: Records) -> Totals:
    return records.totals


def fetch(records: Records, keys: list[bytes], max_bytes: int) -> list[bytes | None]:
    """Return the records of as many of some keys as fit."""
    found = list[bytes | None]()
    for stored in map(records.get, budget.paced(keys)):
        found.append(stored and portable(records, stored))
        if (max_bytes := max_bytes - len(stored or b"")) < 0:
            break
    return found


def keys(records: Records, low: bytes, high: bytes, limit: int) -> list[bytes]:
    return records.keys(low, high, limit)


def require_unique(records: Records, record: Record) -> None:
    if rival := rival_of(records, record):
        index = next(it for it in records.collection.indexes if it.definition.number == rival[0])
        raise index.problem(
            Refused("duplicate", rival[1], rival[0], records.collection.codec.decode(record))
        )


def longest(records: Records, index: int | None, addresses: list[Any]) -> dict[bytes, bytes]:
    """Return the record of the longest network that holds each address, by its key."""
    if records.read_set is not None:
        records.read_set.whole = True
    found = set[bytes | None]()
    for address in budget.paced(addresses):
        with suppress(NetworkError):
            found.add(records.kernel.look_up(index, read_network(address)))
    return {
        order_key(records.kernel.decode(it, ["_id"])["_id"]): portable(records, it)
        for it in found
        if it
    }


def count(records: Records, search: Search) -> tuple[int, Document | None]:
    selection = Selection(records, *search)
    return selection.count(), _report(selection) if selection.plan else None


def estimate(records: Records, search: Search, unknown: int) -> float:
    return Selection(records, *search).estimate(unknown)


def matches(context: Context, records: Records, search: Search, order: Order) -> Stream:
    selection = Selection(records, *search)

    def found(match: Match) -> Found:
        scored = selection.is_scored and selection.document(match)
        return Found(
            selection.bookmark(match) if order.is_ordered else None,
            selection.key(match),
            portable(records, selection.stored(match)),
            scored.score if isinstance(scored, Scored) else None,
        )

    return map(found, _started(context, selection, order)), lambda: _report(selection)


def documents(
    context: Context, records: Records, search: Search, order: Order, recipes: Recipes
) -> Stream:
    """Run some stages. If there is an order, each document comes with the position of its origin."""
    selection, stages = Selection(records, *search), [make(context) for make in recipes]
    found = _started(context, selection, order)
    if not order.is_ordered:
        return through(stages, selection.documents(found)), lambda: _report(selection)
    placed = (
        (position, document)
        for match in found
        for position in [selection.bookmark(match).position]
        for document in through(stages, selection.documents(iter([match])))
    )
    return placed, lambda: _report(selection)


def groups(context: Context, records: Records, search: Search, recipes: Recipes) -> Stream:
    """Run some stages, and make the unfinished groups of the last."""
    selection, stages = Selection(records, *search), [make(context) for make in recipes]
    found = selection.unordered()
    made = scanned_groups(context, selection, stages) or stages[-1].grouper.groups(
        through(stages[:-1], selection.documents(found))
    )
    return made, lambda: _report(selection)


def _started(context: Context, selection: Selection, order: Order) -> Iterator[Match]:
    if order.is_ordered:
        return selection.ordered(order.wanted, order.after, context.room)
    return selection.unordered(order.wanted)


def _report(selection: Selection) -> Document:
    return selection.explain() | {"needs_sorting": selection.needs_sorting}
