"""This module adapts the requests of a node that runs the older release 8bf1b9c."""

from msgspec.structs import astuple

from app import results
from app.cluster.records import Submission
from storage.write.commands.target import unpack_request
from storage.write.commands.transact import Transact
from storage.write.outcomes import Result
from storage.write.transaction import WriteTransaction


class _PrintedTransact(Transact, tag="Transact"):
    """A transaction from an older node, which expects the finished HTTP body as the result."""

    def execute(self, transaction: WriteTransaction) -> Result:
        kinds = [operation["op"] for operation in unpack_request(self.operations)]
        return Result(answer=results.transaction_answer(kinds, super().execute(transaction)))


def adapted(submission: Submission) -> Submission:
    for request in submission.requests:
        command = request.command
        # A remembered outcome may be recalled by an older node, whichever node sent the request.
        if isinstance(command, Transact) and (request.idempotency_key or not command.reads_steps):
            request.command = _PrintedTransact(*astuple(command))
    return submission
