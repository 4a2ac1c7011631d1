"""`$lookupNetwork`, which joins each document to the longest network that holds its address."""

from collections.abc import Callable
from typing import Any

from native.kernels import Network, NetworkError, read_network
from schemas.error_numbers import Mongo
from schemas.networks import MAX_LAYERS
from schemas.values import Document
from storage.budget import check
from storage.codec.documents import unpack
from storage.query.arguments import ANY, Form, text
from storage.query.paths import descend, values_at
from storage.query.projection.reshape import with_value
from storage.read.lookup import layers_of, network_field
from storage.read.pipeline.stage import Context, Memory, Stage, collection_in, path_of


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
    search = _search(
        context, source if type(source) is list else [source], type(source) is list, foreign_field
    )

    def partner(value: Any) -> Document | None:
        check()
        try:
            return search(read_network(value))
        except NetworkError:
            return None

    def join(document: Document) -> Document:
        value = descend(document, local)[0]
        if type(value) is not list:
            return with_value(document, target, partner(value))
        partners: Any = map(partner, values_at(document, local))
        return with_value(document, target, Memory(context, name).hold(partners))

    return Stage(name, spec, lambda stream: map(join, stream), frozenset([local[0], target[0]]))


def _search(
    context: Context, names: list[str], merges: bool, field: str | None
) -> Callable[[Network], Document | None]:
    each = [context.snapshot.named(collection_in(context, it)) for it in names]
    layers = layers_of(each, field)
    if merges:
        return lambda address: None if (body := layers.body(address)) is None else unpack(body)
    [records] = each
    index = network_field(records.collection, field).index_number
    look_up = records.kernel.look_up
    return lambda address: None if (it := look_up(index, address)) is None else records.decode(it)
