"""Commands that end transactions and sessions. A session needs none to begin."""

from app.access import Role
from app.mongo.call import Call
from app.mongo.errors import Mongo, Refused, unsupported
from app.mongo.sessions import Turn
from app.mongo.table import Use, command
from schemas.values import Document


@command("commitTransaction", Role.READ, "recoveryToken", Use.ENDING)
async def commit(call: Call) -> Document:
    await call.node.transactions.commit(_turn(call))
    return {}


@command("abortTransaction", Role.READ, "recoveryToken", Use.ENDING)
async def abort(call: Call) -> Document:
    call.node.transactions.abort(call.node.transactions.resume(_turn(call)))
    return {}


@command("endSessions killSessions", Role.ANYONE)
async def end_sessions(call: Call) -> Document:
    for lsid in call.required(call.owner, list):
        call.node.transactions.open.drop(call.session(lsid))
    return {}


@command("refreshSessions", Role.READ, use=Use.LOCAL)
async def refresh_sessions(call: Call) -> Document:
    """Only a session's transaction expires, and nothing extends that."""
    return {}


@command("killAllSessions", Role.ADMIN, use=Use.LOCAL)
async def kill_all_sessions(call: Call) -> Document:
    if call.required(call.owner, list):
        raise unsupported("killAllSessions for chosen users")
    for session, _ in call.node.transactions.open.items():
        call.node.transactions.open.drop(session)
    return {}


def _turn(call: Call) -> Turn:
    if call.turn is None:
        raise Refused(Mongo.InvalidOptions, f"{call.owner} must be run in a transaction.")
    return call.turn
