"""What became of a command, and the table that remembers it under an idempotency key."""

from itertools import islice
from typing import Any

import msgspec

from schemas.errors import Code, Problem
from storage.codec.checksum import seal
from storage.effects import Remember
from storage.environment import Transaction
from storage.tables import OUTCOME_TIMES, OUTCOMES

RETENTION_MS = 86_400_000


class Result(msgspec.Struct, omit_defaults=True, gc=False, tag="result"):
    """Each command fills the fields that apply to it."""

    created: bool = False
    etag: str = ""
    #: The stored document if it was asked for, or a collection's description; encoded.
    document: bytes = b""
    #: `{"ids": [...]}`, encoded, if they were asked for.
    ids: bytes = b""
    #: A transaction's answer, as JSON.
    answer: bytes = b""
    count: int = 0
    modified: int = 0
    #: The places of records that were passed over, each with the reason.
    skipped: list[tuple[int, str]] = []
    #: The id of the collection that was staged, or given an index.
    collection: int = 0
    #: The number of an index that is declared, and has yet to be filled.
    building: int | None = None


class Refusal(msgspec.Struct, gc=False, tag="refusal"):
    code: Code
    detail: str
    where: dict[str, Any]

    @classmethod
    def of(cls, problem: Problem) -> "Refusal":
        return cls(problem.code, problem.detail, problem.where)


Outcome = Result | Refusal


class Once(msgspec.Struct, array_like=True, gc=False):
    """Asks that a command be applied once, however often it is sent."""

    key: bytes
    #: A digest of the request, which a repeat must match.
    fingerprint: bytes


def result_of(outcome: Outcome) -> Result:
    if isinstance(outcome, Refusal):
        raise Problem(outcome.code, outcome.detail, **outcome.where)
    return outcome


def remembering(once: Once, outcome: Outcome) -> Remember:
    return Remember(once.key, once.fingerprint, msgspec.msgpack.encode(outcome))


def recall(txn: Transaction, once: Once) -> Outcome | None:
    stored = txn.get(OUTCOMES, once.key)
    if stored is None:
        return None
    remembered = msgspec.msgpack.decode(stored, type=Remember)
    if remembered.fingerprint != once.fingerprint:
        detail = "This idempotency key was first used with another method, path or body."
        return Refusal(Code.IDEMPOTENCY_MISMATCH, detail, {})
    return _decode_outcome(remembered.outcome)


def save(txn: Transaction, effect: Remember, now: int) -> None:
    txn.put(OUTCOMES, effect.key, seal(msgspec.msgpack.encode(effect)))
    txn.put(OUTCOME_TIMES, now.to_bytes(8) + effect.key, b"")


def expire(txn: Transaction, now: int, limit: int) -> int:
    """Delete up to `limit` outcomes that are past their day, and return how many went."""
    cutoff = max(now - RETENTION_MS, 0).to_bytes(8)
    keys = [key for key, _ in islice(txn.scan(OUTCOME_TIMES, b"", cutoff), limit)]
    for key in keys:
        txn.delete(OUTCOME_TIMES, key)
        txn.delete(OUTCOMES, key[8:])
    return len(keys)


_decode_outcome = msgspec.msgpack.Decoder(Outcome).decode
