"""`$geoNear`: a `$near` query, and then each document's distance."""

from typing import Any

from schemas.error_numbers import Mongo
from schemas.errors import Code
from schemas.extjson import show
from schemas.fields import value_type
from schemas.values import Document
from storage.engine.records import Records
from storage.engine.rows import RowRecords
from storage.query.arguments import ANY, Form, text
from storage.query.filter import places
from storage.query.filter.nodes import Near
from storage.query.filter.parser import parse_filter
from storage.query.geo.sphere import EARTH_METRES
from storage.query.paths import split_strictly
from storage.query.projection.reshape import with_value
from storage.read.pipeline.stage import Context, Documents, Stage, bad

_FORM = Form(
    10065,
    Mongo.BadValue,
    near=ANY.needed(5860400),
    distanceField=text(16606).strict,
    key=text().strict,
    **dict.fromkeys(
        ("spherical", "minDistance", "maxDistance", "query", "distanceMultiplier"), ANY
    ),
)


def geo_near(context: Context, name: str, spec: Any) -> Stage:
    """Return a placeholder for the stage. `planned` makes the stage that really runs."""
    _FORM.read(spec)

    def run(stream: Documents) -> Documents:
        raise bad("$geoNear must start from a whole collection", 40603)

    return Stage(name, spec, run, needs_order=True)


def planned(records: Records, spec: Document) -> tuple[Document, Stage]:
    """Return a filter that finds documents nearest first, and a stage that adds the distances."""
    path = spec.get("key") or _only_place(records)
    limits = {f"${key}": spec[key] for key in ("minDistance", "maxDistance") if key in spec}
    # With a bare pair, as in MongoDB, distances are radians.
    legacy = type(spec["near"]) is list
    filter = {
        path: {"$nearSphere": spec["near"] if legacy else {"$geometry": spec["near"]}, **limits}
    }
    near = parse_filter(filter)
    assert isinstance(near, Near)
    try:
        scale = places.distance(spec.get("distanceMultiplier", 1)) / (EARTH_METRES if legacy else 1)
    except ValueError as reason:
        raise bad(f"In $geoNear, {reason}", Mongo.BadValue) from None
    field = (
        split_strictly(spec["distanceField"], Code.BAD_PIPELINE) if "distanceField" in spec else ()
    )

    def run(stream: Documents) -> Documents:
        return (with_value(d, field, near.distance(d) * scale) for d in stream) if field else stream

    stage = Stage("$geoNear", spec, run, frozenset([path, *field[:1]]), needs_order=True)
    return {"$and": [filter, spec.get("query", {})]}, stage


def _only_place(records: Records) -> str:
    indexes = records.collection.definition.live_indexes
    paths = {path for index in indexes for path, direction in index.keys if direction == "2dsphere"}
    if not paths and isinstance(records, RowRecords):
        paths = {
            path
            for path, member in records.codec.layout.members.items()
            if value_type(member.field) == "point"
        }
    if len(paths) != 1:
        raise bad(
            f"$geoNear needs a key, since {show(records.collection.name)} has no one field of places",
            Mongo.IndexNotFound,
        )
    return paths.pop()
