"""`$lookupNetwork`, which joins each document to the longest network that holds its address."""

from collections.abc import Callable
from functools import partial
from itertools import islice
from typing import Any, TypeAlias

from native.kernels import Network, NetworkError, read_network
from schemas.error_numbers import Mongo
from schemas.networks import MAX_LAYERS
from schemas.values import Document
from storage.budget import check
from storage.codec.documents import unpack
from storage.engine.records import Records
from storage.query.arguments import ANY, Form, text
from storage.query.paths import descend, values_at
from storage.query.projection.reshape import with_value
from storage.read.lookup import layers_of, network_field
from storage.read.pipeline.stage import Context, Documents, Memory, Stage, collection_in, path_of

#: Other groups are asked for the addresses of this many documents at a time.
_BATCH = 500

_Search: TypeAlias = Callable[[Network], Document | None]


def _are_layers(value: Any) -> bool:
    names = value if type(value) is list else [value]
    return 0 < len(names) <= MAX_LAYERS and all(type(name) is str for name in names)


_FORM = Form(
    from_=ANY.that(
        _are_layers, Mongo.TypeMismatch, f"a name, or up to {MAX_LAYERS} of them"
    ).needed(),
    localField=text().needed(),
    as_=text().needed(),
    foreignField=text().strict.optional(None),
)


def lookup_network(context: Context, name: str, spec: Any) -> Stage:
    source, local_field, field, foreign_field = _FORM.read(spec).values()
    local, target = path_of(local_field), path_of(field)
    merges = type(source) is list
    each = [
        context.snapshot.named(collection_in(context, it))
        for it in (source if merges else [source])
    ]
    everywhere = _search(each, merges, foreign_field, [])
    is_scattered = any(records.selection_class for records in each)

    def join(search: _Search, document: Document) -> Document:
        value = descend(document, local)[0]
        if type(value) is not list:
            return with_value(document, target, _partner(search, value))
        partners: Any = (_partner(search, it) for it in values_at(document, local))
        return with_value(document, target, Memory(context, name).hold(partners))

    def run(stream: Documents) -> Documents:
        if not is_scattered:
            yield from map(partial(join, everywhere), stream)
        while batch := list(islice(stream, _BATCH)):
            addresses = [value for document in batch for value in values_at(document, local)]
            yield from map(partial(join, _search(each, merges, foreign_field, addresses)), batch)

    return Stage(name, spec, run, frozenset([local[0], target[0]]))


def _partner(search: _Search, value: Any) -> Document | None:
    check()
    try:
        return search(read_network(value))
    except NetworkError:
        return None


def _search(each: list[Records], merges: bool, field: str | None, addresses: list[Any]) -> _Search:
    if merges:
        layers = layers_of(each, field, addresses)
        return lambda address: None if (body := layers.body(address)) is None else unpack(body)
    index = network_field(each[0].collection, field).index_number
    if each[0].read_set is not None:
        each[0].read_set.whole = True
    records = each[0].around(index, addresses)
    look_up = records.kernel.look_up
    return lambda address: None if (it := look_up(index, address)) is None else records.decode(it)
