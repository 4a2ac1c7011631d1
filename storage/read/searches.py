"""Testing changed records against the searches that a serializable transaction made."""

from collections import defaultdict
from collections.abc import Iterable

from schemas.ordering import order_key
from storage import budget
from storage.engine.records import Records
from storage.query.filter.nodes import Compare, Filter, In
from storage.query.paths import MISSING, reach, split, top_names
from storage.read.planning.narrowing import clauses_of
from storage.read.selection import Selection

_Search = tuple[Selection, bytes | None]


def any_would_give(
    records: Records, searches: dict[bytes, bytes | None], keys: Iterable[bytes]
) -> bool:
    """Whether one of some records would now be in the answer to one of a `ReadSet`'s searches.

    A transaction may have made thousands, as a `$lookup` does. So those that ask for exact values are
    hashed by them, and a record is tested only against those that ask for a value that it has.
    """
    others: list[_Search] = []
    hashed: dict[str, dict[bytes, list[_Search]]] = defaultdict(lambda: defaultdict(list))
    for encoded, reached in searches.items():
        budget.check()
        search = (selection := Selection.noted_as(records, encoded)), reached
        if exact := _exact_values(selection.filter):
            for value in exact[1]:
                hashed[exact[0]][order_key(value)].append(search)
        else:
            others.append(search)
    for key in keys:
        if stored := records.get(key):
            document, candidates = records.kernel.decode(stored, top_names(hashed)), [*others]
            for path, by_value in hashed.items():
                for value in reach(document, split(path)):
                    budget.check()
                    candidates += by_value.get(order_key(None if value is MISSING else value), ())
            if any(selection.would_give(key, stored, reached) for selection, reached in candidates):
                return True
    return False


def _exact_values(filter: Filter) -> tuple[str, tuple[object, ...]] | None:
    """Return a path at which every match has one of some values, and those values."""
    for clause in clauses_of(filter):
        if isinstance(clause, In):
            return clause.path, clause.values
        if isinstance(clause, Compare) and clause.op == "$eq":
            return clause.path, (clause.value,)
    return None
