"""Which groups should have a collection's slots, and the next move that brings it closer to that."""

from collections import Counter

from schemas.definitions import Definition
from schemas.placement import ALL_SLOTS, IN_MAIN, MAIN, SLOTS, Atlas, Move, Placement, Spread
from storage.engine.catalog import Catalog


def fit_groups(atlas: Atlas, placement: Placement) -> list[str]:
    least = atlas.groups[MAIN].tolerate if placement.tolerate is None else placement.tolerate
    return [
        name for name, it in atlas.groups.items() if it.tolerate >= least and not it.is_draining
    ]


def first_spread(catalog: Catalog, placement: Placement | None) -> Spread:
    shares, start = {}, 0
    for name, count in _wanted(catalog, placement, {}).items():
        shares[name], start = ALL_SLOTS[start : start + count], start + count
    return Spread.of(shares) if shares else IN_MAIN


def next_move(catalog: Catalog, definition: Definition, number: int) -> Move | None:
    """Take slots from the group with most to spare, for the one that lacks most. None moves twice."""
    shares = dict(definition.spread.shares)
    held = {name: len(slots) for name, slots in shares.items()}
    wanted = _wanted(catalog, definition.options.placement, held) or held
    surplus = {name: held.get(name, 0) - wanted.get(name, 0) for name in sorted(held | wanted)}
    source, to = max(surplus, key=surplus.__getitem__), min(surplus, key=surplus.__getitem__)
    count = min(surplus[source], -surplus[to])
    return Move(number, source, to, shares[source][-count:]) if count else None


def _wanted(catalog: Catalog, placement: Placement | None, held: dict[str, int]) -> dict[str, int]:
    """Return how many slots each group should have, or nothing if no group is fit."""
    if placement is None or catalog.atlas is None:
        return {MAIN: SLOTS}
    fit = fit_groups(catalog.atlas, placement)
    if placement.sharded:
        fit.sort(key=lambda name: (-held.get(name, 0), name))
        return {name: SLOTS // len(fit) + (at < SLOTS % len(fit)) for at, name in enumerate(fit)}
    spreads = (it.definition.spread.settled() for it in catalog.live.values() if not it.is_view)
    load = Counter(it.shares[0][0] for it in spreads if len(it.shares) == 1)
    fit.sort(key=lambda name: (-held.get(name, 0), load[name], name))
    return dict.fromkeys(fit[:1], SLOTS)
