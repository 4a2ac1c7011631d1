"""Every LMDB table, with its key, its value and its purpose.

The set of tables is fixed and opened once. LMDB can deadlock when it opens a table while other work
runs, and a handle to a dropped table writes into the next table that is created. So collections
share tables, each under its own key prefix.

`id` is a collection's id in 4 bytes. Numbers in keys are big-endian. Every value that holds data is
*sealed*, which means that it ends with a checksum.
"""

from typing import NewType

Table = NewType("Table", bytes)

#: "format" → the format version; "state" → counters; "catalog" → the catalog's revision and epoch;
#: "keys" → the access keys by name, if any was ever made; "atlas" → the groups, if there are several;
#: "note/" and more → what `locks.py` describes.
META = Table(b"meta")
#: id → a collection's definition.
CATALOG = Table(b"catalog")
#: id → a collection's count, bytes, and next record and symbol numbers.
#: id, a table's first letter, tree number → the manifest of a tree in that table.
TOTALS = Table(b"totals")
#: These three hold the blocks of trees, as `native/src/tree/` describes. `native/src/records/` gives
#: their entries: the number of each key's record, the document of each number, and index entries.
KEYS = Table(b"keys")
DOCUMENTS = Table(b"documents")
INDEXES = Table(b"indexes")
#: id, block number → a label and rows, joined. `native/src/rows/table.rs` describes them.
BLOCKS = Table(b"blocks")
#: id, row number → encoded `_id`. It is used only when the schema has no key field.
ROW_IDS = Table(b"row_ids")
#: id, row number → nothing. Rows that a delete has freed for reuse.
FREE_ROWS = Table(b"free_rows")
#: id, symbol number → text.
SYMBOLS = Table(b"symbols")
#: The blocks of a tree that gives each symbol's number.
SYMBOL_NUMBERS = Table(b"symbol_numbers")
#: revision → the offset and the time of the journal's entry that starts with it. See `history.py`.
MARKS = Table(b"marks")
#: idempotency key → the request's fingerprint and outcome.
OUTCOMES = Table(b"outcomes")
#: time, idempotency key → nothing. The order in which outcomes expire. A large outcome has a second
#: entry, whose time has its top bit set.
OUTCOME_TIMES = Table(b"outcome_times")

#: The tables whose keys start with a collection's id.
OWNED = (KEYS, DOCUMENTS, INDEXES, BLOCKS, ROW_IDS, FREE_ROWS, SYMBOLS, SYMBOL_NUMBERS)
ALL = (META, CATALOG, TOTALS, *OWNED, MARKS, OUTCOMES, OUTCOME_TIMES)
#: In these, a value's checksum also covers its key. In the others, the value itself names its key.
SEALED_WITH_KEYS = frozenset((TOTALS, ROW_IDS, SYMBOLS, MARKS))

#: Only format 1 has these two. `storage/admin/migration.py` describes them.
LOG = Table(b"log")
ROW_NUMBERS = Table(b"row_numbers")
BY_FORMAT = {1: (*(table for table in ALL if table not in (KEYS, MARKS)), LOG, ROW_NUMBERS), 2: ALL}
