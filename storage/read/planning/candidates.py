"""Building the candidate plan that answers a query through one index or the primary key."""

from collections.abc import Sequence
from itertools import product, starmap
from math import prod

from schemas.indexes import PRIMARY, Direction
from schemas.ordering import NETWORK_OBJECT, NETWORK_TEXT, invert
from schemas.values import Casts
from storage.engine.index import Index
from storage.engine.records import END, Records
from storage.engine.rows import RowRecords
from storage.query.filter.bounds import Ranges, intersect
from storage.query.filter.nodes import And, Filter, GeoTest, Near, NetworkTest, paths_of, seen_in
from storage.read.planning.narrowing import (
    clauses_of,
    implies,
    is_point,
    narrow,
    narrow_arrays,
    narrow_networks,
    narrow_wildcard,
    requires,
    reversed_ranges,
)
from storage.read.planning.plans import EVERYTHING, IndexScan, KeyStream, Query, Rings

KeyPattern = Sequence[tuple[str, Direction]]

_WHOLE = [(b"", END)]
#: The most ranges that the `$in`s of several fields may multiply into.
_MAX_RANGES = 10_000
#: The most streams that are merged to give an order.
_MAX_STREAMS = 200


def primary_scan(records: Records, query: Query) -> IndexScan:
    codec = records.collection.codec
    clauses = clauses_of(seen_in(query.filter, None) if query.collation else query.filter)
    ranges, settled = narrow(clauses, "_id", codec.casts)
    sort = () if query.collation else query.sort
    if key := _key_field(records):
        by_field, also = narrow(clauses, key, codec.casts)
        if by_field is not None:
            if codec.keyed_by_network:
                networks = intersect(by_field, [(NETWORK_OBJECT, NETWORK_OBJECT + END)])
                by_field = [(NETWORK_TEXT + lo[2:], NETWORK_TEXT + hi[2:]) for lo, hi in networks]
            ranges = by_field if ranges is None else intersect(ranges, by_field)
            settled += also
    residual = _without(clauses_of(query.filter), settled)
    scan = IndexScan(PRIMARY, [KeyStream(b"", _WHOLE if ranges is None else ranges)], residual, 0)
    scan.bounded = int(ranges is not None)
    if sort and sort[0][0] in ("_id", key):
        scan.reverse, scan.gives = sort[0][1] < 0, (len(sort),)
    else:
        scan.complete = not query.is_sorted
    return scan


def index_plan(index: Index, query: Query, casts: Casts) -> IndexScan | Rings | None:
    """Return the plan that uses an index, or None if the index may lack a matching document."""
    if index.codec.text:
        return None
    definition, arrays = index.definition, index.arrays
    keys, filter, collation = index.codec.keys, query.filter, index.codec.collation
    if collation or query.collation:
        filter = seen_in(filter, collation)
    if index.codec.partial is not None and not implies(filter, index.codec.partial, casts):
        return None
    # Whether it is sparse or not, an index with a computed field holds just the documents that have
    # a place or a network there.
    computed = index.codec.computed
    sparse = definition.sparse and computed is None
    if sparse and not any(requires(filter, path, casts) for path, _ in keys):
        return None
    clauses = clauses_of(filter)
    area = found = None
    if wildcard := index.codec.wildcard:
        if (found := narrow_wildcard(filter, wildcard, casts)) is None:
            return None
    elif computed is not None and keys[computed][1] == "cidr":
        if (found := narrow_networks(filter, keys[computed][0])) is None:
            return None
    elif computed is not None:
        areas = (
            c for c in clauses if isinstance(c, GeoTest | Near) and c.path == keys[computed][0]
        )
        if (area := max(areas, key=lambda c: isinstance(c, Near), default=None)) is None:
            return None

    # The scan uses the leading fields that the filter limits to exact values (`points`), and then
    # at most one field that it limits to ranges (`last`).
    points: list[list[bytes]] = []
    last: Ranges | None = None
    settled: list[int] = []
    fixed = 0  # This mask has a bit for each field that the filter limits to one value.
    for number, (path, direction) in enumerate(keys):
        exact: list[int] = []
        if number == computed and found is not None:
            last = found
            tests = ((n, c) for n, c in enumerate(clauses) if isinstance(c, NetworkTest))
            settled += [n for n, test in tests if narrow_networks(test, path) == found]
            break
        if number == computed and area and (grid := index.codec.grid):
            is_measurable = isinstance(area, Near) and (grid.is_flat or not area.is_flat)
            if area is query.near and is_measurable and not query.sort and query.ordered:
                return Rings(definition.name, _joined(points))
            last = grid.cover(area)
            break
        if not arrays >> number & 1:
            ranges, exact = narrow(clauses, path, casts)
        elif arrays & (1 << number) - 1:
            break  # Two fields of one array may be matched by different elements.
        else:
            ranges = narrow_arrays(filter, path, casts)
        if ranges is None or (points and prod(map(len, points)) * len(ranges) > _MAX_RANGES):
            break
        settled += exact
        if not all(starmap(is_point, ranges)):
            last = reversed_ranges(ranges) if direction == -1 else ranges
            break
        lows = [low for low, _ in ranges]
        points.append(sorted(map(invert, lows)) if direction == -1 else lows)
        fixed |= (len(lows) == 1) << number

    scan = IndexScan(
        definition.name,
        [],
        _without(clauses_of(query.filter), settled),
        len(points) + (last is not None),
    )
    scan.complete = not query.is_sorted
    # The `_id` at the end of an entry is never collated.
    names_id = "_id" in dict(query.sort) or "_id" in dict(keys)
    is_comparable = collation == query.collation and not (collation and names_id)
    start = scan.skips = (
        _order(scan, query, keys, points, arrays) if query.sort and is_comparable else 0
    )
    tails, ends = _joined(points[start:]), last or _WHOLE
    for head in _joined(points[:start]) if last != [] else ():
        spans = [(head + tail + lo, head + tail + hi) for tail in tails for lo, hi in ends]
        scan.streams.append(KeyStream(head, spans))
    scan.repeats = bool(arrays & ~fixed)
    is_readable = not (definition.clustering or collation or wildcard)
    if is_readable and (query.fields is not None or scan.residual is not EVERYTHING):
        held = {path for path, direction in keys if direction in (1, -1)} | {"_id"}
        tested = paths_of(scan.residual)
        scan.covers_residual = tested is not None and tested <= held
        read = None if query.fields is None or query.near else query.fields.union(dict(query.sort))
        scan.covers_fields = read is not None and read <= held
    return scan


def _order(
    scan: IndexScan, query: Query, keys: KeyPattern, points: list[list[bytes]], arrays: int
) -> int:
    """Set an index scan's direction and order to satisfy as much of the sort as possible.

    Returns how many of the index's fields come before the fields that give that order.
    """
    sort = [*query.sort, ("_id", query.sort[-1][1])]
    fields = [*keys, ("_id", -1 if keys[-1][1] == -1 else 1)]
    best, sorted_by = 0, dict(sort)
    for start in range(len(points) + 1):
        if fields[start][0] not in sorted_by:
            continue
        if prod(map(len, points[:start])) > _MAX_STREAMS:
            break
        fixed = {keys[n][0] for n in range(start) if len(points[n]) == 1 and not arrays >> n & 1}
        wanted = [(part, *field) for part, field in enumerate(sort) if field[0] not in fixed]
        gives: list[int] = []
        complete, reverse = not wanted, bool(wanted) and wanted[0][2] != fields[start][1]
        for (part, path, direction), number in zip(wanted, range(start, len(fields)), strict=False):
            if (
                fields[number] != (path, -direction if reverse else direction)
                or arrays >> number & 1
            ):
                break
            gives.append(part)
            if complete := path == "_id":
                break
        if (complete, len(gives)) > (scan.complete, len(scan.gives)) and gives:
            scan.complete, scan.gives, scan.reverse, best = complete, tuple(gives), reverse, start
    return best


def _joined(points: list[list[bytes]]) -> list[bytes]:
    return list(map(b"".join, product(*points)))


def _without(clauses: tuple[Filter, ...], settled: list[int]) -> Filter:
    if len(set(settled)) == len(clauses):
        return EVERYTHING
    rest = [clause for number, clause in enumerate(clauses) if number not in settled]
    return rest[0] if len(rest) == 1 else And(tuple(rest))


def _key_field(records: Records) -> str | None:
    """Return the key field of a typed collection, if its ranges can serve as ranges of `_id`.

    A version cannot: the field is an object and the `_id` is text, so their order keys differ.
    """
    if not isinstance(records, RowRecords):
        return None
    schema = records.codec.layout.schema
    return schema.key if schema.key and schema.fields[schema.key].type != "version" else None
