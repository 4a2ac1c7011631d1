"""This module builds the OpenAPI document from the routes and the current typed collections."""

import re
from functools import cache, lru_cache

from app.http.openapi.operations import describe
from app.http.routing import ROUTES
from schemas import extjson
from schemas.api.requests import NewDocument
from schemas.api.responses import StoredDocument
from schemas.api.shapes import accepted_shape, returned_shape
from schemas.values import Document
from storage.codec.rows import RowCodec
from storage.engine.catalog import Catalog

_FORMS = (("input", NewDocument, accepted_shape), ("returned", StoredDocument, returned_shape))


@lru_cache(maxsize=2)
def render(catalog: Catalog | None) -> bytes:
    """Return the document as JSON. Without a catalog, it says nothing about any collection."""
    document = _routes()
    schemas = dict(document["components"]["schemas"])
    typed = {
        name: collection.codec.layout.schema
        for name, collection in sorted(catalog.live.items() if catalog else ())
        if isinstance(collection.codec, RowCodec)
    }
    records: Document = {}
    for form, model, shape_of in _FORMS:
        # Swagger UI capitalises a title, so the collection's name must not come first.
        shapes = {
            f"{_component(name)}.{form}": {
                "title": f"{form.capitalize()}: {name}",
                **shape_of(schema),
            }
            for name, schema in typed.items()
        }
        records |= shapes
        references = [{"$ref": f"#/components/schemas/{key}"} for key in shapes]
        # A generated client takes the first form that fits, and only this one keeps every field.
        free = {"title": f"Any {form} object", "type": "object", "additionalProperties": True}
        schemas[model.__name__] = {
            "title": model.__name__,
            "description": model.__doc__,
            "anyOf": [free, *references],
        }
    components = document["components"] | {"schemas": dict(sorted(records.items())) | schemas}
    return extjson.dumps(document | {"components": components})


@cache
def _routes() -> Document:
    return describe(ROUTES)


def _component(name: str) -> str:
    """Escape a collection's name into the characters that OpenAPI allows in a component's name."""
    return re.sub(r"[^A-Za-z0-9._]", lambda found: f"-{ord(found[0]):x}-", name)
