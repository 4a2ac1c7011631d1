"""These commands manage collections and databases. A database exists while it has a collection."""

from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import blake2b

from bson import Binary, Int64

from app.access import Role
from app.mongo.call import Call, collection_of, database_name
from app.mongo.commands.indexes import index_document
from app.mongo.cursors import listing
from app.mongo.errors import Mongo, Refused
from app.mongo.table import Use, command
from schemas.definitions import split_name
from schemas.errors import Code, Problem
from schemas.extjson import show
from schemas.indexes import PRIMARY_DEFINITION
from schemas.values import Document
from storage.engine.store import Snapshot
from storage.write.commands.collections import Create, Drop, Rename


@command("create", Role.ADMIN, "idIndex", Use.TRANSACTION)
async def create(call: Call) -> Document:
    await call.write(lambda _: Create(call.collection))
    return {}


@command("drop", Role.ADMIN)
async def drop(call: Call) -> Document:
    with _if_it_exists():
        await call.service.submit(Drop(call.collection))
    return {}


@command("dropDatabase", Role.ADMIN)
async def drop_database(call: Call) -> Document:
    for name in await call.service.read(lambda snapshot: names_in(snapshot, call.database)):
        with _if_it_exists():
            await call.service.submit(Drop(name))
    return {}


@command("renameCollection", Role.ADMIN, "to dropTarget stayTemp")
async def rename(call: Call) -> Document:
    name, to = (_qualified(call.required(member, str)) for member in (call.owner, "to"))
    if name == to:
        raise Refused(Mongo.IllegalOperation, "A collection cannot be renamed to itself.")
    await call.service.submit(Rename(name, to, call.flag("dropTarget")))
    return {}


@command("listCollections", Role.READ, "filter nameOnly authorizedCollections cursor")
async def list_collections(call: Call) -> Document:
    def describe(snapshot: Snapshot, name: str) -> Document:
        identity = (
            f"{snapshot.catalog.stamp.epoch}-{snapshot.catalog.live[name].definition.identity}"
        )
        uuid = Binary(blake2b(identity.encode(), digest_size=16).digest(), 4)
        return {
            "name": split_name(name)[1],
            "type": "collection",
            "options": {},
            "info": {"readOnly": False, "uuid": uuid},
            "idIndex": index_document(PRIMARY_DEFINITION),
        }

    def read(snapshot: Snapshot) -> list[Document]:
        found = [describe(snapshot, name) for name in names_in(snapshot, call.database)]
        return call.transform(snapshot, _narrowing(call, "type"), found)

    namespace = f"{call.database}.$cmd.listCollections"
    return await listing(call, namespace, await call.service.read(read))


@command("listDatabases", Role.READ, "filter nameOnly authorizedDatabases")
async def list_databases(call: Call) -> Document:
    def read(snapshot: Snapshot) -> list[Document]:
        sizes: dict[str, int] = {}
        for name in snapshot.catalog.live:
            database = split_name(name)[0]
            sizes[database] = sizes.get(database, 0) + snapshot.named(name).totals.bytes
        found = [
            {"name": name, "sizeOnDisk": Int64(size), "empty": not size}
            for name, size in sorted(sizes.items())
        ]
        return call.transform(snapshot, _narrowing(call), found)

    databases = await call.service.read(read)
    total = sum(database.get("sizeOnDisk", 0) for database in databases)
    return {"databases": databases} | ({} if call.flag("nameOnly") else {"totalSize": Int64(total)})


def names_in(snapshot: Snapshot, database: str) -> list[str]:
    return sorted(name for name in snapshot.catalog.live if split_name(name)[0] == database)


def _narrowing(call: Call, *beside_name: str) -> list[Document]:
    names = [{"$project": dict.fromkeys(("name", *beside_name), 1)}] * call.flag("nameOnly")
    return [{"$match": call.document("filter")}, *names]


def _qualified(namespace: str) -> str:
    database, dot, _ = namespace.partition(".")
    if not dot:
        raise Refused(Mongo.InvalidNamespace, f"{show(namespace)} is not `database.collection`.")
    database_name(database)
    return collection_of(namespace)


@contextmanager
def _if_it_exists() -> Iterator[None]:
    try:
        yield
    except Problem as problem:
        if problem.code is not Code.COLLECTION_NOT_FOUND:
            raise
