"""This module builds the calls that workloads make through pymongo.

A call's arguments are built in advance, so that building them is not timed.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pymongo.client_session import ClientSession
from pymongo.collection import Collection

from loadtests.clients import traffic
from loadtests.clients.traffic import Draw
from loadtests.data import generated
from loadtests.peer.store import Document


class MissError(Exception):
    """A call by id found no document, which over HTTP would be a 404."""


@dataclass(frozen=True)
class Call:
    operation: Callable[..., object]
    """The operation takes a collection and the arguments. All sides should answer it alike."""
    arguments: tuple[Any, ...]

    def __call__(self, collection: Collection[Document]) -> object:
        return self.operation(collection, *self.arguments)


Caller = Callable[[Draw], Call]


def wide_load(draw: Draw) -> Call:
    return Call(insert, (generated.wide(draw.new()),))


def wide_save(draw: Draw) -> Call:
    return Call(save, (traffic.wide_replacement(draw),))


def wide_inc(draw: Draw) -> Call:
    return Call(update, (generated.wide_id(draw.stored()), traffic.wide_increment(draw)))


def wide_set(draw: Draw) -> Call:
    return Call(update, (generated.wide_id(draw.stored()), traffic.wide_assignment(draw)))


def wide_delete(draw: Draw) -> Call:
    return Call(delete, (traffic.wide_undeleted_id(draw),))


def wide_audit(draw: Draw) -> Call:
    return Call(find, ({"_id": {"$in": traffic.wide_audited_ids(draw)}},))


def transfers(length: int) -> Caller:
    """Return a maker of transactions that each change the balances of `length` accounts."""

    def make(draw: Draw) -> Call:
        changes = [(draw.stored(), draw.random.randint(1, 99)) for _ in range(length)]
        return Call(transact, ([({"_id": id_}, {"$inc": {"balance": n}}) for id_, n in changes],))

    return make


def accounts_audit(draw: Draw) -> Call:
    return Call(find, ({"_id": {"$in": [draw.stored() for _ in range(100)]}},))


def get(collection: Collection[Document], id_: object) -> object:
    document = collection.find_one({"_id": id_})
    if document is None:
        raise MissError(f"no document has the id {id_}")
    return document


def find(collection: Collection[Document], filter_: Document) -> object:
    return list(collection.find(filter_, sort=[("_id", 1)]))


def insert(collection: Collection[Document], document: Document) -> object:
    return collection.insert_one(document).inserted_id


def save(collection: Collection[Document], document: Document) -> object:
    result = collection.replace_one({"_id": document["_id"]}, document, upsert=True)
    return result.matched_count, result.modified_count, result.upserted_id


def update(collection: Collection[Document], id_: object, operators: Document) -> object:
    result = collection.update_one({"_id": id_}, operators)
    if not result.matched_count:
        raise MissError(f"no document has the id {id_}")
    return result.modified_count


def transact(collection: Collection[Document], updates: list[tuple[Document, Document]]) -> object:
    def run(session: ClientSession) -> int:
        results = (collection.update_one(*each, session=session) for each in updates)
        return sum(result.modified_count for result in results)

    with collection.database.client.start_session() as session:
        return session.with_transaction(run)


def delete(collection: Collection[Document], id_: object) -> object:
    deleted = collection.delete_one({"_id": id_}).deleted_count
    if not deleted:
        raise MissError(f"no document has the id {id_}")
    return deleted
