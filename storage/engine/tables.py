"""Every LMDB table, with its key, its value and its purpose.

The set of tables is fixed and opened once. LMDB can deadlock when it opens a table while other work
runs, and a handle to a dropped table writes into the next table that is created. So collections
share tables, each under its own key prefix.

`id` is a collection's id in 4 bytes, and `key` an `_id`'s order key. Numbers in keys are
big-endian. Every value that is not empty is *sealed*, which means that it ends with a checksum.
"""

from typing import NewType

Table = NewType("Table", bytes)

#: "format" → the format version; "state" → counters; "catalog" → the catalog's revision and epoch.
META = Table(b"meta")
#: id → a collection's definition.
CATALOG = Table(b"catalog")
#: id → a collection's count, bytes, and next row and symbol numbers.
TOTALS = Table(b"totals")
#: id, key → revision, encoded document. The records of document collections.
DOCUMENTS = Table(b"documents")
#: id, block number → rows, joined. The records of typed collections; each row is sealed by itself.
BLOCKS = Table(b"blocks")
#: id, key → row number.
ROW_NUMBERS = Table(b"row_numbers")
#: id, row number → encoded `_id`. It is used only when the schema has no key field.
ROW_IDS = Table(b"row_ids")
#: id, row number → nothing. Rows that a delete has freed for reuse.
FREE_ROWS = Table(b"free_rows")
#: id, symbol number → text.
SYMBOLS = Table(b"symbols")
#: id, text → symbol number.
SYMBOL_NUMBERS = Table(b"symbol_numbers")
#: id, index number, entry → see `storage/engine/index.py`.
INDEXES = Table(b"indexes")
#: revision → the offset and the time of the journal's entry that starts with it. See `history.py`.
MARKS = Table(b"marks")
#: idempotency key → the request's fingerprint and outcome.
OUTCOMES = Table(b"outcomes")
#: time, idempotency key → nothing. The order in which outcomes expire.
OUTCOME_TIMES = Table(b"outcome_times")

#: The tables whose keys start with a collection's id.
OWNED = (DOCUMENTS, BLOCKS, ROW_NUMBERS, ROW_IDS, FREE_ROWS, SYMBOLS, SYMBOL_NUMBERS, INDEXES)
ALL = (META, CATALOG, TOTALS, *OWNED, MARKS, OUTCOMES, OUTCOME_TIMES)

#: Format 1 kept the history here: the revision of an entry's last effect → the entry.
LOG = Table(b"log")
BY_FORMAT = {1: (META, CATALOG, TOTALS, *OWNED, LOG, OUTCOMES, OUTCOME_TIMES), 2: ALL}
