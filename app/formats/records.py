"""This module reads Extended JSON files.

A file may hold one object on each line, an array of objects, or objects that span many lines.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

from app.formats.rows import Row, Rows, unreadable
from app.formats.text import Text, checked, parse_lines
from schemas import extjson
from schemas.errors import Code, Problem
from schemas.values import MAX_DOCUMENT_BYTES, Document
from storage import budget

#: Escapes and spaces can make a document's text longer than the stored document.
_MAX_TEXT = 2 * MAX_DOCUMENT_BYTES
_READ_CHARACTERS = 256 << 10
#: Between documents there may be comments, and the fences of Markdown.
_GAP = re.compile(r"(?:[\s,\ufeff]++|//.*+\n|/\*[\s\S]{0,9999}?\*/|```\w*+(?=\s))*+")
_START = re.compile(r'\{\s*["}]|\[\s*[{\]]')
_ARRAY = re.compile(r"\[\s*([{\]]|$)")
#: This decoder only finds where a value ends, so it does not need to build numbers.
_skip = json.JSONDecoder(parse_int=len, parse_float=len, strict=False).raw_decode
ABSENT = object()


def layout(text: Text) -> str | None:
    """Return "json" or "ndjson" according to how a file starts, or None if it is neither."""
    head = "".join(text.head)
    gap = _GAP.match(head)
    if gap and gap[0].strip() and _START.match(head, gap.end()):
        return "json"
    lines = [line.strip() for line in text.head if line.strip()]
    if lines and _ARRAY.match(lines[0]):
        return "json"
    if lines and lines[0].startswith("{") and not lines[0].endswith("}"):
        whole = any(line.startswith("{") and line.rstrip("\n").endswith("}") for line in text.head)
        return "ndjson" if whole and not lines[0].endswith("},") else "json"
    return (
        "ndjson"
        if not lines or any(line.startswith('{"') for line in lines[:3]) or lines[0][0] == "{"
        else None
    )


def each_record(rows: Rows) -> Iterator[Document]:
    for _, row in rows:
        budget.check()
        for each in row if isinstance(row, list) else [row]:
            if isinstance(each, dict | tuple):
                yield each if isinstance(each, dict) else each[1].fields


def inner_records(rows: Rows, path: str) -> Rows:
    """Yield the records of the array at a dotted path, in each document. They are numbered from 1."""
    number, is_found, parts = 0, False, path.split(".")
    for line, row in rows:
        if row is None or isinstance(row, Problem):
            yield line, row
            continue
        for array in reached(row, parts):
            is_found |= isinstance(array, list)
            for item in array if isinstance(array, list) else ():
                number += 1
                yield number, item if isinstance(item, dict) else {parts[-1]: item}
    if not is_found:
        detail = f"records names {extjson.show(path)}, where the file has no array."
        raise Problem(Code.BAD_PARAMETER, detail, path="records")


def reached(value: Any, parts: list[str]) -> Iterator[Any]:
    """Yield the values at a path, which goes through every item of an array."""
    if not parts:
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from reached(item, parts)
    elif isinstance(value, dict) and parts[0] in value:
        yield from reached(value[parts[0]], parts[1:])


def value_at(record: Any, path: str, take: bool = False) -> Any:
    """Return the value at a dotted path, or `ABSENT`. With `take`, an object loses that value, but no
    array does.
    """
    if isinstance(record, dict) and path in record:
        return record.pop(path) if take else record[path]
    name, _, rest = path.partition(".")
    if isinstance(record, list) and name.isdecimal() and len(name) < 9 and int(name) < len(record):
        return value_at(record[int(name)], rest, take) if rest else record[int(name)]
    if not (rest and isinstance(record, dict) and name in record):
        return ABSENT
    value = value_at(record[name], rest, take)
    if take and value is not ABSENT and record[name] == {}:
        del record[name]
    return value


def read_lines(text: Text) -> Rows:
    first = 1
    for lines in text.blocks(_MAX_TEXT):
        if documents := _documents(lines):
            yield first, documents
        else:
            yield from parse_lines(lines, _parse, first)
        first += len(lines)


def read_values(text: Text) -> Rows:
    """Read objects in any layout.

    A syntax error fails the whole file, because the start of the next object cannot be found.
    """
    buffer, at, line, in_array, has_ended = "", 0, 1, False, False
    with text.open() as file:

        def extend() -> bool:
            nonlocal buffer, at, has_ended
            try:
                more = file.read(max(_READ_CHARACTERS, len(buffer) - at))
            except UnicodeError:
                raise text.undecodable() from None
            # A line end is added at the end of the file, since a last comment needs one.
            more, has_ended = more or "\n" * (not has_ended), not more
            buffer, at = buffer[at:] + more, 0
            return bool(more)

        while True:
            gap = _GAP.match(buffer, at)
            line, at = line + (gap[0].count("\n") if gap else 0), gap.end() if gap else at
            if at == len(buffer):
                yield line, None
                if not extend():
                    break
            elif buffer[at] == "[]"[in_array]:
                in_array, at = not in_array, at + 1
            else:
                try:
                    end = _skip(buffer, at)[1]
                except (RecursionError, ValueError) as error:
                    fault = line + buffer.count("\n", at, getattr(error, "pos", at))
                    if len(buffer) - at >= _MAX_TEXT:
                        detail = f"The JSON is malformed, or a document is over {_MAX_TEXT} bytes."
                        raise unreadable(detail, fault) from None
                    if extend():
                        continue
                    raise unreadable(
                        f"The JSON is malformed or cut short: {getattr(error, 'msg', 'too deep')}.",
                        fault,
                    ) from None
                yield line, _row(buffer[at:end])
                line, at = line + buffer.count("\n", at, end), end
    if in_array:
        raise unreadable("The file ends before its array does.", line - 1)


def _documents(lines: list[str]) -> list[Document] | None:
    """Return the document on each line, or None if any line does not hold one."""
    try:
        values = extjson.loads_each(list(map(str.encode, lines)))
    except (Problem, UnicodeError):
        return None
    return values if set(map(type, values)) == {dict} else None


def _row(text: str) -> Row:
    try:
        return _parse(checked(text))
    except Problem as problem:
        return problem


def _parse(line: str) -> Document:
    line = line.strip()
    if line[0] != "{" or line[-1] != "}":
        detail = f"Expected one whole JSON object, not {extjson.show(line, 60)}."
        raise Problem(Code.INVALID_ROW, detail)
    try:
        document: Document = extjson.loads(line.encode())
    except Problem as problem:
        # The parser saw only this line, so its message wrongly says "line 1".
        detail = problem.detail.replace(": line 1 column ", " at column ")
        raise Problem(problem.code, detail, **problem.where) from None
    return document
