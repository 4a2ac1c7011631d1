"""This module runs each command, and handles its access check, session, errors and metrics."""

import logging
import time
from functools import lru_cache
from time import monotonic

from bson import Int64, Timestamp

from app.access import Role
from app.mongo.call import Call, denial
from app.mongo.commands import COMMANDS, profiler
from app.mongo.concerns import allows_local_read, write_shortfall
from app.mongo.errors import Refused
from app.mongo.fields import Fields
from app.mongo.messages import MAX_MESSAGE_BYTES, Message, parse
from app.mongo.sessions import SNAPSHOT_MARK, TxnId
from app.mongo.state import Client, WireServer
from app.mongo.table import Use, WireCommand
from schemas.error_numbers import Mongo
from schemas.errors import Code, Problem
from schemas.extjson import show
from schemas.values import Document
from storage.codec.documents import dump_bson
from storage.query.numbers import clamped

_METHOD = "MONGO"
#: Each of these labels has metrics of its own: one for each command, and one for unknown commands.
MEASURED = [(_METHOD, name) for name in ("", *{c.name: None for c in COMMANDS.values()})]
_CONCERNS = frozenset(
    {"txnNumber", "autocommit", "startTransaction", "readConcern", "writeConcern"}
)
_SNAPSHOT_READS = ("find", "aggregate", "distinct")
#: These read only the collections that they name, and list none.
_READS_BY_NAME = (*_SNAPSHOT_READS, "count", "getMore")
#: A `mongos` returns a recovery token, and drivers send it back with the commit. Lodestore ignores
#: its content, because the transaction id is enough to find a commit.
_RECOVERY = {"recoveryToken": {"recoveryShardId": "lodestore"}}
_RETRYABLE = "RetryableWriteError"
_TRANSIENT = (
    Mongo.WriteConflict,
    Mongo.NoSuchTransaction,
    Mongo.QueryPlanKilled,
    Mongo.ExceededTimeLimit,
)

_logger = logging.getLogger("lodestore")


async def answer(client: Client, message: Message) -> bytes:
    started, second, status = monotonic(), int(time.time()), 200
    request = message.command
    name = next(iter(request), "")
    command, call = COMMANDS.get(name), None
    try:
        if message.unreadable:
            raise message.unreadable
        if command is None:
            raise Refused(Mongo.CommandNotFound, f"The command {show(name)} is not supported.", 404)
        if message.legacy and command.role is not Role.ANYONE:
            detail = f"{name} in an OP_QUERY is not supported; upgrade the driver."
            raise Refused(Mongo.UnsupportedOpQueryCommand, detail)
        if (grant := client.grant).key:  # It may have ended since the client showed it.
            grant = client.server.service.keyring.by_identity(grant.identity)
        if grant.role < command.role:
            raise denial(grant, command.role, command.name)
        call = Call(client, request, command.known, len(message.body))
        siblings = call.server.siblings
        if siblings.count > 1 and (worker := _worker_for(call)) != siblings.own:
            return await client.forward(worker, message.body)
        is_plain = _CONCERNS.isdisjoint(request) and not call.service.settings.cluster
        reply = dump_bson(await (command.handler(call) if is_plain else _run(call, command)))
        if call.database in call.server.profiling and command.role:
            await profiler.record(call, monotonic() - started)
        ending = _success(second)
        if (length := len(reply) - 1 + len(ending)) > MAX_MESSAGE_BYTES - 64:
            raise Problem(Code.TOO_LARGE, "The answer is too large for a message; use HTTP.")
        encoded = b"".join((length.to_bytes(4, "little"), memoryview(reply)[4:-1], ending))
    except Exception as error:
        refused = _refusal(error, name, f"{request.get('$db')}.{request.get(name)}")
        status = refused.status
        labels = _labels(refused, request, command)
        if labels == [_RETRYABLE] and _changed_nothing(error) and not (call and call.has_written):
            labels.append("NoWritesPerformed")  # The driver then reports its first attempt's error.
        members = refused.members | {"errorLabels": labels} if labels else refused.members
        encoded = dump_bson({"ok": 0.0, **members})
    measured = _METHOD, command.name if command else ""
    client.server.service.metrics.answers[measured].observe(monotonic() - started, status)
    return encoded


async def answer_sibling(server: WireServer, question: bytes) -> bytes:
    """Run a command that another worker has forwarded, with the grant of that worker's client."""
    end = 1 + question[0]
    client = Client(
        server, 0, "", server.service.keyring.by_identity(question[1:end]), is_forwarded=True
    )
    server.forwarded += 1
    try:
        return await answer(client, parse(question[end:]))
    finally:
        server.forwarded -= 1


def _worker_for(call: Call) -> int:
    """Return the worker that holds the transaction or the cursor which a command continues."""
    siblings, raw = call.server.siblings, call.raw
    if "autocommit" in raw or "txnNumber" in raw:
        return call.server.transactions.worker_for(
            call.session(raw.get("lsid")), "autocommit" in raw
        )
    if _reads_a_snapshot(call):
        return call.server.transactions.worker_for(
            call.session(raw.get("lsid")) + SNAPSHOT_MARK, True
        )
    if call.owner == "getMore":
        return (call.integer("getMore") or 0) % siblings.count
    return siblings.own


async def _run(call: Call, command: WireCommand) -> Document:
    raw, service = call.raw, call.service
    if "startTransaction" in raw:  # Its snapshot must hold every earlier write.
        await service.consistency.catch_up(service.is_cut_off_from_main)
    if "txnNumber" in raw or "autocommit" in raw or "startTransaction" in raw:
        _join_session(call, command)
    try:
        call.is_local = (
            "readConcern" in raw and allows_local_read(call) and command.role is Role.READ
        )
        # A write need not wait for this node to catch up, since the writer executes it.
        reads = command.role in (Role.READ, Role.ADMIN) and not call.txn_id
        if reads and Use.LOCAL not in command.use:
            by_name = command.name in _READS_BY_NAME and "min" not in raw and "max" not in raw
            wait = service.prepare_to_read if by_name else service.consistency.catch_up
            await wait(call.is_local)
        shortfall = write_shortfall(call) if "writeConcern" in raw else None
        reply = await (
            _in_snapshot(call, command) if _reads_a_snapshot(call) else command.handler(call)
        )
    except Exception:
        if call.transaction and call.txn_id:
            call.server.transactions.abort(call.transaction)
        raise
    if "writeErrors" in reply and clamped(call.document("writeConcern").get("w")) == 0:
        reply = {"n": reply["n"]}  # The client has asked not to be told.
    if call.transaction and call.txn_id:
        reply = reply | _RECOVERY
    return reply | {"writeConcernError": shortfall.members} if shortfall else reply


def _reads_a_snapshot(call: Call) -> bool:
    """A cursor's own snapshot counts for a `getMore`, whatever its driver says."""
    concern = None if call.owner in ("getMore", "killCursors") else call.raw.get("readConcern")
    return (
        type(concern) is dict
        and concern.get("level") == "snapshot"
        and "autocommit" not in call.raw
    )


async def _in_snapshot(call: Call, command: WireCommand) -> Document:
    """Run a read in the snapshot that `atClusterTime` names, or else in a new one, and give its name."""
    if command.name not in _SNAPSHOT_READS:
        raise Refused(
            Mongo.InvalidOptions, f"{command.name} cannot take the read concern snapshot."
        )
    transactions, session = (
        call.server.transactions,
        call.session(call.raw.get("lsid")) + SNAPSHOT_MARK,
    )
    if at := Fields(call.raw["readConcern"], "readConcern", None).optional(
        "atClusterTime", Timestamp
    ):
        call.transaction = transactions.resume(TxnId(session, at.time << 32 | at.inc))
    else:
        at = Timestamp(*divmod(time.time_ns(), 10**9))
        groups = call.service.several_groups
        frozen = await groups.coordinator.frozen(call.service.store) if groups else None
        transactions.open.drop(session)
        call.transaction = transactions.start(
            TxnId(session, at.time << 32 | at.inc), call.client.grant, frozen
        )
    reply = await command.handler(call)
    reply.get("cursor", reply)["atClusterTime"] = at
    return reply


@lru_cache(maxsize=2)
def _success(second: int) -> bytes:
    """Return the members that end every successful reply, and the byte that closes it.

    The time is the second in which the command began, so a change stream that starts then misses
    nothing. Programs also pass it between sessions for causal consistency, which no read here needs.
    """
    now = Timestamp(second, 1)
    unsigned = {"clusterTime": now, "signature": {"hash": bytes(20), "keyId": Int64(0)}}
    return dump_bson({"ok": 1.0, "$clusterTime": unsigned, "operationTime": now})[4:]


def _join_session(call: Call, command: WireCommand) -> None:
    number, transactions = call.count("txnNumber"), call.server.transactions
    if number is None or call.flag("autocommit"):
        raise Refused(Mongo.InvalidOptions, "A transaction needs a txnNumber, and no autocommit.")
    call.txn_id = TxnId(call.session(call.raw.get("lsid")), number)
    if "autocommit" not in call.raw:
        if Use.RETRY not in command.use or "startTransaction" in call.raw:
            message = f"With a txnNumber, {command.name} needs autocommit: false."
            raise Refused(Mongo.InvalidOptions, message)
        transactions.supersede(call.txn_id)
    elif Use.ENDING not in command.use:
        is_new = call.flag("startTransaction")
        call.transaction = (
            transactions.start(call.txn_id, call.client.grant)
            if is_new
            else transactions.resume(call.txn_id)
        )
        if Use.TRANSACTION not in command.use:
            transactions.abort(call.transaction)
            message = f"{command.name} cannot be run in a transaction."
            raise Refused(Mongo.OperationNotSupportedInTransaction, message)


def _refusal(error: Exception, name: str, namespace: str) -> Refused:
    if isinstance(error, Refused):
        return error
    if not isinstance(error, Problem):
        _logger.error("The command %s failed.", name, exc_info=error)
        return Refused(Mongo.InternalError, "The server's log has the cause.", 500)
    if error.code.status == 500:
        _logger.error("The command %s failed: %s.", name, error.code.value)
    return Refused.of(error, namespace)


def _changed_nothing(error: Exception) -> bool:
    return isinstance(error, Problem) and error.code in (Code.OVERLOADED, Code.NO_QUORUM)


def _labels(refused: Refused, request: Document, command: WireCommand | None) -> list[str]:
    """Return the labels that tell a driver to retry the command, or the whole transaction."""
    use = command.use if command else ()
    in_transaction = "autocommit" in request
    if refused.code == Mongo.ExceededTimeLimit:
        if Use.ENDING in use or ("txnNumber" in request and not in_transaction):
            return [_RETRYABLE]
        if command and command.name == "getMore" and not in_transaction:
            return ["ResumableChangeStreamError"]
    if in_transaction and refused.code in _TRANSIENT:
        return ["TransientTransactionError"]
    return []
