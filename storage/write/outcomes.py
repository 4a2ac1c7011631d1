"""The outcomes of commands, and the table that stores them under their idempotency keys."""

from itertools import islice
from typing import Any

import msgspec
from msgspec.structs import replace

from native.kernels import is_sound, seal
from schemas.errors import Code, Problem
from storage.engine.effects import Remember
from storage.engine.environment import LmdbTransaction, after, damaged
from storage.engine.store import Snapshot, State
from storage.engine.tables import OUTCOME_TIMES, OUTCOMES

RETENTION_MS = 86_400_000
_PAGE_BYTES = 512 << 10
_LARGE_BYTES = 1024
_LARGE = 1 << 63


class Result(msgspec.Struct, omit_defaults=True, gc=False, tag="result"):
    """The outcome of a command that succeeded. Each command fills the fields that apply to it."""

    created: bool = False
    etag: str = ""
    #: The encoded document if it was asked for, or else a collection's encoded description.
    document: bytes = b""
    #: The encoded `{"ids": [...]}` of the documents inserted, if the command returns them.
    ids: bytes = b""
    #: A transaction's whole HTTP response body, which format 1 stored in place of `steps`. For
    #: `Prepare` and `Decide`, it is the encoded outcome of a request that has already been run.
    answer: bytes = b""
    count: int = 0
    modified: int = 0
    #: The id of the collection that was staged, or given an index.
    collection: int = 0
    #: The number of an index that is declared, and has yet to be filled.
    building: int | None = None
    #: That index's `IndexDefinition.build`.
    build: int = 0
    #: Documents that were read, each encoded.
    documents: list[bytes] = []
    #: For a command of many writes: how many were tried, the position and reason of each that was
    #: refused, and the position and `ids` of each upsert.
    done: int = 0
    refused: "list[tuple[int, Refusal]]" = []
    upserted: list[tuple[int, bytes]] = []
    #: The result of each operation of a transaction.
    steps: "list[Result]" = []
    #: The cursor for the next page of a transaction's `find`.
    next: str | None = None


class Refusal(msgspec.Struct, gc=False, tag="refusal"):
    """The outcome of a command that failed: a `Problem` in a form that can be sent and stored."""

    code: Code
    detail: str
    where: dict[str, Any]
    facts: dict[str, Any] = {}

    @classmethod
    def of(cls, problem: Problem) -> "Refusal":
        return cls(problem.code, problem.detail, problem.where, problem.facts)

    def problem(self) -> Problem:
        return Problem(self.code, self.detail, **self.where).because(**self.facts)


Outcome = Result | Refusal
decode_outcome = msgspec.msgpack.Decoder(Outcome).decode
decode_outcomes = msgspec.msgpack.Decoder(list[Outcome]).decode


class IdempotencyKey(msgspec.Struct, array_like=True, gc=False):
    """Asks that a command be applied once, however often it is sent."""

    key: bytes
    #: A digest of the request, which a repeat must match.
    fingerprint: bytes
    #: A request with a higher sequence number replaces the outcome stored under the key, so a
    #: session that numbers its writes keeps only the outcome of its last.
    sequence: int = 0


def result_of(outcome: Outcome) -> Result:
    if isinstance(outcome, Refusal):
        raise outcome.problem()
    return outcome


def is_transient(code: Code) -> bool:
    """Whether an error is temporary, so that the same request may succeed if it is sent again."""
    return code.status >= 500 or code is Code.COLLECTION_CHANGED


def remembering(idempotency_key: IdempotencyKey, outcome: Outcome, now: int) -> Remember:
    return Remember(
        idempotency_key.key,
        idempotency_key.fingerprint,
        msgspec.msgpack.encode(outcome),
        idempotency_key.sequence,
        now,
    )


def recall(txn: LmdbTransaction, idempotency_key: IdempotencyKey) -> Outcome | None:
    remembered = load(txn, idempotency_key.key)
    if remembered is None:
        _require_absent(txn, idempotency_key.key)
    if remembered and remembered.outcome == _VOID:
        return decode_outcome(_VOID)
    if remembered is None or remembered.sequence < idempotency_key.sequence:
        return None
    if remembered.sequence > idempotency_key.sequence:
        sent, reached = idempotency_key.sequence, remembered.sequence
        detail = f"This is write {sent} of a session that has reached {reached}."
        return Refusal(Code.IDEMPOTENCY_MISMATCH, detail, {})
    if remembered.fingerprint != idempotency_key.fingerprint:
        detail = "This idempotency key was first used with another method, path or body."
        return Refusal(Code.IDEMPOTENCY_MISMATCH, detail, {})
    return decode_outcome(remembered.outcome)


def save(txn: LmdbTransaction, state: State, effect: Remember, room: int) -> None:
    """Store an outcome under its idempotency key.

    A key that is reused keeps its old entry in the expiry queue, and `expire` requeues it later. Once
    large outcomes take more than `room`, the oldest lose their answers, but still stop a retry.
    """
    if (old := txn.view(OUTCOMES, effect.key)) is None:
        _enqueue(txn, effect)
    elif len(old) > _LARGE_BYTES:
        _uncount(txn, state, load(txn, effect.key))
    _put(txn, effect)
    if len(effect.outcome) > _LARGE_BYTES:
        txn.put(OUTCOME_TIMES, _place_among_large(effect), b"")
        state.outcome_bytes += len(effect.outcome)
        _shed(txn, state, room)


def expire(txn: LmdbTransaction, state: State, now: int, limit: int) -> int:
    """Process up to `limit` due entries of the expiry queue, and return how many there were.

    An outcome is deleted if it is older than `RETENTION_MS`, and is otherwise queued again.
    """
    cutoff = max(now - RETENTION_MS, 0).to_bytes(8)
    keys = [key for key, _ in islice(txn.scan(OUTCOME_TIMES, b"", cutoff), limit)]
    for key in keys:
        txn.delete(OUTCOME_TIMES, key)
        remembered = load(txn, key[8:])
        if remembered and remembered.time >= now - RETENTION_MS:
            _enqueue(txn, remembered)
        else:
            _uncount(txn, state, remembered)
            txn.delete(OUTCOMES, key[8:])
    return len(keys)


def page(snapshot: Snapshot, start: bytes) -> list[Remember]:
    """Return some of the stored outcomes, in the order of their keys, from the key `start` on."""
    found, size = list[Remember](), 0
    for key, value in snapshot.txn.scan(OUTCOMES, start, after(b"")):
        found += filter(None, [load(snapshot.txn, key)])
        if (size := size + len(value) + 100) > _PAGE_BYTES:
            break
    return found


def void_damaged(txn: LmdbTransaction, now: int) -> None:
    """Replace each damaged outcome with one that refuses every retry, so that none is applied twice."""
    for key in [key for key, _ in txn.scan(OUTCOMES, b"", after(b"")) if _is_damaged(txn, key)]:
        stored, effect = bytes(txn.view(OUTCOMES, key) or b""), Remember(key, b"", _VOID, 0, now)
        if is_sound(stored):  # Only the key is damaged, and the outcome has a copy of that.
            effect = _decode_remembered(stored[:-4])
            txn.delete(OUTCOMES, key)
        _put(txn, effect)
        _enqueue(txn, effect)


def _require_absent(txn: LmdbTransaction, key: bytes) -> None:
    """Verify the entries beside a missing key. A search that a damaged key misleads ends next to it."""
    for side in (txn.scan(OUTCOMES, key, after(b"")), txn.scan(OUTCOMES, b"", key, reverse=True)):
        for other, _ in islice(side, 1):
            if load(txn, other) is None:
                raise damaged(f"The entry {other.hex()} of the table outcomes")


def _is_damaged(txn: LmdbTransaction, key: bytes) -> bool:
    try:
        return load(txn, key) is None
    except Problem:
        return True


def _shed(txn: LmdbTransaction, state: State, room: int) -> None:
    while state.outcome_bytes > room:
        oldest = next(txn.scan(OUTCOME_TIMES, _LARGE.to_bytes(8), after(b"")), None)
        if oldest is None:
            state.outcome_bytes = 0
            return
        if _uncount(txn, state, remembered := load(txn, oldest[0][8:])) and remembered:
            _put(txn, replace(remembered, outcome=_SHED))
        txn.delete(OUTCOME_TIMES, oldest[0])


def _uncount(txn: LmdbTransaction, state: State, effect: Remember | None) -> bool:
    """Take an outcome off the list of large ones, and return whether it was on it."""
    if effect is None or txn.view(OUTCOME_TIMES, place := _place_among_large(effect)) is None:
        return False
    txn.delete(OUTCOME_TIMES, place)
    state.outcome_bytes -= len(effect.outcome)
    return True


def _place_among_large(effect: Remember) -> bytes:
    return (_LARGE | effect.time).to_bytes(8) + effect.key


def _put(txn: LmdbTransaction, effect: Remember) -> None:
    txn.put(OUTCOMES, effect.key, seal(msgspec.msgpack.encode(effect)))


def load(txn: LmdbTransaction, key: bytes) -> Remember | None:
    stored = txn.get(OUTCOMES, key)
    remembered = None if stored is None else _decode_remembered(stored)
    if remembered and remembered.key != key:
        raise damaged(f"The entry {key.hex()} of the table outcomes")
    return remembered


def _enqueue(txn: LmdbTransaction, effect: Remember) -> None:
    txn.put(OUTCOME_TIMES, effect.time.to_bytes(8) + effect.key, b"")


_SHED = msgspec.msgpack.encode(
    Refusal(
        Code.ANSWER_EXPIRED,
        "This request has already been run, and its answer was too large to keep for longer.",
        {},
    )
)
_VOID = msgspec.msgpack.encode(
    Refusal(
        Code.ANSWER_EXPIRED,
        "This key or session has been used, and its outcome was lost to damage. Use a new one.",
        {},
    )
)
_decode_remembered = msgspec.msgpack.Decoder(Remember).decode
