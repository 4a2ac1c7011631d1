"""Many writes as one command, of which each stands or falls by itself."""

from time import monotonic

from schemas.errors import Code, Problem
from storage.write.commands.documents import Insert
from storage.write.commands.target import BaseCommand, Target
from storage.write.commands.updates import DeleteWhere, UpdateWhere
from storage.write.outcomes import Refusal, Result, is_transient, result_of
from storage.write.transaction import WriteTransaction

#: How long a bulk that may be divided keeps the writer, before it leaves the rest for another.
_SHARE_SECONDS = 0.05


class Refuse(BaseCommand, tag="Refuse"):
    """Holds the place of a write that was refused while it was being prepared."""

    refusal: Refusal
    #: The collection whose schema refused it, which must still be the one that has the name.
    target: Target | None = None

    def execute(self, transaction: WriteTransaction) -> Result:
        if self.target:
            self.target.records(transaction)
        return result_of(self.refusal)


Write = Insert | UpdateWhere | DeleteWhere | Refuse


class Bulk(BaseCommand, tag="Bulk"):
    """Nothing is undone for a write that fails, so each should be of one document."""

    writes: list[Write]
    #: Whether the first refusal ends it.
    ordered: bool
    #: Whether it may stop early. The result's `done` says where.
    divisible: bool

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
                    break  # It may fit at the head of the next.
                total.refused.append((index, Refusal.of(problem)))
                total.done += 1
                if self.ordered or spent:
                    break
                continue
            total.count += result.count
            total.modified += result.modified
            total.done += 1
            if result.created:
                total.upserted.append((index, result.ids))
            if self.divisible and monotonic() > closing:
                break
        return total
