"""The handshake, and the forms that a message may take."""

import struct
from datetime import datetime

import pytest

from tests.app.mongo.driver import (
    CHECKSUM,
    MORE_TO_COME,
    OP_MSG,
    OP_REPLY,
    body,
    fails,
    frame,
    ids,
    numbered,
    op_msg,
    op_query,
    sequence,
    stored,
)
from tests.support.server import wait_until

PING = body({"ping": 1, "$db": "admin"})


def crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    return crc ^ 0xFFFFFFFF


def test_hello_describes_a_mongos_with_sessions(link):
    hello = link.ok({"hello": 1}, "admin")
    assert (hello["isWritablePrimary"], hello["msg"]) == (True, "isdbgrid")
    assert hello["minWireVersion"] <= 6 and hello["maxWireVersion"] == 25
    assert hello["logicalSessionTimeoutMinutes"] > 0
    assert hello["maxBsonObjectSize"] >= 16 << 20
    assert hello["maxMessageSizeBytes"] > hello["maxBsonObjectSize"]
    assert hello["maxWriteBatchSize"] >= 1000
    assert type(hello["localTime"]) is datetime


@pytest.mark.parametrize("spelling", ["isMaster", "ismaster"])
def test_the_legacy_handshake_gets_a_legacy_reply(link, spelling):
    link.send(op_query("admin.$cmd", {spelling: 1, "helloOk": True}, request=77))
    opcode, answers, hello = link.receive()
    assert (opcode, answers) == (OP_REPLY, 77)
    assert hello["ismaster"] is hello["helloOk"] is True
    link.ok({"ping": 1})


def test_a_legacy_message_cannot_write(link, c):
    link.send(op_query("test.$cmd", {"insert": c.name, "documents": [{}]}))
    reply = link.receive()
    assert reply is None or reply.document["ok"] == 0
    assert stored(c) == []


def test_the_address_is_enough_for_a_driver(mongo):
    assert mongo.admin.command("ping")["ok"] == 1
    assert mongo.is_mongos
    assert mongo.server_info()["versionArray"][:2] == [8, 0]


def test_an_unknown_command_is_named(db):
    with fails(59) as caught:
        db.command("levitate")
    assert "levitate" in caught.value.details["errmsg"]
    assert caught.value.details["codeName"] == "CommandNotFound"


@pytest.mark.parametrize("order", [1, -1], ids=["body first", "body last"])
def test_documents_may_come_as_a_sequence(link, c, order):
    sections = [body({"insert": c.name, "$db": "test"}), sequence("documents", numbered(3))]
    link.send(op_msg(*sections[::order], request=5))
    opcode, answers, reply = link.receive()
    assert (opcode, answers, reply["n"]) == (OP_MSG, 5, 3)
    assert stored(c) == numbered(3)


def test_updates_and_deletes_may_come_as_sequences(link, c):
    link.ok({"insert": c.name, "documents": numbered(3)})
    updates = [{"q": {"_id": n}, "u": {"$set": {"a": n}}} for n in (0, 1)]
    link.send(op_msg(body({"update": c.name, "$db": "test"}), sequence("updates", updates)))
    assert link.receive().document["nModified"] == 2
    deletes = [{"q": {"_id": n}, "limit": 1} for n in (0, 2)]
    link.send(op_msg(body({"delete": c.name, "$db": "test"}), sequence("deletes", deletes)))
    assert link.receive().document["n"] == 2
    assert stored(c) == [{"_id": 1, "a": 1}]


def test_more_to_come_gets_no_reply_even_when_it_fails(link, c):
    for number in (1, 1, 2):
        insert = {"insert": c.name, "documents": [{"_id": number}], "writeConcern": {"w": 0}}
        link.send(op_msg(body(insert | {"$db": "test"}), flags=MORE_TO_COME, request=8))
    link.send(op_msg(PING, request=9))
    assert link.receive().answers == 9
    wait_until(lambda: ids(stored(c)) == [1, 2])


def test_messages_sent_together_are_answered_in_order(link, c):
    insert = body({"insert": c.name, "documents": [{}], "$db": "test"})
    count = body({"count": c.name, "$db": "test"})
    link.send(b"".join(op_msg(s, request=n) for n, s in enumerate([insert, count] * 2, 1)))
    replies = [link.receive() for _ in range(4)]
    assert [(r.answers, r.document["n"]) for r in replies] == [(1, 1), (2, 1), (3, 1), (4, 2)]


def test_a_message_may_arrive_a_byte_at_a_time(link):
    for byte in op_msg(PING):
        link.send(bytes([byte]))
    assert link.receive().document["ok"] == 1


def test_a_message_may_end_in_a_checksum(own_link):
    message = op_msg(PING, bytes(4), flags=CHECKSUM)[:-4]
    own_link.send(message + struct.pack("<I", crc32c(message)))
    assert own_link.receive().document["ok"] == 1


def test_an_unknown_optional_flag_is_ignored(link):
    link.send(op_msg(PING, flags=1 << 20))
    assert link.receive().document["ok"] == 1


def test_the_type_that_only_stored_documents_have_is_refused(own_link, own):
    command = body({"insert": own.name, "documents": [{"a": b"\x03\0\0\0abc"}], "$db": "test"})
    own_link.send(frame(bytes(4) + command.replace(b"\x05a\0", b"\x20a\0")))
    assert own_link.receive() is None
    assert stored(own) == []


def test_text_that_is_not_utf8_fails_only_its_own_document(own_link, own):
    command = body({"insert": own.name, "ordered": False, "$db": "test"})
    documents = sequence("documents", [{"_id": 0}, {"_id": 1, "s": "AAAA"}, {"_id": 2}])
    own_link.send(op_msg(command, documents.replace(b"AAAA", b"A\xff\xfeA")))
    [error] = own_link.receive().document["writeErrors"]
    assert error["index"] == 1 and "UTF-8" in error["errmsg"]
    assert ids(stored(own)) == [0, 2]
    query = body({"find": own.name, "filter": {"s": "AAAA"}, "$db": "test"})
    own_link.send(op_msg(query.replace(b"AAAA", b"A\xff\xfeA")))
    assert "UTF-8" in own_link.receive().document["errmsg"]
