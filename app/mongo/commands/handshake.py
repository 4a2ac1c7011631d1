"""A driver sends these commands on a new connection, to identify the server and to authenticate."""

from importlib.metadata import version

from bson.datetime_ms import DatetimeMS

from app.access import STRANGER, Role
from app.mongo import scram
from app.mongo.call import Call
from app.mongo.errors import Refused
from app.mongo.messages import MAX_BSON_BYTES, MAX_MESSAGE_BYTES
from app.mongo.statements import MAX_WRITES
from app.mongo.table import command
from schemas.error_numbers import Mongo
from schemas.extjson import show
from schemas.values import Document, now_ms

#: Lodestore reports this MongoDB version, and drivers choose which commands to send by it.
VERSION = "8.0.0"
SESSION_MINUTES = 30
_WIRE_VERSION = 25


@command("hello isMaster ismaster", Role.ANYONE, takes=None)
async def hello(call: Call) -> Document:
    reply = {
        "isWritablePrimary" if call.owner == "hello" else "ismaster": True,
        "helloOk": True,
        "msg": "isdbgrid",
        "maxBsonObjectSize": MAX_BSON_BYTES,
        "maxMessageSizeBytes": MAX_MESSAGE_BYTES,
        "maxWriteBatchSize": MAX_WRITES,
        "localTime": DatetimeMS(now_ms()),
        "logicalSessionTimeoutMinutes": SESSION_MINUTES,
        "connectionId": call.client.id,
        "minWireVersion": 0,
        "maxWireVersion": _WIRE_VERSION,
    }
    if "saslSupportedMechs" in call.raw:
        reply["saslSupportedMechs"] = [scram.MECHANISM]
    return reply


@command("ping", Role.ANYONE, "forShell")
async def ping(call: Call) -> Document:
    return {}


@command("buildInfo buildinfo", Role.ANYONE)
async def build_info(call: Call) -> Document:
    return {
        "version": VERSION,
        "versionArray": [*map(int, VERSION.split(".")), 0],
        "lodestore": version("lodestore"),
        "modules": [],
        "bits": 64,
        "debug": False,
        "maxBsonObjectSize": MAX_BSON_BYTES,
    }


@command("whatsmyuri", Role.ANYONE)
async def own_address(call: Call) -> Document:
    return {"you": call.client.address}


@command("saslStart", Role.ANYONE, "mechanism payload autoAuthorize options")
async def sasl_start(call: Call) -> Document:
    if (mechanism := call.required("mechanism", str)) != scram.MECHANISM:
        message = f"The mechanism {show(mechanism)} is not supported; use {scram.MECHANISM}."
        raise Refused(Mongo.MechanismUnavailable, message)
    brief = call.document("options").get("skipEmptyExchange") is True
    if not any(
        f",n={user},".encode() in call.required("payload", bytes) for user in call.server.scram
    ):
        await call.service.consistency.catch_up()  # Another node may just have made the key.
    call.client.conversation = scram.Conversation(call.server.scram, call.service.keyring, brief)
    return await sasl_continue(call)


@command("saslContinue", Role.ANYONE, "conversationId payload mechanism")
async def sasl_continue(call: Call) -> Document:
    client = call.client
    # A failure ends the conversation.
    conversation, client.conversation = client.conversation, None
    if conversation is None:
        raise scram.failed()
    proved = conversation.grant is not None
    payload = b"" if proved else conversation.answer(call.required("payload", bytes))
    if conversation.grant is not None and (proved or conversation.brief):
        client.grant = conversation.grant
    else:
        client.conversation = conversation
    return {"conversationId": 1, "done": client.conversation is None, "payload": payload}


@command("logout", Role.ANYONE)
async def log_out(call: Call) -> Document:
    if call.service.settings.has_keys:
        call.client.grant = STRANGER
    return {}


@command("connectionStatus", Role.ANYONE, "showPrivileges")
async def connection_status(call: Call) -> Document:
    grant = call.client.grant
    known = [grant] if call.service.settings.has_keys and grant.role else []
    info = {
        "authenticatedUsers": [{"user": it.name, "db": "admin"} for it in known],
        "authenticatedUserRoles": [{"role": it.role.name.lower(), "db": "admin"} for it in known],
    }
    return {"authInfo": info}
