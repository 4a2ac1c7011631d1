"""`$geoNear`: a `$near` query, and then each document's distance."""

from functools import partial
from typing import Any

from schemas.error_numbers import Mongo
from schemas.errors import Code
from schemas.extjson import show
from schemas.fields import value_type
from schemas.values import Document
from storage.codec.rows import RowCodec
from storage.engine.records import Records
from storage.query.arguments import ANY, Form, an_object, of_type, text
from storage.query.arithmetic import to_double
from storage.query.expressions import Compiler
from storage.query.filter import places
from storage.query.filter.nodes import Near
from storage.query.filter.parser import parse_filter
from storage.query.geo.sphere import EARTH_METRES
from storage.query.numbers import truthy
from storage.query.paths import split_strictly
from storage.query.projection.reshape import with_value
from storage.read.pipeline.stage import Context, Documents, Stage, bad

_FORM = Form(
    10065,
    Mongo.BadValue,
    near=of_type((dict, list), 5860401, "a point").strict.needed(5860400),
    distanceField=text(16606).strict,
    includeLocs=text(16607).strict,
    key=text().strict,
    spherical=ANY,
    query=an_object().strict,
    **dict.fromkeys(
        ("minDistance", "maxDistance", "distanceMultiplier"),
        places.distance(Mongo.TypeMismatch).strict,
    ),
)


def geo_near(context: Context, name: str, spec: Any) -> Stage:
    """Return a placeholder for the stage. `planned` makes the stage that really runs."""
    compiler = Compiler()
    if type(spec) is dict and _has_variable(spec.get("near")):
        compiler.compile(spec["near"])
        _FORM.read(spec | {"near": []})
    else:
        _FORM.read({} if type(spec) is list else spec)

    def run(stream: Documents) -> Documents:
        raise bad("$geoNear must start from a whole collection", 40603)

    return Stage(name, spec, run, needs_order=True, correlated=compiler.correlated)


def planned(records: Records, spec: Document) -> tuple[Document, Stage]:
    """Return a filter that finds documents nearest first, and a stage that adds the distances."""
    if _has_variable(spec["near"]):
        spec = spec | {"near": Compiler().compile(spec["near"])({})}
    path = spec.get("key") or _only_place(records)
    limits = {f"${key}": spec[key] for key in ("minDistance", "maxDistance") if key in spec}
    # Around a bare pair, as in MongoDB, distances are those of the plane or else radians.
    is_legacy = places.is_pair(spec["near"])
    is_flat = is_legacy and not truthy(spec.get("spherical")) and path in _indexed(records, "2d")
    centre = spec["near"] if is_legacy else {"$geometry": spec["near"]}
    filter = {path: {"$near" if is_flat else "$nearSphere": centre, **limits}}
    near = parse_filter(filter)
    assert isinstance(near, Near)
    scale = to_double(spec.get("distanceMultiplier", 1))
    scale /= EARTH_METRES if is_legacy and not is_flat else 1
    fields = {
        name: split_strictly(spec[name], Code.BAD_PIPELINE)
        for name in ("distanceField", "includeLocs")
        if name in spec
    }

    def measured(document: Document) -> Document:
        distance, value = near.nearest(document)
        for name, field in fields.items():
            document = with_value(
                document, field, value if name == "includeLocs" else distance * scale
            )
        return document

    reads = frozenset([path, *(field[0] for field in fields.values())])
    stage = Stage("$geoNear", spec, partial(map, measured), reads, needs_order=True)
    return {"$and": [filter, spec.get("query", {})]}, stage


def _has_variable(value: Any) -> bool:
    children = value.values() if isinstance(value, dict) else value if type(value) is list else ()
    return value.startswith("$$") if type(value) is str else any(map(_has_variable, children))


def _only_place(records: Records) -> str:
    paths = _indexed(records, "2d") or _indexed(records, "2dsphere")
    if not paths and isinstance(codec := records.collection.codec, RowCodec):
        paths = {
            path
            for path, member in codec.layout.members.items()
            if value_type(member.field) == "point"
        }
    if len(paths) != 1:
        raise bad(
            f"$geoNear needs a key, since {show(records.collection.name)} has no one field of places",
            Mongo.IndexNotFound,
        )
    return paths.pop()


def _indexed(records: Records, kind: str) -> set[str]:
    indexes = records.collection.definition.live_indexes
    return {path for index in indexes for path, direction in index.keys if direction == kind}
