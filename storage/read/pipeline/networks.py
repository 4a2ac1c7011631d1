"""`$lookupNetwork`, which joins each document to the longest network that holds its address."""

from collections.abc import Callable
from typing import Any

from native.kernels import Network, NetworkError, read_network
from schemas.definitions import collection_name
from schemas.errors import Code
from schemas.extjson import show
from schemas.networks import MAX_LAYERS
from schemas.values import Document
from storage.budget import check
from storage.codec.documents import unpack
from storage.query.expressions import Compiler
from storage.query.paths import descend, split_strictly, values_at
from storage.query.projection.reshape import with_value
from storage.read.lookup import layers_of, network_field
from storage.read.pipeline.stage import Context, Memory, Stage, bad


def lookup_network(context: Context, name: str, spec: Any) -> Stage:
    members = Compiler().members(name, spec, ("from", "localField", "as"), ("foreignField",))
    sources = members["from"] if type(members["from"]) is list else [members["from"]]
    texts = [*sources, *(value for key, value in members.items() if key != "from")]
    if not 0 < len(sources) <= MAX_LAYERS or not all(type(text) is str for text in texts):
        raise bad(f"{name} takes strings, and in from up to {MAX_LAYERS} of them, not {show(spec)}")
    local = split_strictly(members["localField"], Code.BAD_PIPELINE)
    target = split_strictly(members["as"], Code.BAD_PIPELINE)
    search = _search(context, sources, type(members["from"]) is list, members.get("foreignField"))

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
    each = [context.snapshot.named(collection_name(f"{context.database}.{it}")) for it in names]
    layers = layers_of(each, field)
    if merges:
        return lambda address: None if (body := layers.body(address)) is None else unpack(body)
    [records] = each
    index = network_field(records.collection, field).index_number
    look_up = records.kernel.look_up
    return lambda address: None if (it := look_up(index, address)) is None else records.decode(it)
