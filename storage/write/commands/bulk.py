"""Many writes sent as one command, in which each write succeeds or fails by itself."""

from time import monotonic

from schemas.errors import Code, Problem
from storage.write.commands.documents import Insert
from storage.write.commands.target import BaseCommand, Target
from storage.write.commands.updates import DeleteWhere, Replace, UpdateWhere
from storage.write.outcomes import Refusal, Result, is_transient, result_of
from storage.write.transaction import WriteTransaction

#: How long a divisible bulk may occupy the writer before it leaves the rest for a later command.
_SHARE_SECONDS = 0.05


class Refuse(BaseCommand, tag="Refuse"):
    """Holds the place of a write that was refused while it was being prepared."""

    refusal: Refusal
    #: The collection whose schema refused the write. If that collection has since been replaced,
    #: the refusal is out of date, and the write is prepared again.
    target: Target | None = None

    def execute(self, transaction: WriteTransaction) -> Result:
        if self.target:
            self.target.records(transaction)
        return result_of(self.refusal)


Write = Insert | UpdateWhere | Replace | DeleteWhere | Refuse


class Bulk(BaseCommand, tag="Bulk"):
    """Executes many writes, in order.

    A write that fails is not undone, so each write should change only one document.
    """

    writes: list[Write]
    #: Whether the bulk stops at the first write that is refused.
    ordered: bool
    #: Whether the bulk may stop early. The result's `done` then says how many writes were tried.
    divisible: bool
    #: Whether the result's `steps` give the counts of each write that was tried.
    itemizes: bool = False

    def execute(self, transaction: WriteTransaction) -> Result:
        total, closing = Result(), monotonic() + _SHARE_SECONDS
        for index, write in enumerate(self.writes):
            try:
                result = write.execute(transaction)
            except Problem as problem:
                if is_transient(problem.code):
                    raise
                spent = problem.code is Code.LIMIT_EXCEEDED
                if spent and index and self.divisible:
                    break  # The write may fit the limits at the start of the next command.
                total.refused.append((index, Refusal.of(problem)))
                total.done += 1
                total.steps += [Result()] * self.itemizes
                if self.ordered or spent:
                    break
                continue
            total.count += result.count
            total.modified += result.modified
            total.done += 1
            if self.itemizes:
                total.steps.append(Result(count=result.count, modified=result.modified))
            if result.created:
                total.upserted.append((index, result.ids))
            if self.divisible and monotonic() > closing:
                break
        return total
