"""Geometry over a `point` column. It narrows the rows, and leaves the last word to the matcher."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from storage.query.columns import Column, Mask
from storage.query.geo.regions import Box
from storage.query.geo.sphere import EARTH_METRES
from storage.query.nodes import Near


def in_boxes(column: Column, boxes: list[Box], rows: bytes) -> Mask:
    lat, lon = column.values(rows)
    mask = np.zeros(len(lat), np.bool_)
    for box in boxes:
        mask |= (lat >= box.south) & (lat <= box.north) & (lon >= box.west) & (lon <= box.east)
    return mask


def distances(near: Near, lat: NDArray[Any], lon: NDArray[Any]) -> NDArray[np.float64]:
    """Return metres from the centre, to within a few tenths of one."""
    lat, from_lat = np.radians(lat), np.radians(near.centre.lat)
    across = np.cos(lat) * np.cos(from_lat) * np.sin(np.radians(lon - near.centre.lon) / 2) ** 2
    half_chord = np.sqrt(np.minimum(np.sin((lat - from_lat) / 2) ** 2 + across, 1))
    return np.asarray(2 * EARTH_METRES * np.arcsin(half_chord), np.float64)
