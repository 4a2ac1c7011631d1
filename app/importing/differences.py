"""This module compares an import's sorted records with those that are stored."""

from app.importing.checks import stored_records
from app.importing.report import Report
from app.importing.spool import Entry, Spool, unpack_record
from schemas.api.requests import ImportOptions
from storage import budget
from storage.codec.record import Record
from storage.engine.records import END, Records
from storage.engine.store import Snapshot
from storage.write.commands.documents import duplicate
from storage.write.commands.target import Target

_KEYS = 2000


class Differences:
    """Give `compare` each batch in order, and then call `finish`."""

    def __init__(
        self, changes: Spool, removals: Spool, report: Report, options: ImportOptions
    ) -> None:
        #: These take the records to store and the keys to delete, unless the import is a dry run.
        self.changes, self.removals = changes, removals
        self.counts = dict.fromkeys(("added", "changed", "unchanged", "removed"), 0)
        self._report = report
        self._options = options
        self._low = b""

    @property
    def incoming(self) -> int:
        """The number of the import's records that were compared, and not refused."""
        return self.counts["added"] + self.counts["changed"] + self.counts["unchanged"]

    def compare(self, target: Target, batch: list[Entry], snapshot: Snapshot) -> None:
        records = stored_records(snapshot, target)
        records.expect(key for key, _, _ in batch)
        for key, line, packed in batch:
            budget.check()
            record, stored = unpack_record(packed), records.sound(key)
            exists = stored is not None or records.has(key)
            if exists and self._options.mode == "insert":
                self._report.refuse(line, duplicate(records, record))
            elif stored is not None and records.is_unchanged(stored, record):
                self.counts["unchanged"] += 1
            else:
                self.counts["changed" if exists else "added"] += 1
                if not self._options.dry_run:
                    self.changes.add(line, [record])
        self._remove_others(records, batch[-1][0] + b"\0", {key for key, _, _ in batch})

    def finish(self, target: Target, snapshot: Snapshot) -> None:
        self._remove_others(stored_records(snapshot, target), END, set())
        self.changes.finish()
        self.removals.finish()

    def _remove_others(self, records: Records, high: bytes, kept: set[bytes]) -> None:
        while self._options.takes_all and (keys := records.keys(self._low, high, _KEYS)):
            gone = [Record(key, b"") for key in keys if key not in kept]
            self.counts["removed"] += len(gone)
            if not self._options.dry_run:
                self.removals.add(0, gone)
            self._low = keys[-1] + b"\0"
        self._low = high
