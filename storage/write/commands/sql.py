"""SQL's writes. The writer runs the plan that finds the rows, so nothing can change in between."""

from pathlib import Path
from typing import Any

from schemas.errors import Code, Problem
from schemas.extjson import show
from schemas.ordering import order_key
from schemas.values import Document
from storage import budget
from storage.query.sql.plan import Change, Plan, Table, nodes_in
from storage.read.pipeline import context_for
from storage.read.sql.stages import Execution
from storage.spill import Room
from storage.write.commands.documents import remove, store
from storage.write.commands.target import (
    BaseCommand,
    DocumentRef,
    Target,
    pack_request,
    unpack_request,
)
from storage.write.commands.updates import Patch
from storage.write.outcomes import Result
from storage.write.transaction import WriteTransaction


class SqlWrite(BaseCommand, tag="SqlWrite"):
    target: Target
    change: Change
    plan: Plan
    #: This is the encoded list of each parameter's name and value.
    parameters: bytes
    stage_bytes: int

    @property
    def tables(self) -> set[str]:
        return {self.target.name, *(it.name for it in nodes_in(self.plan) if type(it) is Table)}

    def execute(self, transaction: WriteTransaction) -> Result:
        records = self.target.records(transaction, create=self.change.verb == "insert")
        execution = Execution(context_for(transaction, "", Room(self.stage_bytes, Path(), 0)))
        execution.parameters.update(unpack_request(self.parameters))
        rows = execution.held(execution.rows(self.plan, {})(), "One write")
        codec = records.collection.codec
        if self.change.verb != "insert":
            records.expect(order_key(codec.cast_id(row[0])) for row in rows)
        for number, row in enumerate(rows):
            budget.check()
            try:
                if self.change.verb == "insert":
                    store(transaction, records, codec.encode(self._document(row))[1], replace=False)
                elif self.change.verb == "delete":
                    remove(transaction, records, order_key(codec.cast_id(row[0])))
                else:
                    ref = DocumentRef(order_key(codec.cast_id(row[0])))
                    patch = pack_request(
                        {"$set": dict(zip(self.change.fields, row[1:], strict=True))}
                    )
                    Patch(self.target, ref, patch, False).execute(transaction)
            except Problem as problem:
                if problem.code in (Code.UPDATE_FAILED, Code.INVALID_DOCUMENT):
                    which = (
                        f"row {number + 1}"
                        if self.change.verb == "insert"
                        else f"the document {show(row[0])}"
                    )
                    problem.detail = f"In {which}: {problem.detail}"
                raise
        return Result(count=len(rows))

    def _document(self, row: list[Any]) -> Document:
        document: Document = {}
        for name, value in zip(self.change.fields, row, strict=True):
            if (
                name is None
                and not isinstance(value, dict)
                and (value is not None or len(row) == 1)
            ):
                raise Problem(Code.INVALID_DOCUMENT, f"A document is an object, not {show(value)}.")
            fields = (value or {}) if name is None else {name: value}
            if twice := document.keys() & fields:
                raise Problem(Code.INVALID_DOCUMENT, f"Two columns are named {show(min(twice))}.")
            document |= fields
        return unpack_request(pack_request(document))  # type: ignore[no-any-return]
