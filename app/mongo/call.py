"""This module defines what a handler is given: one command, and the means to read and write for it."""

import math
from collections.abc import Awaitable, Callable
from functools import lru_cache
from hashlib import blake2b
from typing import Any, TypeVar

from bson import Binary

from app.access import Grant, Role
from app.mongo.errors import Refused
from app.mongo.fields import Fields, Members
from app.mongo.messages import body_of
from app.mongo.sessions import SessionTransaction, TxnId
from app.mongo.state import Client
from app.service.core import destination
from app.service.scoped import service_for
from native.kernels import load_bson
from schemas.definitions import collection_name, is_database_name
from schemas.error_numbers import Mongo
from schemas.errors import Problem
from schemas.extjson import show
from schemas.values import MAX_REQUEST_DEPTH, Document
from storage.codec.documents import dump_bson
from storage.engine.catalog import Codec
from storage.engine.store import Snapshot
from storage.read.pipeline import transform
from storage.write.commands import Command
from storage.write.commands.target import Target
from storage.write.outcomes import Result

T = TypeVar("T")

_OF_A_SESSION = ("txnNumber", "autocommit", "startTransaction")


class Call(Fields):
    """One command from a client, with the methods through which its handler reads and writes."""

    __slots__ = (
        "client",
        "database",
        "has_written",
        "is_local",
        "server",
        "service",
        "size",
        "transaction",
        "txn_id",
    )

    def __init__(self, client: Client, command: Document, known: Members | None, size: int) -> None:
        super().__init__(command, next(iter(command)), known)
        self.client = client
        self.server = client.server
        self.service = service_for(client.server.service, client.grant)
        self.database = database_name(self.required("$db", str))
        #: This is the size in bytes of the message that held the command.
        self.size = size
        #: The transaction id is set for a retryable write, and for a command in a transaction.
        self.txn_id: TxnId | None = None
        self.transaction: SessionTransaction | None = None
        #: This is true once a part of a long write has been applied.
        self.has_written = self.is_local = False

    @property
    def argument(self) -> Any:
        return self.raw[self.owner]

    @property
    def namespace(self) -> str:
        """The namespace of the command's collection, or else that of its cursor on a whole database."""
        name = self.argument if type(self.argument) is str else f"$cmd.{self.owner}"
        return f"{self.database}.{name}"

    @property
    def collection(self) -> str:
        if type(name := self.raw[self.owner]) is not str:
            message = f"{self.owner} takes a collection's name, not {show(self.argument)}."
            is_typed = self.owner not in ("count", "distinct", "validate")
            number = Mongo.TypeMismatch if is_typed else Mongo.InvalidNamespace
            raise Refused(Mongo.BadValue if type(self.argument) is Binary else number, message)
        return collection_of(f"{self.database}.{name}")

    @property
    def timeout_ms(self) -> float:
        return ("maxTimeMS" in self.raw and self.count("maxTimeMS")) or math.inf

    def require(self, role: Role) -> None:
        if self.client.grant.role < role:
            raise denial(self.client.grant, role, self.owner)

    def session(self, lsid: Any) -> bytes:
        """Return the key that identifies a session. No two access keys share one."""
        if type(lsid) is dict and isinstance(id := lsid.get("id"), bytes) and len(id) == 16:
            identity = self.client.grant.identity
            return identity[:1] + (
                blake2b(identity + id, digest_size=16).digest() if identity[1:] else id
            )
        raise Refused(Mongo.InvalidOptions, f"A session is {{id: UUID}}, not {show(lsid)}.")

    async def read(self, query: Callable[[Snapshot], T]) -> T:
        """Run a query, in the call's transaction if it has one."""
        if self.transaction:
            return await self.server.transactions.run(
                self.transaction, query, self.timeout_ms, self.client
            )
        return await self.service.read(query, self.timeout_ms, self.client, None, self.is_local)

    async def write(
        self, prepare: Callable[[Snapshot], Command], part: int = 0, long: bool = False
    ) -> Result:
        """Run a write, as a step of the call's transaction if it has one.

        A call may be sent to the writer in several parts, and `part` gives each its own idempotency
        key. `long` is passed on to `Service.write`.
        """
        if self.transaction:
            result = await self.server.transactions.run(
                self.transaction, lambda work: prepare(work).execute(work), self.timeout_ms
            )
            if result.refused:
                self.server.transactions.abort(self.transaction)
            return result
        idempotency_key = self.txn_id.idempotency_key(self.owner, part) if self.txn_id else None
        return await self.service.write(
            prepare, idempotency_key, long=long, timeout_ms=self.timeout_ms
        )

    def write_one(self, name: str, make: Callable[[Target, Codec], Command]) -> Awaitable[Result]:
        """Run a write that needs only its collection to be prepared."""
        if self.transaction:
            return self.write(lambda work: make(*destination(work, name, optional=True)))
        idempotency_key = self.txn_id.idempotency_key(self.owner) if self.txn_id else None
        return self.service.write_to(name, make, idempotency_key, True, self.timeout_ms)

    async def ask_other_workers(self) -> list[Document]:
        """Have every other worker run this command too, unless it came from one. Return the replies."""
        siblings = self.server.siblings
        others = () if self.client.is_forwarded else {*range(siblings.count)} - {siblings.own}
        command = {name: self.raw[name] for name in self.raw if name not in _OF_A_SESSION}
        body = body_of(dump_bson(command))
        replies = [await self.client.forward(worker, body) for worker in others]
        return [load_bson(reply, MAX_REQUEST_DEPTH) for reply in replies]

    def transform(
        self, snapshot: Snapshot, stages: list[Any], of: list[Document]
    ) -> list[Document]:
        return list(transform(snapshot, self.database, stages, self.service.room(), of))


def denial(held: Grant, needed: Role, name: str) -> Refused:
    if held.role is Role.ANYONE:
        return Refused(Mongo.Unauthorized, f"Command {name} requires authentication.", 401)
    user, other = held.name, needed.name.lower()
    message = f"The user {user} is not authorized to run {name}, which needs {other}."
    return Refused(Mongo.Unauthorized, message, 403)


@lru_cache(maxsize=1024)
def database_name(name: str) -> str:
    if name != "$external" and not is_database_name(name):
        raise Refused(Mongo.InvalidNamespace, f"{show(name)} is not a database's name.")
    return name


@lru_cache(maxsize=1024)
def collection_of(namespace: str) -> str:
    try:
        return collection_name(namespace)
    except Problem as problem:
        raise Refused(Mongo.InvalidNamespace, problem.detail) from None


def qualified(namespace: str) -> str:
    """Return the collection that a client has named together with its database."""
    database, dot, _ = namespace.partition(".")
    if not dot:
        raise Refused(Mongo.InvalidNamespace, f"{show(namespace)} is not `database.collection`.")
    database_name(database)
    return collection_of(namespace)
