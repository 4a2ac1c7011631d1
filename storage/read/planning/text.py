"""The plan of a query that has `$text`. There is only one, so nothing is counted."""

from msgspec.structs import replace

from schemas.error_numbers import Mongo
from schemas.errors import Code, Problem
from schemas.extjson import show
from schemas.ordering import invert
from storage.engine.index import IndexCodec
from storage.engine.records import Records
from storage.query.filter.nodes import And, Expr, Filter, Leaf, Near, Or, seen_in
from storage.query.text import TextQuery, term_key
from storage.read.planning.narrowing import clauses_of, implies, is_point, narrow
from storage.read.planning.plans import EVERYTHING, TextScan


def text_plan(
    records: Records, filter: Filter, leaves: list[Leaf | Expr], is_hinted: bool
) -> tuple[Filter, TextScan | None] | None:
    """If a filter has `$text`, return a filter that can be tested without a plan, and its plan.

    Under `$or` there is no plan, and each document's text is read.
    """
    found = [leaf for leaf in leaves if type(leaf) is Expr and leaf.text]
    if not found:
        return None
    others = tuple(clause for clause in clauses_of(filter) if clause is not found[0])
    is_negated = _with(filter, found[0], EVERYTHING) == filter
    if found[1:] or is_negated or is_hinted or Near in map(type, leaves):
        detail = "A filter may have one $text, not under $nor or $not, and with no hint or $near."
        raise Problem(Code.BAD_FILTER, detail)
    rest, index = And(others) if others else EVERYTHING, _index(records)
    if index is None and not records.collection.id:
        return filter, TextScan("", [], EVERYTHING)
    if index is None or not index.text or not found[0].text:
        detail = f"$text needs a text index, and {show(records.collection.name)} has none."
        raise Problem(Code.BAD_FILTER, detail).numbered(Mongo.IndexNotFound)
    query = TextQuery(found[0].text, index.text)
    whole = _with(filter, found[0], replace(found[0], evaluate=query.matches, text=None))
    if len(others) == len(clauses_of(filter)):
        return whole, None
    head = _prefix(records, index, rest)
    heads = [head + term_key(term) for term in sorted(query.terms)]
    return whole, TextScan(index.definition.name, heads, rest if query.is_plain else whole)


def _with(filter: Filter, old: Filter, new: Filter) -> Filter:
    """Replace a leaf, unless it is under a negation."""
    if isinstance(filter, And | Or):
        return type(filter)(tuple(_with(child, old, new) for child in filter.children))
    return new if filter is old else filter


def _index(records: Records) -> IndexCodec | None:
    usable = (
        it
        for it in records.collection.indexes
        if it.definition.state == "live" and not it.definition.hidden
    )
    return next((index for index in usable if index.text), None)


def _prefix(records: Records, index: IndexCodec, filter: Filter) -> bytes:
    """Return the keys of the index's fields before its text, which the filter must fix."""
    filter, casts, prefix = seen_in(filter, None), records.collection.codec.casts, b""
    if index.partial is not None and not implies(filter, index.partial, casts):
        raise _unusable("that the text index's partial filter also matches")
    for path, direction in index.keys[: index.computed]:
        ranges = narrow(clauses_of(filter), path, casts)[0] or []
        if len(ranges) != 1 or not is_point(*ranges[0]):
            raise _unusable(
                f"for one value of {show(path)}, which comes before the text in its index"
            )
        prefix += invert(ranges[0][0]) if direction == -1 else ranges[0][0]
    return prefix


def _unusable(reason: str) -> Problem:
    return Problem(Code.BAD_FILTER, f"$text needs a filter {reason}.").numbered(
        Mongo.NoQueryExecutionPlans
    )
