"""Add the merged fields of each address to NDJSON, with a loop over the C extension of maxminddb.

This is what a user with no server would write. The first file's fields win.
"""

import argparse
import sys
from pathlib import Path
from typing import Any

import maxminddb
import orjson


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m loadtests.rivals.enrich", description=__doc__)
    parser.add_argument("log", type=Path)
    parser.add_argument("files", type=Path, nargs="+")
    options = parser.parse_args()
    databases = [maxminddb.open_database(file, maxminddb.MODE_MMAP_EXT) for file in options.files]
    searches: list[Any] = [database.get for database in reversed(databases)]
    with options.log.open("rb") as lines, open(sys.stdout.fileno(), "wb", 1 << 20) as output:  # noqa: PTH123
        for line in lines:
            record = orjson.loads(line)
            ip = record["ip"]
            for search in searches:
                if fields := search(ip):
                    record.update(fields)
            output.write(orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE))


if __name__ == "__main__":
    main()
