"""The command behind a pipeline's `$merge`."""

from typing import Literal

from schemas.error_numbers import Mongo
from schemas.errors import Code, Problem
from schemas.extjson import show
from schemas.values import Document
from storage import budget
from storage.engine.records import Records
from storage.query.paths import MISSING, descend, split
from storage.query.terms import Terms
from storage.write.commands.documents import store
from storage.write.commands.target import BaseCommand, Target, unpack_request
from storage.write.commands.updates import UpdateWhere, Where
from storage.write.outcomes import Result
from storage.write.transaction import WriteTransaction


class Merge(BaseCommand, tag="Merge"):
    """Writes documents into those that have the same values in the fields `on`, if any are named."""

    target: Target
    #: Each is the encoded list of a document, the `_id` to give it if it is new, and its variables.
    items: list[bytes]
    on: list[str]
    #: The encoded name of what to do with a match, or else the pipeline with which to update it.
    when_matched: bytes
    when_not_matched: Literal["insert", "discard", "fail"]

    def execute(self, transaction: WriteTransaction) -> Result:
        records = self.target.records(transaction, create=True)
        action = unpack_request(self.when_matched)
        for given, id, variables in map(unpack_request, self.items):
            budget.check()
            # MongoDB merges through `$set`, which adds new fields in the order of their names.
            document = dict(sorted(given.items())) if action in ("merge", "keepExisting") else given
            whole = (
                document
                if "_id" in document or records.collection.codec.keyed
                else {"_id": id, **document}
            )
            let = {
                name: {"$literal": value} for name, value in ({"new": document} | variables).items()
            }
            where = Where.of(self._filter(whole), False, terms=Terms(None, let))
            with where.applied(records):
                is_matched = bool(self.on and where.find(records)[1])
            if not is_matched:
                self._unmatched(transaction, records, whole)
            elif action == "fail":
                detail = f"$merge found a document that matches {show(where.filter)}."
                raise Problem(Code.DUPLICATE_KEY, detail)
            elif action != "keepExisting":
                steps = action if type(action) is list else [{"$replaceWith": _RESULTS[action]}]
                UpdateWhere.of(self.target, where, steps, None, False).execute(transaction)
        return Result(count=len(self.items))

    def _filter(self, document: Document) -> Document:
        filter = {}
        for path in self.on:
            value, rest = descend(document, split(path))
            if rest or value is MISSING or type(value) is list or (value is None and path != "_id"):
                detail = f"$merge needs one value at {show(path)} in each document, and not null."
                raise Problem(Code.EXPRESSION_FAILED, detail).numbered(
                    51132 if value is None or value is MISSING else 51185
                )
            filter[path] = {"$eq": value}
        return filter

    def _unmatched(
        self, transaction: WriteTransaction, records: Records, document: Document
    ) -> None:
        if self.when_not_matched == "fail":
            detail = f"$merge found no document that matches {show(self._filter(document))}."
            raise Problem(Code.EXPECTATION_FAILED, detail).numbered(
                Mongo.MergeStageNoMatchingDocument
            )
        if self.when_not_matched == "insert":
            store(
                transaction,
                records,
                records.collection.codec.encode(document)[1],
                False,
                self.target.validates,
            )


_RESULTS = {"replace": "$$new", "merge": {"$mergeObjects": ["$$ROOT", "$$new"]}}
