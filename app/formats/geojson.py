"""This module writes documents as a GeoJSON FeatureCollection (RFC 7946)."""

from collections.abc import Collection
from typing import Any

from app.formats.cells import value_text
from app.formats.writers import JsonArray
from schemas import extjson
from schemas.values import Cidr, Document
from storage.query.geo.geometry import read_pair

_SHAPES = ("Point", "LineString", "Polygon", "MultiPoint", "MultiLineString", "MultiPolygon")


class GeoJson(JsonArray):
    """Writes a feature for each document. Its first place or shape becomes the geometry."""

    head, tail = b'{"type":"FeatureCollection","features":[', b"\n]}\n"

    def __init__(self, pairs: Collection[str]) -> None:
        """A bare pair of numbers is taken as a place only at the paths in `pairs`."""
        self._pairs = pairs

    def encode(self, document: Document) -> bytes:
        feature: Document = {"type": "Feature"}
        if "_id" in document:
            id = document.pop("_id")
            feature["id"] = id if type(id) is int else value_text(id)
        feature["geometry"] = self._take_geometry(document, "")
        return extjson.dumps(feature | {"properties": _plain(document)})

    def _take_geometry(self, parent: Document, prefix: str) -> Document | None:
        for name, value in parent.items():
            if geometry := _geometry(value, prefix + name in self._pairs):
                del parent[name]
                return geometry
            if isinstance(value, dict) and (
                inner := self._take_geometry(value, f"{prefix}{name}.")
            ):
                return inner
        return None


def _geometry(value: Any, may_be_pair: bool) -> Document | None:
    if isinstance(value, dict):
        if value.get("type") in _SHAPES and type(value.get("coordinates")) is list:
            return value
        if value.keys() == {"lat", "lon"}:
            value, may_be_pair = [value["lon"], value["lat"]], True
    if may_be_pair and (place := read_pair(value)) and place.is_on_earth:
        return {"type": "Point", "coordinates": [place.lon, place.lat]}
    return None


def _plain(value: Any) -> Any:
    """Turn the values that JSON lacks into text, which a map's reader can show."""
    if isinstance(value, dict) and type(value) is not Cidr:
        return {name: _plain(child) for name, child in value.items()}
    if type(value) is list:
        return list(map(_plain, value))
    return value if value is None or isinstance(value, int | float) else value_text(value)
