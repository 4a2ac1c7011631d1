"""An update, parsed once and applied to any number of documents."""

from dataclasses import dataclass
from types import MappingProxyType

from schemas.errors import Code, Problem
from schemas.extjson import show
from schemas.ordering import order_key
from schemas.values import Casts, Document
from storage.query.filter import Filter, parse_filter
from storage.query.paths import MISSING, REFERENCE_NAMES
from storage.query.position import matched_position
from storage.query.update.array_filters import parse_array_filters
from storage.query.update.change import Fault, Run
from storage.query.update.operators import parse_operators
from storage.query.update.seed import seed
from storage.query.update.tree import Fields


@dataclass(slots=True)
class Update:
    #: The tree of operators, or the replacement.
    _body: Fields | Document
    _casts: Casts
    _positional: bool = False

    @property
    def is_replacement(self) -> bool:
        return not isinstance(self._body, Fields)

    def apply(self, document: Document, filter: Filter, now: int) -> Document:
        """Return the new form of a document that `filter` matched. `now` is in milliseconds.

        The document given may be altered, even by an update that fails. The caller checks the
        result's `_id`, size and depth.
        """
        position = matched_position(filter, document) if self._positional else None
        return self._run(Run(document, now, position=position))

    def insert(self, raw_filter: Document, now: int) -> Document:
        """Return the document of an upsert. It has an `_id` if the filter or update gives one."""
        run = Run({}, now, inserting=True)
        seed(parse_filter(raw_filter, self._casts), run, only_id=self.is_replacement)
        wanted = run.copy(run.document.get("_id", MISSING))
        document = self._run(run)
        given = document.pop("_id", MISSING)
        if wanted is not MISSING and (given is MISSING or self._key(given) != self._key(wanted)):
            detail = f"The update may not change the _id {show(wanted)} that its filter gives."
            raise Problem(Code.UPDATE_FAILED, detail, path="_id")
        return document if given is MISSING else {"_id": given} | document

    def _key(self, id: object) -> bytes:
        return order_key(self._casts["_id"](id) if "_id" in self._casts else id)

    def _run(self, run: Run) -> Document:
        document = run.document
        if not isinstance(self._body, Fields):
            kept = {"_id": document["_id"]} if "_id" in document else {}
            return {**kept, **run.copy(self._body)}
        try:
            self._body.apply(document, run)
        except Fault as fault:
            path = ".".join(fault.parts)
            detail = f"Cannot update {show(path)}: {fault.reason}."
            raise Problem(Code.UPDATE_FAILED, detail, path=path) from None
        return document


def parse_update(
    raw: Document, array_filters: list[Document] | None = None, casts: Casts = MappingProxyType({})
) -> Update:
    """Parse an object of operators. An object with none is a replacement."""
    if not isinstance(raw, dict):
        raise Problem(Code.BAD_UPDATE, f"An update is an object, not {show(raw)}.")
    tests = parse_array_filters(array_filters) if array_filters else {}
    for name in raw:
        if name.startswith("$") and name not in REFERENCE_NAMES:
            break
    else:
        return Update(raw, casts)
    root, positionals = parse_operators(raw, tests, casts)
    for part in tests:
        if part not in positionals:
            detail = f"There is an array filter for {part}, but no path of the update uses it."
            raise Problem(Code.BAD_UPDATE, detail)
    return Update(root, casts, "$" in positionals)
