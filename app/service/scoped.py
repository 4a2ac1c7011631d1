"""The service that a stored key gets. It sends no more writes once the key has ended.

If the key has a list of collections, its snapshots have a narrowed catalog, which refuses any other name.
Its commands are checked before they go to the writer, whose own catalog is whole. A front end needs no
check of its own.
"""

import asyncio
from functools import lru_cache
from typing import Any, cast

from msgspec.structs import replace

from app.access import Grant
from app.service.core import Service, SharedSnapshot
from schemas.definitions import Definition
from schemas.errors import Code, Problem
from schemas.keys import MAX_KEYS, Scope, out_of_scope
from storage.engine.store import ScopedStore, Snapshot
from storage.read.pipeline import check_view
from storage.write.batch import WriteRequest
from storage.write.commands.collections import Configure, Create, Unstage
from storage.write.commands.indexes import AbandonIndex
from storage.write.commands.reach import names_in
from storage.write.outcomes import Outcome


class _Narrowed(Snapshot):
    """A scope's part of a shared snapshot."""

    def __init__(self, whole: SharedSnapshot, scope: Scope) -> None:
        super().__init__(whole.store, whole.txn, whole.catalog.within(scope))
        self._whole = whole

    def __exit__(self, *_: object) -> None:
        self._whole.__exit__()


class KeyService(Service):
    def __init__(self, whole: Service, identity: bytes) -> None:
        self._whole, self._identity = whole, identity

    def __getattr__(self, name: str) -> Any:
        return getattr(self._whole, name)

    def round_snapshot(self) -> Snapshot:
        return self._whole.round_snapshot()

    def send(self, request: WriteRequest, group: str | None = None) -> "asyncio.Future[Outcome]":
        is_cleaning_up = isinstance(request.command, AbandonIndex | Unstage)
        if self.keyring.has_ended(self._identity) and not is_cleaning_up:
            raise Problem(Code.UNAUTHENTICATED, "The key has been revoked, or has expired.")
        return self._whole.send(request, group)


class ScopedService(KeyService):
    def __init__(self, whole: Service, identity: bytes, scope: Scope) -> None:
        super().__init__(whole, identity)
        self._scope = scope
        self.store = ScopedStore(whole.store, scope)

    def snapshot(self) -> Snapshot:
        if not self._in_round:
            return self.store.snapshot()
        self._whole.snapshot()
        return self.round_snapshot()

    def round_snapshot(self) -> Snapshot:
        shared = cast(SharedSnapshot, self._whole.round_snapshot())
        if (narrowed := shared.parts.get(self._scope)) is None:
            narrowed = shared.parts[self._scope] = _Narrowed(shared, self._scope)
        return narrowed

    def send(self, request: WriteRequest, group: str | None = None) -> "asyncio.Future[Outcome]":
        if (names := names_in(request.command)) is None:
            raise out_of_scope()
        for name in names:
            self._scope.require(name)
        if isinstance(request.command, Create | Configure):
            self._require_readable(request.command)
        return super().send(request, group)

    def _require_readable(self, command: Create | Configure) -> None:
        """Refuse to make or change a view that reads outside the scope, which its answer would show."""
        with self.store.snapshot() as snapshot:
            old = snapshot.catalog.options_of(command.name)
            new = (
                command.options if isinstance(command, Create) else replace(old, **command.changes)
            )
            for options in (old, new):
                try:
                    if options.view_on:
                        check_view(snapshot, Definition(0, command.name, options=options))
                except Problem as problem:
                    if problem.code is Code.FORBIDDEN:
                        raise


def service_for(whole: Service, grant: Grant) -> Service:
    return _of_key(whole, grant.identity, grant.key.scope) if grant.key else whole


@lru_cache(MAX_KEYS)
def _of_key(whole: Service, identity: bytes, scope: Scope | None) -> Service:
    return ScopedService(whole, identity, scope) if scope else KeyService(whole, identity)
