"""NDJSON: one object of Extended JSON on each line."""

from typing import BinaryIO

from app.formats.rows import Rows
from app.formats.text import parse_lines
from schemas import extjson
from schemas.errors import Code, Problem
from schemas.values import MAX_DOCUMENT_BYTES, Document

#: Escapes and spaces make a document's text longer than the document.
_MAX_LINE = 2 * MAX_DOCUMENT_BYTES


def recognises(lines: list[str]) -> bool:
    return not lines or lines[0].startswith("[") or any(line.startswith("{") for line in lines)


def read(file: BinaryIO, dropped: set[str]) -> Rows:
    return parse_lines(file, _parse, _MAX_LINE)


def _parse(line: str) -> Document:
    if line[0] != "{" or line[-1] != "}":
        detail = f"Expected one whole JSON object on each line, not {extjson.show(line, 60)}."
        raise Problem(Code.INVALID_ROW, detail)
    try:
        document: Document = extjson.loads(line.encode())
    except Problem as problem:
        # The parser saw only this line, and so calls it the first.
        detail = problem.detail.replace(": line 1 column ", " at column ")
        raise Problem(problem.code, detail, **problem.where) from None
    return document
