"""An update's paths as one tree, and its walk through a document.

For example, `{"$set": {"a.b": 1}, "$inc": {"a.c.$[]": 1}}` becomes
`FieldsBranch{a: FieldsBranch{b: Leaf, c: ElementsBranch{Leaf}}}`.

The tree is what gives an update MongoDB's behaviour:

- Two paths conflict exactly when their trees cannot be merged. Which paths `$` and `$[name]` stand
  for depends on the document, so those branches are merged again during the walk.
- Fields are visited in the order of their names, so that is the order in which new ones are added.

Every node maps the old value at its place to the new one, and a parent stores what comes back. So a
missing object is created only if something is put in it. The document is altered as the walk goes,
and must be discarded after an UpdateError; the tree is never altered once it is built.
"""

from collections.abc import Mapping
from functools import cmp_to_key, reduce
from typing import Any, TypeAlias

from msgspec import Struct

from schemas.error_numbers import Mongo
from schemas.extjson import show
from storage.budget import check
from storage.query.filter.matcher import ValueTest
from storage.query.paths import MISSING, Parts
from storage.query.update.changes import differs, nest
from storage.query.update.context import Change, Run, UpdateError
from storage.query.update.slots import Blocked, child, put


class Leaf(Struct):
    """One operator's change, at the end of one path."""

    operator: str
    change: Change
    #: If true, a path that is `Blocked` is an error only when the operator has a value to put
    #: there.
    lenient: bool

    def apply(self, value: Any, run: Run) -> Any:
        try:
            if type(value) is not Blocked:
                return self.change(value, run)
            if self.lenient and self.change(MISSING, run) is MISSING:
                return value
            raise UpdateError(value.reason, Mongo.PathNotViable)
        except UpdateError as fault:
            raise UpdateError(f"for {self.operator}, {fault.reason}", fault.number) from None


class FieldsBranch(Struct):
    """A node whose children are keyed by field name or array position. One key may be `$`."""

    children: "dict[str, Branch]" = {}

    def apply(self, value: Any, run: Run) -> Any:
        holder = {} if value is MISSING else value
        children = self._placed(run.position) if "$" in self.children else self.children
        for name in _in_order(children) if len(children) > 1 else children:
            check()
            old = child(holder, name)
            try:
                new = _applied(children[name], name, old, run)
                if new is not old:
                    put(holder, name, new, run)
            except UpdateError as fault:
                fault.parts.insert(0, name)
                raise
        return MISSING if value is MISSING and not holder else holder

    def _placed(self, position: int | None) -> "dict[str, Branch]":
        if position is None:
            raise UpdateError("$ needs a filter that matches an element of an array")
        children = self.children.copy()
        positional = children.pop("$")
        return _merge_children(children, {str(position): positional})


class ElementsBranch(Struct):
    """A node for an array. Each child's key is the `$[]` or `$[name]` that picks its elements."""

    tests: Mapping[str, ValueTest]
    children: "dict[str, Branch]" = {}

    def apply(self, value: Any, run: Run) -> Any:
        if type(value) is not list:
            found = "nothing" if value is MISSING or type(value) is Blocked else show(value)
            raise UpdateError(f"{next(iter(self.children))} needs an array, and found {found}")
        first = len(run.changed)
        for index, element in enumerate(value):
            check()
            nodes = [node for part, node in self.children.items() if self._picks(part, element)]
            try:
                if nodes:
                    new = _applied(reduce(_merge, nodes), str(index), element, run)
                    value[index] = None if new is MISSING else new
            except UpdateError as fault:
                fault.parts.insert(0, str(index))
                raise
        # MongoDB reports the one element that has changed, or else the whole array.
        positions = {path[0] for path in run.changed[first:]}
        run.changed[first:] = [[]] if len(positions) > 1 else [[it] for it in positions]
        return value

    def _picks(self, part: str, element: Any) -> bool:
        return part == "$[]" or self.tests[part](element)


Branch: TypeAlias = Leaf | FieldsBranch | ElementsBranch


def _applied(node: Branch, name: str, old: Any, run: Run) -> Any:
    """Return the new value of a slot, and note what has changed. A leaf may only append in place."""
    changed = run.changed
    first, length = len(changed), len(old) if type(old) is list else 0
    new = node.apply(old, run)
    if new is not old:
        changed[first:] = [[name]] if differs(old, new) else []
    else:
        if type(node) is Leaf and type(old) is list and len(old) > length:
            changed += ([str(index)] for index in range(length, len(old))) if length else [[]]
        nest(name, changed, first)
    return new


def picks_elements(part: str) -> bool:
    return part.startswith("$[") and part.endswith("]")


def graft(root: FieldsBranch, parts: Parts, leaf: Leaf, tests: Mapping[str, ValueTest]) -> None:
    """Add a path to a tree that is being built."""
    node: FieldsBranch | ElementsBranch = root
    for depth in range(1, len(parts)):
        fresh = ElementsBranch(tests) if picks_elements(parts[depth]) else FieldsBranch()
        branch = node.children.setdefault(parts[depth - 1], fresh)
        if isinstance(branch, Leaf) or type(branch) is not type(fresh):
            raise _conflict(parts[:depth])
        node = branch
    if node.children.setdefault(parts[-1], leaf) is not leaf:
        raise _conflict(parts)


def _conflict(parts: Parts) -> UpdateError:
    return UpdateError(
        f"it conflicts with another path of the update at {show('.'.join(parts))}",
        Mongo.ConflictingUpdateOperators,
    )


def _merge(left: Branch, right: Branch) -> Branch:
    if isinstance(left, FieldsBranch) and isinstance(right, FieldsBranch):
        return FieldsBranch(_merge_children(left.children, right.children))
    if isinstance(left, ElementsBranch) and isinstance(right, ElementsBranch):
        return ElementsBranch(left.tests, _merge_children(left.children, right.children))
    raise UpdateError("two paths of the update conflict there", Mongo.ConflictingUpdateOperators)


def _merge_children(left: dict[str, Branch], right: dict[str, Branch]) -> dict[str, Branch]:
    check()
    merged = left | right
    for name, node in right.items():
        try:
            if name in left:
                merged[name] = _merge(left[name], node)
        except UpdateError as fault:
            fault.parts.insert(0, name)
            raise
    return merged


def _in_order(children: dict[str, Branch]) -> list[str]:
    names = sorted(children)
    return sorted(names, key=cmp_to_key(_compare)) if any(map(str.isdigit, names)) else names


def _compare(left: str, right: str) -> int:
    """Order two numbers by value, and any other two names as text."""
    if len(left) != len(right) and _is_number(left) and _is_number(right):
        return len(left) - len(right)
    return -1 if left < right else 1


def _is_number(name: str) -> bool:
    return name.isascii() and name.isdigit() and (name == "0" or name[0] != "0")
