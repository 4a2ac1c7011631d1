"""Which paths an update has changed, as a change stream reports them."""

from typing import Any

from schemas.values import Document
from storage.budget import check
from storage.query.paths import MISSING

#: Paths repeat the names above them. Past this many bytes of that, a field is reported as a whole.
_REPEATED_BYTES = 16 << 10
_NUMBER_BYTES = 8


def differs(old: Any, new: Any) -> bool:
    """In Python `1 == 1.0 == True`, and the order of an object's fields does not count."""
    return (
        type(old) is not type(new)
        or old != new
        or (type(old) is not str and repr(old) != repr(new))
    )


def nest(name: str, changed: list[list[str]], first: int) -> None:
    """Put a name before the paths from `first` on."""
    if (len(changed) - first) * (len(name) + _NUMBER_BYTES) > _REPEATED_BYTES:
        changed[first:] = [[]]
    for path in changed[first:]:
        path.insert(0, name)


def between(old: Document, new: Document) -> list[list[str]] | None:
    """Return the paths at which two objects differ, or None if their fields are in another order."""
    kept = [name for name in old if name in new]
    if list(new)[: len(kept)] != kept:
        return None
    changed: list[list[str]] = []
    for name in old | new:
        check()
        before, after, first = old.get(name, MISSING), new.get(name, MISSING), len(changed)
        if type(before) is type(after) is dict and (inner := between(before, after)) is not None:
            changed += inner
            nest(name, changed, first)
        elif before is not after and differs(before, after):
            changed.append([name])
    return changed
