"""This module tells from a file's first lines what kind it is, and where its addresses are."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Literal, NamedTuple

from app.formats.traffic.kinds import AccessLog, Ndjson, Rows, Table, Traffic, is_address, record_in
from schemas.errors import Failure
from schemas.extjson import show
from schemas.values import MAX_DEPTH, Document

Kind = Literal["ndjson", "csv", "log"]

_SAMPLED_LINES = 500
_SAMPLED_WORDS = 50
_WORD = re.compile(r"[0-9a-fA-F.:]{3,60}")


class _Grid(NamedTuple):
    """A sample, as one delimiter divides it."""

    delimiter: str
    width: int
    #: These are the rows that have the usual width.
    rows: list[list[str]]

    @property
    def has_addresses(self) -> bool:
        return any(is_address(cell) for row in self.rows for cell in row)


def head_of(batches: Iterator[list[str]]) -> list[str]:
    """Take batches until they show an address, since a header may reach a pipe by itself."""
    head: list[str] = []
    for batch in batches:
        head += batch
        if len(head) > _SAMPLED_LINES or any(map(is_address, _WORD.findall("\n".join(batch)))):
            break
    return head


def recognise(
    head: list[str],
    end: str,
    kind: Kind | None,
    field: str | None,
    columns: Callable[[], Sequence[str]],
) -> Traffic:
    """`columns` gives the paths that a table gains."""
    sample = [line.lstrip("\ufeff") for line in head if line.strip()][:_SAMPLED_LINES]
    records = [record for record in map(record_in, sample) if record]
    if kind == "ndjson" or (not kind and 2 * len(records) >= len(sample) and records):
        return Ndjson(field or _only(path for it in records for path in _addressed(it, 0)))
    if not kind and sample and sample[0].strip() in ("[", "{", "[{"):
        raise Failure("The file is JSON that spans lines. Give it one record on each line.")
    grid = max(
        (_grid(sample, it, end) for it in ",;\t|"), key=lambda it: (it.has_addresses, it.width)
    )
    is_named = bool(field and grid.rows and field in map(str.strip, grid.rows[0]))
    starts_as_log = 2 * sum(_starts_as_log(it, grid.delimiter) for it in sample) > len(sample)
    is_table = is_named or (grid.width > 1 and grid.has_addresses and not starts_as_log)
    if kind == "csv" or (not kind and is_table):
        return _table(grid, end, field, columns)
    return AccessLog(_number(field) if field else _first_address(sample))


def _addressed(record: Document, depth: int) -> Iterator[str]:
    for name, value in record.items():
        if is_address(value):
            yield name
        elif type(value) is dict and depth < MAX_DEPTH:
            yield from (f"{name}.{path}" for path in _addressed(value, depth + 1))


def _starts_as_log(line: str, delimiter: str) -> bool:
    words = line.partition(delimiter)[0].split(None, _SAMPLED_WORDS)
    return len(words) > 1 and any(map(is_address, words))


def _grid(sample: list[str], delimiter: str, end: str) -> _Grid:
    reader = Rows(delimiter, end)
    rows = [cells for lines in (sample, []) for _, cells in reader.read(lines)]
    [(width, _)] = Counter(map(len, reversed(rows))).most_common(1) or [(0, 0)]
    usual = [row for row in rows if len(row) == width]
    if rows and 1 < len(rows[0]) == width - 1 and not any(row[-1] for row in usual):
        # Every row but the header ends with the delimiter.
        return _Grid(delimiter, width - 1, [rows[0], *(row[:-1] for row in usual)])
    return _Grid(delimiter, width, usual)


def _table(grid: _Grid, end: str, field: str | None, columns: Callable[[], Sequence[str]]) -> Table:
    # A title may stand above the header, with empty cells after it.
    filled = (row for row in grid.rows if sum(map(bool, row)) > 1 or grid.width == 1)
    first = next(filled, [])
    header = None if any(map(is_address, first)) else first
    names = [name.strip() for name in header] if header else [str(n + 1) for n in range(grid.width)]
    if field is None:
        field = _only(
            name for row in grid.rows for name, it in zip(names, row, strict=True) if is_address(it)
        )
    if field not in names:
        raise Failure(f"The file has no column {show(field)}, but has {show(names, 300)}.")
    return Table(Rows(grid.delimiter, end), header, grid.width, names.index(field), columns())


def _only(having: Iterable[str]) -> str:
    names = list(dict.fromkeys(having))
    if len(names) == 1 or "ip" in names:
        return "ip" if "ip" in names else names[0]
    found = (
        f"Each of {show(names, 300)} has addresses" if names else "The first lines have no address"
    )
    raise Failure(f"{found}; name the --field.")


def _first_address(sample: list[str]) -> int:
    """Return the place at which most lines have their first address."""
    places: Counter[int] = Counter()
    for line in sample:
        words = enumerate(line.split(None, _SAMPLED_WORDS))
        places.update(islice((place for place, word in words if is_address(word)), 1))
    if sample[1:] and not places:  # One line may be the header of a table that is empty.
        raise Failure("The first lines have no address; give the number of its word as --field.")
    return max(sorted(places), key=places.__getitem__, default=0)


def _number(field: str) -> int:
    if not (field.isascii() and field.isdigit() and len(field) < 5 and int(field)):
        raise Failure(
            f"The file has no column {show(field)}. In a log, --field is a word's number."
        )
    return int(field) - 1
