"""Finding a filter's `$near`, and how it measures on the collection that is searched."""

from math import inf

from msgspec.structs import replace

from schemas.error_numbers import Mongo
from schemas.errors import Code, Problem
from schemas.extjson import show
from storage.engine.records import Records
from storage.query.filter.nodes import And, Filter, Near
from storage.read.planning.narrowing import clauses_of


def with_near(records: Records, filter: Filter, nears: list[Near]) -> tuple[Filter, Near]:
    """Return a filter whose leaves include `nears`, and the one of them that orders its matches.

    Only a 2d index says that a field's places are on a plane. Without one they are on the sphere.
    """
    near, clauses = nears[0], clauses_of(filter)
    if nears[1:] or not any(clause is near for clause in clauses):
        detail = "A filter may have one $near, and not under $or, $nor or $not."
        raise Problem(Code.BAD_FILTER, detail)
    if not near.is_flat:
        return filter, near
    indexes = records.collection.definition.live_indexes
    if spans := [index.span for index in indexes if (near.path, "2d") in index.keys]:
        if not any(low <= min(near.centre) and max(near.centre) <= high for low, high in spans):
            detail = f"The centre of $near is outside the 2d index on {show(near.path)}."
            raise Problem(Code.BAD_FILTER, detail, path=near.path).numbered(16433)
        return filter, near
    if near.least or near.most < inf or not near.centre.is_on_earth:
        detail = (
            f"$near with a bare pair measures on a plane, which needs a 2d index on {show(near.path)}; "
            "give a $geometry for metres."
        )
        raise Problem(Code.BAD_FILTER, detail, path=near.path).numbered(Mongo.NoQueryExecutionPlans)
    on_sphere = replace(near, is_flat=False)
    others = tuple(clause for clause in clauses if clause is not near)
    return And((on_sphere, *others)) if others else on_sphere, on_sphere
