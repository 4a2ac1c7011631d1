"""This module times calls as prepared messages of MongoDB's protocol, sent over bare sockets.

pymongo fills a core at a few thousand calls a second, and then it is what gets measured. Here each
message is encoded before the clock starts, and each reply is decoded after it stops. The messages are
those that pymongo sends to a standalone MongoDB, and both sides get the same ones.
"""

import selectors
import socket
import struct
import time
import uuid
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any
from urllib.parse import urlsplit

import bson
from scramp import ScramClient

from loadtests import HarnessError
from loadtests.clients import calls
from loadtests.clients.calls import Call, MissError
from loadtests.clients.driver import Outcome
from loadtests.harness.processes import on_core
from loadtests.harness.sides import Side
from loadtests.peer.store import Document

OP_MSG = 2013
#: These are a message's length, id, answered id, opcode, flags, and the kind of its first section.
HEAD = struct.Struct("<iiiiIB")
MECHANISM = "SCRAM-SHA-256"
PATIENCE_SECONDS = 60
DURABLE = {"ordered": True, "writeConcern": {"j": True}}

#: For each operation, a function of the collection and the arguments returns the command.
COMMANDS: dict[Callable[..., object], Callable[..., Document]] = {
    calls.get: lambda name, id_: {
        "find": name,
        "filter": {"_id": id_},
        "limit": 1,
        "singleBatch": True,
    },
    calls.insert: lambda name, document: {"insert": name, "documents": [document], **DURABLE},
    calls.update: lambda name, id_, operators: {
        "update": name,
        "updates": [{"q": {"_id": id_}, "u": operators, "multi": False, "upsert": False}],
        **DURABLE,
    },
}


def replay(
    side: Side, name: str, made: Sequence[Call], core: int, clients: int = 1
) -> list[Outcome]:
    """Make each call once, on whichever connection is free, and return the outcomes in order."""
    session = {"lsid": {"id": bson.Binary.from_uuid(uuid.uuid4())}, "$db": side.database}
    messages = [_message(COMMANDS[c.operation](name, *c.arguments) | session) for c in made]
    with on_core(core), ExitStack() as stack:
        try:
            links = [stack.enter_context(_connect(side)) for _ in range(clients)]
            worked = time.thread_time()
            exchanges = _exchange(links, messages)
        except OSError as error:
            raise HarnessError(f"A connection to {side.name} failed: {error}") from None
        share = (time.thread_time() - worked) / len(messages)
    return [Outcome(_answer(reply), sent, ended, share) for reply, sent, ended in exchanges]


def _exchange(
    links: Sequence[socket.socket], messages: Sequence[bytes]
) -> list[tuple[bytes, float, float]]:
    """Keep one message under way on each link. Return each reply, and when it was asked and given."""
    exchanges = [(b"", 0.0, 0.0)] * len(messages)
    waiting = enumerate(messages)
    asked: dict[Any, tuple[int, float]] = {}

    def ask(link: Any) -> None:
        for place, message in waiting:
            asked[link] = place, time.perf_counter()
            link.sendall(message)
            return

    with selectors.DefaultSelector() as selector:
        for link in links:
            selector.register(link, selectors.EVENT_READ)
            ask(link)
        while asked:
            if not (ready := selector.select(PATIENCE_SECONDS)):
                raise TimeoutError(f"no reply came in {PATIENCE_SECONDS} s")
            for key, _ in ready:
                reply = _receive(key.fileobj)
                place, sent = asked.pop(key.fileobj)
                exchanges[place] = reply, sent, time.perf_counter()
                ask(key.fileobj)
    return exchanges


def _connect(side: Side) -> socket.socket:
    address = urlsplit(side.wire_url)
    link = socket.create_connection((address.hostname, address.port or 0))
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)

    def run(command: Document) -> Document:
        link.sendall(_message(command | {"$db": "admin"}))
        reply = _decode(_receive(link))
        if not reply["ok"]:
            raise HarnessError(f"{side.name} refused a connection: {reply['errmsg']}")
        return reply

    run({"hello": 1})
    if address.username:
        scram = ScramClient([MECHANISM], address.username, address.password)
        start = {"saslStart": 1, "mechanism": MECHANISM, "options": {"skipEmptyExchange": True}}
        reply = run(start | {"payload": scram.get_client_first().encode()})
        scram.set_server_first(reply["payload"].decode())
        proof = {"payload": scram.get_client_final().encode()}
        run({"saslContinue": 1, "conversationId": reply["conversationId"], **proof})
    return link


def _message(command: Document) -> bytes:
    body = bson.encode(command)
    return HEAD.pack(HEAD.size + len(body), 1, 0, OP_MSG, 0, 0) + body


def _receive(link: Any) -> bytes:
    reply = b""
    while len(reply) < max(HEAD.size, int.from_bytes(reply[:4], "little")):
        if not (more := link.recv(16 << 10)):
            raise ConnectionError("the server closed it")
        reply += more
    return reply


def _decode(reply: bytes) -> Document:
    return bson.decode(reply[HEAD.size :])


def _answer(message: bytes) -> object:
    """Return the documents that a call found or the number that it wrote, or else an exception."""
    reply = _decode(message)
    answer = reply["cursor"]["firstBatch"] if "cursor" in reply else reply.get("n")
    if not answer or "writeErrors" in reply or "writeConcernError" in reply:
        return MissError(f"the reply was {reply}")
    return answer
