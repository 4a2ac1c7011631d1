"""Reading and writing a *slot*: the field or array position that one part of a path names.

Unlike a filter's path, an update's path never fans out over the elements of an array.
"""

from dataclasses import dataclass
from typing import Any

from schemas.extjson import show
from storage.query.paths import MISSING
from storage.query.update.context import Run, UpdateError

#: How many nulls one write past the end of an array may add. The figure is MongoDB's.
MAX_PADDING = 1_500_000


@dataclass(frozen=True, slots=True)
class Blocked:
    """Stands for a value that is missing and could not be created: `holder` has no such slot."""

    holder: Any
    name: str

    @property
    def reason(self) -> str:
        return f"the field {show(self.name)} needs an object, not {show(self.holder)}"


def child(holder: Any, name: str) -> Any:
    """Return the value in a slot, MISSING or Blocked."""
    if isinstance(holder, dict):
        return holder.get(name, MISSING)
    if type(holder) is list and (index := _index(name)) is not None:
        return holder[index] if index < len(holder) else MISSING
    return holder if type(holder) is Blocked else Blocked(holder, name)


def put(holder: Any, name: str, value: Any, run: Run) -> None:
    """Store a value in a slot. MISSING removes a field, but sets an array's element to null."""
    if type(holder) is list:
        _put_element(holder, int(name), None if value is MISSING else value, run)
    elif value is MISSING:
        del holder[name]
    else:
        run.grow(len(name))
        holder[name] = value


def _put_element(array: list[Any], index: int, value: Any, run: Run) -> None:
    padding = index - len(array)
    if padding < 0:
        array[index] = value
        return
    if padding > MAX_PADDING:
        raise UpdateError(
            f"an array may be padded with at most {MAX_PADDING:,} nulls, not {padding:,}"
        )
    run.grow(padding)
    array += [None] * padding
    array.append(value)


def _index(name: str) -> int | None:
    return int(name) if len(name) <= 20 and name.isascii() and name.isdigit() else None
