"""These commands end transactions and sessions. A session needs no command to begin."""

from uuid import uuid4

from bson import Binary

from app.access import Role
from app.mongo.call import Call
from app.mongo.commands.handshake import SESSION_MINUTES
from app.mongo.errors import Refused, unsupported
from app.mongo.fields import Fields, members
from app.mongo.sessions import SNAPSHOT_MARK, TxnId
from app.mongo.table import Use, command
from schemas.error_numbers import Mongo
from schemas.values import Document

_SESSION = members("id uid")


@command("commitTransaction", Role.READ, "recoveryToken", Use.ENDING)
async def commit(call: Call) -> Document:
    await call.server.transactions.commit(_txn_id(call))
    return {}


@command("abortTransaction", Role.READ, "recoveryToken", Use.ENDING)
async def abort(call: Call) -> Document:
    call.server.transactions.abort(call.server.transactions.resume(_txn_id(call)))
    return {}


@command("startSession", Role.READ, None, Use.LOCAL)
async def start_session(call: Call) -> Document:
    return {"id": {"id": Binary.from_uuid(uuid4())}, "timeoutMinutes": SESSION_MINUTES}


@command("endSessions killSessions", Role.ANYONE)
async def end_sessions(call: Call) -> Document:
    for lsid in call.required(call.owner, list):
        Fields(lsid, call.owner, _SESSION).required("id", bytes)
        for mark in (b"", SNAPSHOT_MARK):
            call.server.transactions.open.drop(call.session(lsid) + mark)
    await call.ask_other_workers()
    return {}


@command("refreshSessions", Role.READ, use=Use.LOCAL)
async def refresh_sessions(call: Call) -> Document:
    """Do nothing: a session never expires, and its transaction's deadline cannot be extended."""
    return {}


@command("killAllSessions", Role.ADMIN, use=Use.LOCAL)
async def kill_all_sessions(call: Call) -> Document:
    call.client.grant.require_whole_server()
    if call.required(call.owner, list):
        raise unsupported("killAllSessions for chosen users")
    for session, _ in call.server.transactions.open.items():
        call.server.transactions.open.drop(session)
    await call.ask_other_workers()
    return {}


def _txn_id(call: Call) -> TxnId:
    if call.txn_id is None:
        raise Refused(Mongo.InvalidOptions, f"{call.owner} must be run in a transaction.")
    return call.txn_id
