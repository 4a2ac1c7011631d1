"""Longest-prefix lookup: finding the record with the most specific network for an IP address.

The search itself is in `native/src/network.rs`. It runs over a collection's keys, or over an index.
Several collections are searched together as *layers*, which `native/src/layers/` explains.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from native.kernels import Layers, Projection
from schemas import extjson
from schemas.errors import Code, Problem
from schemas.extjson import show
from schemas.operands import as_cidr
from schemas.values import Document
from storage.codec import documents
from storage.engine.catalog import Collection
from storage.engine.records import Records
from storage.query.projection.parser import computes, stored_projection
from storage.query.projection.reshape import projector
from storage.read.planning.plans import EVERYTHING

Shape = Projection | Callable[[bytes], bytes] | None


class NetworkField(NamedTuple):
    """A field by whose networks a collection can be searched."""

    #: The number of the index to search, or None for the keys.
    index_number: int | None
    path: str


def network_field(collection: Collection, wanted: str | None) -> NetworkField:
    """Return the field that a client named or, by default, the key or the only indexed one."""
    codec = collection.codec
    if codec.keyed_by_network and wanted in (None, "_id", codec.key):
        return NetworkField(None, codec.key)
    usable = {path: it for path, it in _indexed(collection).items() if wanted in (None, path)}
    if len(usable) == 1:
        return next(iter(usable.values()))
    name = show(collection.name)
    if usable:
        detail = f"{name} can be searched by {show(sorted(usable))}; choose one with ?field=."
    else:
        which = "a cidr field" if wanted is None else f"the cidr field {show(wanted)}"
        detail = f"A lookup needs a key or an index on {which}, which {name} does not have."
        if not collection.definition.schema:
            detail += f" Create one with the keys {show({wanted or 'net': 'cidr'})}."
    raise Problem(Code.BAD_PARAMETER, detail)


def layers_of(
    each: Sequence[Records], wanted: str | None, addresses: Sequence[Any] | None = None
) -> Layers:
    """Stack collections, with the first on top. Those that have the field `wanted` are searched by it.

    If `addresses` are given, the layers may know of no others.
    """
    collections = [records.collection for records in each]
    having = [it for it in collections if wanted in (it.codec.key, *_indexed(it))] or collections
    layers = []
    for records, collection in zip(each, collections, strict=True):
        field = network_field(collection, wanted if collection in having else None)
        layers.append(
            (collection.name, records.around(field.index_number, addresses).kernel, *field)
        )
        if records.read_set is not None:
            records.read_set.whole = True
    return Layers(layers)


def shape_of(projection: Document | None) -> Shape:
    """Compile the projection of a lookup."""
    if not projection:
        return None
    if not computes(projection) and (picked := stored_projection(projection)):
        return picked
    project = projector(projection, EVERYTHING)
    assert project is not None
    return lambda body: extjson.dumps(project(documents.unpack(body)))


def _indexed(collection: Collection) -> dict[str, NetworkField]:
    casts = collection.codec.casts
    return {
        path: NetworkField(index.number, path)
        for index in reversed(collection.definition.live_indexes)
        for path, kind in index.keys[:1]
        if not (index.partial_filter or index.hidden)
        if kind == "cidr" or (kind in (1, -1) and casts.get(path) is as_cidr)
    }
