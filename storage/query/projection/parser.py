"""A projection: which of a document's fields an answer holds.

As in MongoDB, it works in two steps. Paths are included or excluded; then each operator cuts down
an array in what is left, though it chooses the elements by looking at the whole document.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Literal, NamedTuple, TypeAlias

from bson import Decimal128

from native.kernels import Projection
from schemas.errors import Code, Problem
from schemas.extjson import show
from schemas.values import Document
from storage.budget import check
from storage.query.filter.matcher import ValueTest, member_test
from storage.query.filter.nodes import And, ElemMatch, Filter
from storage.query.filter.parser import parse_filter
from storage.query.filter.position import Locator, compile_position
from storage.query.numbers import clamped, truthy
from storage.query.paths import Parts, descend, split, split_strictly

#: The paths of a projection as nested dicts, one level for each part. None marks a path's end.
_Tree: TypeAlias = "dict[str, _Tree | None]"
#: A cut applies one array operator. It takes the whole document and the projected document so far,
#: and returns the new projected document.
_Cut: TypeAlias = Callable[[Document, Document], Document]


class _Entry(NamedTuple):
    path: str
    kind: Literal["include", "exclude", "$", "$slice", "$elemMatch"]
    operand: Any = None


def compile_projection(
    raw: Document | None, filter: Filter | None = None
) -> Callable[[Document], Document] | None:
    """Return the projection, or None if it changes nothing. `filter` gives `$` its position.

    The projection leaves its input as it was, but shares with it the values that it keeps whole.
    """
    if raw is None:
        return None
    if not isinstance(raw, dict):
        detail = f'A projection is an object such as {{"a": 1}}, not {show(raw)}.'
        raise Problem(Code.BAD_PROJECTION, detail)
    if not raw:
        return None
    entries = list(_entries(raw, ""))
    including = _is_inclusion(entries)
    select = partial(_include if including else _exclude, _tree(entries, including))
    cuts = _cuts(entries, filter or And(()))

    def project(document: Document) -> Document:
        kept: Document = select(document)
        for cut in cuts:
            check()
            kept = cut(document, kept)
        return kept

    return project if cuts else select


def stored_projection(raw: Document) -> Projection | None:
    """Return the kernel that projects stored records, if the projection only picks paths."""
    entries = list(_entries(raw, ""))
    if any(entry.kind not in ("include", "exclude") for entry in entries):
        return None
    including = _is_inclusion(entries)
    return Projection(list(_paths(_tree(entries, including))), including)


def _paths(tree: _Tree) -> Iterator[str]:
    for name, branch in tree.items():
        yield from [name] if branch is None else (f"{name}.{rest}" for rest in _paths(branch))


def computes(raw: Document) -> bool:
    """Whether a projection holds an expression, which `compile_projection` does not take."""
    return any(
        not ("$elemMatch" in value or ("$slice" in value and _window(value["$slice"])))
        and (any(name.startswith("$") for name in value) or computes(value))
        if isinstance(value, dict)
        else not isinstance(value, int | float | Decimal128)
        for value in raw.values()
    )


def _entries(raw: Document, prefix: str) -> Iterator[_Entry]:
    for name, value in raw.items():
        check()
        path = prefix + name
        if isinstance(value, int | float | Decimal128):
            if name.endswith(".$") and truthy(value):
                yield _Entry(path.removesuffix(".$"), "$")
            else:
                yield _Entry(path, "include" if truthy(value) else "exclude")
        elif isinstance(value, dict) and value and not next(iter(value)).startswith("$"):
            yield from _entries(value, path + ".")
        elif isinstance(value, dict) and list(value) in (["$slice"], ["$elemMatch"]):
            yield _Entry(path, *value.copy().popitem())
        else:
            expected = "1, 0, true, false, $slice, $elemMatch or an object of fields"
            raise _bad(path, f"{show(path)} takes {expected}, not {show(value)}").numbered(
                51270 if value == {} else 16410
            )


def _is_inclusion(entries: list[_Entry]) -> bool:
    # `_id` may be excluded from an inclusion or included in an exclusion, and `$slice` and
    # `$elemMatch` may appear in either kind of projection.
    others = [entry for entry in entries if entry.path != "_id" or entry.kind == "$"]
    kept = [entry.path for entry in others if entry.kind in ("include", "$")]
    dropped = [entry.path for entry in others if entry.kind == "exclude"]
    if kept and dropped:
        reason = f"it cannot both include {show(kept[0])} and exclude {show(dropped[0])}"
        raise _bad(dropped[0], f"{reason}; only _id may differ from the rest").numbered(
            31254 if others[0].path in kept else 31253
        )
    if kept or dropped:
        return bool(kept)
    kinds = {entry.kind for entry in entries}
    return "include" in kinds or ("$elemMatch" in kinds and "$slice" not in kinds)


def _tree(entries: list[_Entry], including: bool) -> _Tree:
    """Return the paths to keep if `including`, else those to drop."""
    every: _Tree = {}
    for entry in entries:
        _plant(every, entry.path)
    named: _Tree = {"_id": None} if including and "_id" not in every else {}
    for path, kind, _ in entries:
        if kind != "$elemMatch" and (kind != "exclude") == including:
            _plant(named, path)
    return named


def _plant(tree: _Tree, path: str) -> None:
    *parents, name = split_strictly(path, Code.BAD_PROJECTION)
    branch: _Tree | None = tree
    for parent in parents:
        if branch is not None:
            branch = branch.setdefault(parent, {})
    if branch is None or name in branch:
        raise _bad(path, f"{show(path)} collides with another path: one holds the other").numbered(
            31249 if branch is None else 31250
        )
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


def _cuts(entries: list[_Entry], filter: Filter) -> list[_Cut]:
    cuts: list[_Cut] = []
    for path, kind, operand in entries:
        check()
        if kind == "$slice":
            if (window := _window(operand)) is None:
                raise _bad(
                    path, f"$slice takes a count, or [skip, count above 0], not {show(operand)}"
                )
            cuts.append(partial(_cut_slice, split(path), *window))
        elif kind == "$elemMatch":
            cuts.append(partial(_cut_to_match, path, _member(path, operand)))
        elif kind == "$":
            if sum(entry.kind in ("$", "$elemMatch") for entry in entries) > 1:
                raise _bad(path, "a positional $ cannot stand beside another, or an $elemMatch")
            cuts.append(partial(_cut_to_position, split(path), compile_position(filter)))
    return cuts


def _window(operand: Any) -> tuple[int, int | None] | None:
    """Return where a `$slice` starts, from the end if negative, and how much it takes at most.

    Any other operand is that of the expression of the same name.
    """
    if (count := clamped(operand)) is not None:
        return (count, None) if count < 0 else (0, count)
    if type(operand) is list and len(operand) == 2:
        skip, count = map(clamped, operand)
        if skip is not None and count is not None and count > 0:
            return skip, count
    return None


def _member(path: str, operand: Any) -> ValueTest:
    if not isinstance(operand, dict):
        raise _bad(path, f"$elemMatch takes an object, not {show(operand)}").numbered(31274)
    if "." in path:
        raise _bad(path, f"$elemMatch works only on a top-level field, not {show(path)}").numbered(
            31275
        )
    try:
        leaf = parse_filter({path: {"$elemMatch": operand}})
    except Problem as problem:
        if problem.code is Code.BAD_FILTER:
            problem.code = Code.BAD_PROJECTION
        raise
    assert isinstance(leaf, ElemMatch)
    return member_test(leaf)


def _cut_slice(parts: Parts, skip: int, count: int | None, _: Document, kept: Document) -> Document:
    def cut(parent: Any, depth: int) -> Any:
        name = parts[depth]
        if not isinstance(parent, dict) or name not in parent:
            return parent
        value = parent[name]
        if depth == len(parts) - 1:
            value = value[skip:][:count] if type(value) is list else value
        elif type(value) is list:
            value = [cut(element, depth + 1) for element in value]
        else:
            value = cut(value, depth + 1)
        return {**parent, name: value}

    return dict(cut(kept, 0))


def _cut_to_match(name: str, member: ValueTest, document: Document, kept: Document) -> Document:
    if type(array := document.get(name)) is list:
        for element in array:
            if member(element):
                return {**kept, name: [element]}
    return {other: value for other, value in kept.items() if other != name}


def _cut_to_position(parts: Parts, locate: Locator, document: Document, kept: Document) -> Document:
    """Cut the first array along the path, wherever in the path the `$` was written."""
    array, rest = descend(kept, parts)
    if type(array) is not list:
        return kept
    position = locate(document)
    if position is None or position >= len(array):
        where = f"in the document {show(document.get('_id'))}"
        raise _bad(".".join(parts), f"the filter picks no element for $ {where}")
    return _replace(kept, parts[: len(parts) - len(rest)], [array[position]])


def _replace(parent: Document, parts: Parts, value: Any) -> Document:
    name, rest = parts[0], parts[1:]
    return {**parent, name: _replace(parent[name], rest, value) if rest else value}


def included_paths(raw: Document | None) -> frozenset[str] | None:
    """Return the paths that a projection reads if it only includes paths, and otherwise None."""
    if not raw or not all(
        type(flag) in (int, bool, float) and "$" not in p for p, flag in raw.items()
    ):
        return None
    paths = frozenset(path for path, flag in raw.items() if flag)
    return paths if paths and len(paths | {"_id"}) == len(raw.keys() | {"_id"}) else None
