"""This module reads lists of networks with comments, and the registries' files of delegations."""

import re

from app.formats.networks.layouts import mostly
from app.formats.networks.ranges import PLACE
from app.formats.rows import CellRows, Columns, bad_row
from app.formats.text import Text
from schemas.errors import Problem
from schemas.extjson import show
from schemas.networks import parse_address

_MAX_LINE = 64 << 10
#: A spreadsheet that saves such a file may quote a line, and add empty cells.
_NO_ENTRY = re.compile(r'[\s,;"]*+|\s*+"?(#|;|//|sep=).*', re.DOTALL)
_ENTRY = re.compile(rf'\s*+"?({PLACE})"?(?:(?:\s*+#|\s++;|;(?= |SBL)|\s++//)(.*)|\s*+)', re.DOTALL)
_DELEGATION = re.compile(r"[a-z]+\|[A-Z]{0,2}\|(asn|ipv4|ipv6)\|[0-9a-fA-F.:]+\|[0-9]+\|[0-9]*\|")
_PREAMBLE = re.compile(r"[0-9.]+\|[a-z]+\|[0-9]*\|.*|[a-z]+\|\*\|\w+\|\*\|[0-9]+\|summary\s*", re.S)


def is_list(text: Text) -> bool:
    lines = [[line] for line in text.head[:1000] if not _NO_ENTRY.fullmatch(line)]
    is_entry = bool(lines and _ENTRY.fullmatch(lines[0][0]))
    return is_entry and mostly(lines, lambda row: _ENTRY.fullmatch(row[0]))


def read_list(text: Text) -> Columns:
    def rows() -> CellRows:
        for number, line in enumerate(text.lines(_MAX_LINE), 1):
            if _NO_ENTRY.fullmatch(line):
                yield number, []
            elif entry := _ENTRY.fullmatch(line):
                yield number, [entry[1], (entry[2] or "").strip().rstrip(',;" ')]
            else:
                yield number, bad_row(f"{show(line.strip(), 60)} is no network with a comment.")

    names, extras = ["network", "comment"], frozenset(["comment"])
    return Columns(
        format="list",
        encoding=text.encoding,
        has_networks=True,
        extras=extras,
        names=names,
        rows=rows,
    )


def is_delegations(text: Text) -> bool:
    lines = (line.lstrip('"') for line in text.head if not _NO_ENTRY.fullmatch(line))
    return bool(_DELEGATION.match(next((it for it in lines if not _PREAMBLE.fullmatch(it)), "")))


def read_delegations(text: Text) -> Columns:
    """Read the networks. The rows of AS numbers, the version line and the summaries are passed over."""

    def rows() -> CellRows:
        for number, line in enumerate(text.lines(_MAX_LINE), 1):
            if _NO_ENTRY.fullmatch(line) or _PREAMBLE.fullmatch(line := line.strip(' ",;\r\n')):
                yield number, []
                continue
            try:
                yield number, _delegation([cell.strip() for cell in line.split("|")])
            except Problem as problem:
                yield number, problem

    names = ["network", "registry", "country_code", "date", "status", "holder"]
    return Columns(
        format="delegated", encoding=text.encoding, has_networks=True, names=names, rows=rows
    )


def _delegation(cells: list[str]) -> list[str]:
    if len(cells) < 7 or not (cells[4].isascii() and cells[4].isdigit() and len(cells[4]) < 11):
        raise bad_row(f"{show('|'.join(cells), 60)} is not a delegation.")
    registry, country, kind, start, size, *rest = cells
    if kind == "asn":
        return []
    if kind == "ipv6":
        return [f"{start}/{size}", registry, country, *rest]
    last = parse_address(start).address + int(size) - 1
    if last >> 32 or last < 0:
        raise bad_row(f"{size} addresses from {start} pass the end of IPv4.")
    return [f"{start}-{'.'.join(map(str, last.to_bytes(4)))}", registry, country, *rest]
