"""Which collections and documents a command reaches, as far as can be told before it runs."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from msgspec.structs import astuple

from schemas.definitions import collection_name
from schemas.errors import Problem
from schemas.ordering import order_key
from storage.engine.catalog import Catalog, Collection
from storage.read.selection import PLAIN_IDS
from storage.write.commands.bulk import Bulk, Refuse
from storage.write.commands.collections import Configure, Create, Drop, Rename
from storage.write.commands.commit import Commit
from storage.write.commands.documents import Insert, Load, Remove, Save
from storage.write.commands.indexes import AbandonIndex, ConfigureIndex, DropIndex
from storage.write.commands.merging import Merge
from storage.write.commands.sql import SqlWrite
from storage.write.commands.target import BaseCommand, Ping, Target, unpack_request
from storage.write.commands.transact import Transact
from storage.write.commands.updates import DeleteWhere, Patch, Replace, UpdateWhere, Where

#: These are the commands that write documents.
WRITES = (
    Save | Patch | Remove | Insert | Load | Replace | UpdateWhere | DeleteWhere | Merge
    | Bulk | Refuse | Transact | SqlWrite | Commit
)  # fmt: skip


class Touch(NamedTuple):
    #: This is None for a name that has no collection.
    collection: Collection | None
    #: This is None if any document may be read or written.
    keys: list[bytes] | None


def touches(command: BaseCommand, catalog: Catalog) -> Iterator[Touch]:
    """Yield what one of `WRITES` reaches. A target that has gone is left for the command to refuse."""
    match command:
        case Bulk(writes):
            for write in writes:
                yield from touches(write, catalog)
        case Transact(operations):
            for operation in unpack_request(operations):
                with suppress(Problem):
                    collection = catalog.live.get(collection_name(operation["collection"]))
                    yield Touch(collection, _keys_of_id(collection, operation.get("id"), False))
        case SqlWrite():
            for collection in map(catalog.live.get, command.tables):
                # A view may read any collection.
                reached = (
                    catalog.live.values() if collection and collection.is_view else [collection]
                )
                yield from (Touch(it, None) for it in reached)
        case Commit(dependencies=dependencies):
            yield from (Touch(catalog.live.get(it.name), None) for it in dependencies)
        case _ if target := getattr(command, "target", None):
            collection = (
                catalog.by_id.get(target.id) if target.id else catalog.live.get(target.name)
            )
            if collection or not target.id:
                yield Touch(collection, _keys(command, collection))


def _keys(command: BaseCommand, collection: Collection | None) -> list[bytes] | None:
    match command:
        case Save(record=record):
            return [record.key]
        case Patch(ref=ref) | Remove(ref=ref):
            return [ref.key]
        case Insert(records=records) | Load(records=records):
            return [record.key for record in records]
        case Replace(record=record) if not (collection and collection.options.collation):
            return [record.key]
        case UpdateWhere(where=where) | DeleteWhere(where=where):
            return _keys_of_where(collection, where)
        case Refuse():
            return []
    return None


def _keys_of_where(collection: Collection | None, where: Where) -> list[bytes] | None:
    if where.among is not None:
        return where.among
    given = where.filter
    id = given.get("_id") if type(given) is dict else None
    id = id["$eq"] if type(id) is dict and list(id) == ["$eq"] else id
    return _keys_of_id(
        collection, id, bool(where.terms or (collection and collection.options.collation))
    )


def _keys_of_id(
    collection: Collection | None, id: Any, may_be_collated: bool
) -> list[bytes] | None:
    if collection is None or type(id) not in PLAIN_IDS or (may_be_collated and type(id) is str):
        return None
    return [order_key(collection.codec.cast_id(id))]


def names_in(command: BaseCommand) -> list[str] | None:
    """Return the names of the collections that any command reaches, or None if it does not say."""
    match command:
        case Ping() | AbandonIndex() | Refuse(target=None):
            return []
        case Create(name) | Configure(name) | Drop(name) | DropIndex(name) | ConfigureIndex(name):
            return [name]
        case Rename(name, to):
            return [name, to]
        case Bulk(writes):
            return [name for write in writes for name in names_in(write) or ()]
        case SqlWrite():
            return [*command.tables]
        case Transact(operations):
            return [collection_name(it["collection"]) for it in unpack_request(operations)]
    return [it.name for it in astuple(command) if isinstance(it, Target)] or None
