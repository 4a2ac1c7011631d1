"""This module reads Extended JSON files.

A file may hold one object on each line, an array of objects, or objects that span many lines.
"""

import json
import re

from app.formats.rows import Row, Rows, unreadable
from app.formats.text import Text, checked, parse_lines
from schemas import extjson
from schemas.errors import Code, Problem
from schemas.values import MAX_DOCUMENT_BYTES, Document

#: Escapes and spaces can make a document's text longer than the stored document.
_MAX_TEXT = 2 * MAX_DOCUMENT_BYTES
_READ_CHARACTERS = 256 << 10
_GAP = re.compile(r"[\s,\ufeff]*")
_ARRAY = re.compile(r"\[\s*([{\]]|$)")
#: This decoder only finds where a value ends, so it does not need to build numbers.
_skip = json.JSONDecoder(parse_int=len, parse_float=len, strict=False).raw_decode


def layout(text: Text) -> str | None:
    """Return "json" or "ndjson" according to how a file starts, or None if it is neither."""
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
    buffer, at, line, in_array = "", 0, 1, False
    with text.open() as file:

        def extend() -> bool:
            nonlocal buffer, at
            try:
                more = file.read(max(_READ_CHARACTERS, len(buffer) - at))
            except UnicodeError:
                raise text.undecodable() from None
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
                    if len(buffer) - at < _MAX_TEXT and extend():
                        continue
                    raise unreadable(
                        f"The JSON is malformed or cut short: {getattr(error, 'msg', 'too deep')}.",
                        fault,
                    ) from None
                yield line, _row(buffer[at:end])
                line, at = line + buffer.count("\n", at, end), end
    if in_array:
        raise unreadable("The file ends before its array does.", line)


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
