"""This module converts the text of a table's cells to values, and values to text."""

import math
import re
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from decimal import Decimal
from functools import partial
from typing import Any

from bson import Decimal128, ObjectId
from bson.datetime_ms import DatetimeMS

from app.formats.rows import bad_row
from native.kernels import date_text
from schemas import extjson
from schemas.fields import ArrayField, Schema
from schemas.networks import read_network
from schemas.values import INT64, Cidr

_MINUS = "\N{MINUS SIGN}"
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")
_REAL = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+([eE][+-]?[0-9]{1,3})?|e[+-][0-9]{2,3})")
_TYPED_NUMBER = re.compile(r"[+-]?([0-9]{1,400}\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,3})?")
#: These patterns are keyed by the decimal mark. `_GROUPED` matches a number with thousands
#: separators, and `_DECIMAL` matches a number with a fraction. `_EITHER` matches a number such as
#: 1,234, which could be read either way.
_GROUPED = {
    ".": re.compile(r"[+-]?[1-9][0-9]{0,2}([, '\xa0\u202f][0-9]{3})+(\.[0-9]+)?"),
    ",": re.compile(r"[+-]?[1-9][0-9]{0,2}([. '\xa0\u202f][0-9]{3})+(,[0-9]+)?"),
}
_DECIMAL = {mark: re.compile(rf"[+-]?[0-9]+[{mark}][0-9]+([eE][+-]?[0-9]+)?") for mark in ".,"}
_EITHER = re.compile(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_TRUTHS = {
    **dict.fromkeys(("true", "yes", "y", "t", "1"), True),
    **dict.fromkeys(("false", "no", "n", "f", "0"), False),
}


def cell_types(schema: Schema) -> dict[str, str]:
    """Return the type of each column that a schema's records have, keyed by its dotted path.

    An array's type is that of its items, followed by `[]`.
    """
    types: dict[str, str] = {}
    for path, field in schema.paths().items():
        if field.type == "point":
            types |= {f"{path}.lat": "float64", f"{path}.lon": "float64"}
        elif isinstance(field, ArrayField):
            types[path] = f"{field.items.type}[]"
        elif field.type != "object":
            types[path] = field.type
    return types


def guarded(text: str) -> str:
    """Prefix an apostrophe to text that a spreadsheet would otherwise run as a formula."""
    return "'" + text if _FORMULA.match(text) else text


def unguarded(cell: str) -> str:
    return cell[1:] if cell[:1] == "'" and _FORMULA.match(cell) else cell


def cell_text(value: Any) -> str:
    return guarded(value) if isinstance(value, str) else value_text(value)


def is_version(value: Any) -> bool:
    is_object = type(value) is dict and list(value) == ["major", "minor", "patch"]
    return is_object and all(type(part) is int for part in value.values())


def value_text(value: Any) -> str:
    if value is None:
        return ""
    if type(value) is Cidr:
        return str(read_network(value))
    if is_version(value):
        return "{major}.{minor}.{patch}".format_map(value)
    if type(value) is list and value and type(value[0]) is Cidr:
        value = list(map(value_text, value))
    if isinstance(value, str):
        return value
    if isinstance(value, ObjectId | Decimal128):
        return str(value)
    if type(value) is DatetimeMS and (text := date_text(int(value))):
        return text
    return extjson.dumps(value).decode()


class Cells:
    """Converts the cells of one file. The whole file is taken to use the same decimal mark."""

    def __init__(
        self, sample: Iterable[str], delimiter: str, mark: str | None, is_guarded: bool = False
    ) -> None:
        """`is_guarded` says that the text may be an export, in which formulas have an apostrophe."""
        self._is_guarded = is_guarded
        self._stated = mark is not None
        telling = [cell for cell in sample if not _EITHER.fullmatch(cell)]
        seen = {
            m
            for m in ".,"
            if any(
                _DECIMAL[m].fullmatch(c) or (m in c and _GROUPED[m].fullmatch(c)) for c in telling
            )
        }
        if mark is None:
            commas = seen == {","} or (delimiter == ";" and "." not in seen)
            mark = "," if commas and delimiter != "," else "."
        self._mark = mark

    def converter(self, kind: str | None) -> Callable[[Any], Any]:
        """Return the function that reads a value as type `kind`. With None, text's type is guessed."""
        if kind and kind.endswith("[]"):
            return partial(self._items, self.converter(kind.removesuffix("[]")))
        read = self._reader(kind)
        return lambda value: read(value) if type(value) is str else _converted(value, kind)

    def _items(self, convert: Callable[[Any], Any], value: Any) -> Any:
        """Read an array. In a cell, it is JSON or else items that commas or semicolons separate."""
        if type(value) is not str:
            return list(map(convert, value if type(value) is list else [value]))
        if value.startswith("["):
            return extjson.loads(value.encode())
        separator = ";" if ";" in value or self._mark == "," else ","
        return [convert(item) for item in map(str.strip, value.split(separator)) if item]

    def _reader(self, kind: str | None) -> Callable[[str], Any]:
        if kind is None:
            return self._guess
        if kind == "float64" or "int" in kind[:4]:
            return lambda cell: self._number(cell.replace(_MINUS, "-"), whole=kind != "float64")
        readers: dict[str, Callable[[str], Any]] = {"bool": _truth, "date": _date, "any": str}
        return readers.get(kind, unguarded if self._is_guarded else str)

    def _guess(self, cell: str) -> Any:
        """Read a cell of unknown type. It becomes a number only if the conversion loses nothing."""
        if cell[0] == _MINUS:
            signed = self._guess("-" + cell[1:])
            return cell if type(signed) is str else signed
        if _INTEGER.fullmatch(cell):
            return int(cell) if int(cell) in INT64 else cell
        if self._mark == "," and "." in cell:
            self._refuse_ambiguous(cell)
        text = cell.replace(",", ".") if self._mark == "," else cell
        if (
            _REAL.fullmatch(text)
            and math.isfinite(real := float(text))
            and Decimal(repr(real)) == Decimal(text)
        ):
            return real
        return unguarded(cell)

    def _number(self, cell: str, whole: bool) -> Any:
        text, other = cell, "," if self._mark == "." else "."
        if other in cell:
            self._refuse_ambiguous(cell)
        if _GROUPED[self._mark].fullmatch(cell):
            text = re.sub(f"[^-0-9{self._mark}]", "", cell)
        elif other in cell and not self._stated:
            text = cell.replace(",", ".")  # The mark cannot be a thousands separator here.
        if not _TYPED_NUMBER.fullmatch(text := text.replace(self._mark, ".")):
            return cell  # The schema will refuse this text.
        exact = Decimal(text)
        if whole and "e" in text.lower():
            raise bad_row(f"{cell!r} has been rounded by a spreadsheet; write the whole number.")
        return int(exact) if whole and exact == int(exact) else float(exact)

    def _refuse_ambiguous(self, cell: str) -> None:
        if not self._stated and _EITHER.fullmatch(cell):
            raise bad_row(
                f"{cell!r} could be thousands or a fraction; say which with --decimal . or --decimal ,"
            )


def _converted(value: Any, kind: str | None) -> Any:
    """Convert a value that is not text, where that loses nothing. The schema refuses any other."""
    if type(value) is datetime:
        as_text = value.replace(tzinfo=None).isoformat(" ").removesuffix(" 00:00:00")
        return as_text if kind in ("string", "symbol") else DatetimeMS(value)
    if type(value) is bool and kind in ("string", "symbol"):
        return str(value).lower()
    if type(value) in (int, float):
        whole = int(value) if math.isfinite(value) and value == int(value) else value
        if kind in ("string", "symbol"):
            return str(whole)
        if kind == "bool":
            return _truth(str(whole))
        return whole if kind and "int" in kind[:4] else value
    return value


def _truth(cell: str) -> Any:
    return _TRUTHS.get(cell.lower(), cell)


def _date(cell: str) -> Any:
    """Read a date. A spreadsheet writes no UTC offset, so a date without one is taken as UTC."""
    if cell.startswith("{"):
        return extjson.loads(cell.encode())
    try:
        moment = datetime.fromisoformat(cell.upper().replace("/", "-"))
    except ValueError:
        raise bad_row(
            f"{cell[:60]!r} is not a date with its year first, such as 2021-06-15 16:08:10."
        ) from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).isoformat()
