"""A projection: which of a document's fields an answer holds."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeAlias

from bson import Decimal128

from schemas.errors import Code, Problem
from schemas.extjson import show
from schemas.values import Document
from storage.budget import check
from storage.query.filter import Filter, truthy
from storage.query.paths import split_strictly

#: The named paths, part by part. None ends a path.
_Tree: TypeAlias = "dict[str, _Tree | None]"


def compile_projection(
    raw: Document | None, filter: Filter | None = None
) -> Callable[[Document], Document] | None:
    """Return the projection, or None if it changes nothing.

    It leaves its input as it was, but shares with it the values that it keeps whole.
    """
    if raw is None:
        return None
    if not isinstance(raw, dict):
        detail = f'A projection is an object such as {{"a": 1}}, not {show(raw)}.'
        raise Problem(Code.BAD_PROJECTION, detail)
    if not raw:
        return None
    flags = list(_flags(raw, ""))
    # `_id` may go against the rest, so it decides only when it is alone.
    deciding = [flag for flag in flags if flag[0] != "_id"] or flags
    first, including = deciding[0]
    for path, included in deciding:
        if included != including:
            kept, dropped = (first, path) if including else (path, first)
            reason = f"it cannot both include {show(kept)} and exclude {show(dropped)}"
            raise _bad(path, f"{reason}; only _id may differ from the rest")
    tree: _Tree = {}
    for path, _ in flags:
        _plant(tree, path)
    if ("_id", not including) in flags:
        del tree["_id"]
    elif including:
        tree.setdefault("_id", None)
    return partial(_include if including else _exclude, tree)


def _flags(raw: Document, prefix: str) -> Iterator[tuple[str, bool]]:
    """Yield each dotted path, and whether it is included."""
    for name, value in raw.items():
        check()
        path = prefix + name
        if isinstance(value, int | float | Decimal128):
            yield path, truthy(value)
        elif isinstance(value, dict) and value and not next(iter(value)).startswith("$"):
            yield from _flags(value, path + ".")
        else:
            expected = "1, 0, true, false or an object of fields"
            raise _bad(path, f"{show(path)} takes {expected}, not {show(value)}")


def _plant(tree: _Tree, path: str) -> None:
    *parents, name = split_strictly(path, Code.BAD_PROJECTION)
    branch: _Tree | None = tree
    for parent in parents:
        if branch is not None:
            branch = branch.setdefault(parent, {})
    if branch is None or name in branch:
        raise _bad(path, f"{show(path)} collides with another path: one holds the other")
    branch[name] = None


def _bad(path: str, reason: str) -> Problem:
    return Problem(Code.BAD_PROJECTION, f"In the projection, {reason}.", path=path)


def _include(tree: _Tree, value: Any) -> Any:
    if type(value) is list:
        return [_include(tree, element) for element in value if isinstance(element, dict | list)]
    kept = {}
    for name, child in value.items():
        if name in tree:
            branch = tree[name]
            if branch is None:
                kept[name] = child
            elif isinstance(child, dict | list):
                kept[name] = _include(branch, child)
    return kept


def _exclude(tree: _Tree, value: Any) -> Any:
    if type(value) is list:
        return [_exclude(tree, element) for element in value]
    if not isinstance(value, dict):
        return value
    kept = dict(value)
    for name in tree.keys() & value.keys():
        branch = tree[name]
        if branch is None:
            del kept[name]
        else:
            kept[name] = _exclude(branch, kept[name])
    return kept
