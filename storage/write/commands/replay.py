"""Interactive transactions, which hold no lock or snapshot between their statements.

Each statement is run as a dry run of all the statements so far, and the commit is one more run
whose effects are kept. Every run must find that the earlier steps still read and write just what
they did before. So a transaction sees its own writes and one consistent state, and is serializable
at its commit. The price is work that grows with the square of its length.
"""

from hashlib import blake2b

import msgspec

from schemas.errors import Code, Problem
from storage.engine.effects import Delete, Put
from storage.query import clock
from storage.write.commands.bulk import Bulk
from storage.write.commands.collections import Create
from storage.write.commands.indexes import DeclareIndex
from storage.write.commands.reads import Read
from storage.write.commands.target import BaseCommand
from storage.write.commands.updates import DeleteWhere, UpdateWhere
from storage.write.outcomes import Result
from storage.write.transaction import WriteTransaction

WriteStep = Bulk | UpdateWhere | DeleteWhere | Create | DeclareIndex
Step = Read | WriteStep

_encode = msgspec.msgpack.Encoder().encode


class Replay(BaseCommand, tag="Replay"):
    """Reruns a transaction's earlier steps, checks their digests, and runs the new step."""

    #: The steps so far, each with the digest of what it did.
    known: list[tuple[Step, bytes]]
    #: A new step, whose result and digest are returned.
    step: Step | None
    #: The time that every run sees, in milliseconds.
    now: int

    def execute(self, transaction: WriteTransaction) -> Result:
        with clock.fixed(self.now):
            try:
                for step, digest in self.known:
                    if _run(transaction, step).digest != digest:
                        raise _conflict()
            except Problem as problem:
                if problem.code.status >= 500 or problem.code is Code.LIMIT_EXCEEDED:
                    raise
                raise _conflict() from None
            return _run(transaction, self.step) if self.step else Result()


def _run(transaction: WriteTransaction, step: Step) -> Result:
    mark = len(transaction.effects)
    result = step.execute(transaction)
    digest = blake2b(_encode(result), digest_size=16)
    for effect in transaction.effects[mark:]:
        if isinstance(effect, Put | Delete):
            digest.update(_encode(effect.record if isinstance(effect, Put) else effect.key))
    result.digest = digest.digest()
    return result


def _conflict() -> Problem:
    detail = "Another write changed what this transaction read or wrote; run it again."
    return Problem(Code.EXPECTATION_FAILED, detail)
