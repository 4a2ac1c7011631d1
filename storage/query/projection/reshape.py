"""The pipeline stages that turn each document into one new document.

These are the stages that an update's pipeline may use.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import reduce
from typing import Any, NamedTuple, TypeAlias

from schemas.errors import Code, Problem
from schemas.extjson import show
from schemas.values import MAX_DEPTH, Document
from storage.budget import check, paced
from storage.query.arguments import ANY, Form, expected
from storage.query.arithmetic import NUMBERS
from storage.query.expressions import Compiler, Evaluate, is_true
from storage.query.expressions.values import bounded, failure
from storage.query.filter.nodes import Filter
from storage.query.paths import MISSING, split_strictly
from storage.query.projection.parser import compile_projection, computes
from storage.query.scores import TEXT_SCORE, score_of

#: A stage's fields as nested dicts. A leaf is the expression that computes the field, or None to
#: keep the field as it is.
_Tree: TypeAlias = "dict[str, _Tree | Evaluate | None]"

_NEW_ROOT = Form(40229, newRoot=ANY.needed())


class Reshape(NamedTuple):
    """A compiled stage. Its `apply` returns the new document, and does not modify its input."""

    apply: Callable[[Document], Document]
    #: The paths that the stage reads, or None if it may read any.
    reads: frozenset[str] | None
    #: Whether the fields that the stage does not name pass through to its output.
    keeps_rest: bool


def projector(raw: Document | None, filter: Filter) -> Callable[[Document], Document] | None:
    """Return a query's projection, which may compute fields as `$project` does."""
    if raw and (scored := [path for path, it in raw.items() if it == TEXT_SCORE]):
        # Unlike any other expression, a score leaves the rest of the projection as it would be.
        rest = (
            projector({path: it for path, it in raw.items() if path not in scored}, filter) or dict
        )
        paths = [split_strictly(path, Code.BAD_PROJECTION) for path in scored]
        return lambda it: reduce(
            lambda kept, parts: with_value(kept, parts, score_of(it)), paths, rest(it)
        )
    if raw and computes(raw):
        return _project(Compiler(Code.BAD_PROJECTION), "$project", raw).apply
    return compile_projection(raw, filter)


def _project(compiler: Compiler, name: str, spec: Any) -> Reshape:
    fields = _fields(compiler, name, spec)
    if not fields:
        raise compiler.bad("$project needs at least one field", 51272)
    flags = {path: is_true(raw) for path, raw in fields.items() if type(raw) in (bool, *NUMBERS)}
    computed = {path: raw for path, raw in fields.items() if path not in flags}
    if dropped := [
        path for path, kept in flags.items() if not kept and (path != "_id" or len(fields) == 1)
    ]:
        _selection(flags)  # This refuses a mixture of kept and excluded paths first.
        if computed:
            raise compiler.bad(
                f"$project cannot both exclude {show(dropped[0])} and compute fields", 31310
            )
        return Reshape(_selection(flags), frozenset(), True)
    if not any(path.partition(".")[0] == "_id" for path in fields):
        flags["_id"] = True
    kept = {path for path, included in flags.items() if included}
    _selection(dict.fromkeys(fields, True))  # This call only refuses paths that collide.
    tree = _tree(
        {
            path: None if path in kept else compiler.compile(computed[path])
            for path in fields | flags
            if flags.get(path, True)
        },
        compiler,
    )
    reads = compiler.paths
    if reads is not None:
        reads = reads.union(kept, (path.partition(".")[0] for path in computed if "." in path))
    return Reshape(
        lambda document: bounded(_include(tree, document, document), MAX_DEPTH), reads, False
    )


def _add_fields(compiler: Compiler, name: str, spec: Any) -> Reshape:
    fields = _fields(compiler, name, spec)
    tree = _tree({path: compiler.compile(raw) for path, raw in fields.items()}, compiler)
    reads = compiler.paths
    if reads is not None:
        reads = reads.union(path.partition(".")[0] for path in fields)
    return Reshape(
        lambda document: bounded(_assign(tree, document, document), MAX_DEPTH), reads, True
    )


def _unset(compiler: Compiler, name: str, spec: Any) -> Reshape:
    paths = spec if type(spec) is list else [spec]
    if not paths or not all(type(path) is str for path in paths) or len(set(paths)) < len(paths):
        is_text = all(type(path) is str for path in paths)
        number = 31002 if paths is not spec else 31119 if not paths else 31250 if is_text else 31120
        raise compiler.bad(
            f"$unset takes a path or an array of different paths, not {show(spec)}", number
        )
    if any("\0" in path for path in paths):
        raise compiler.bad("$unset takes paths with no NUL", 9527900)
    return Reshape(_selection(dict.fromkeys(paths, False)), frozenset(), True)


def _replace(compiler: Compiler, name: str, spec: Any) -> Reshape:
    with compiler.reading(name):
        root = compiler.compile(
            _NEW_ROOT.members(spec)["newRoot"] if name == "$replaceRoot" else spec
        )

    def apply(document: Document) -> Document:
        value = root(document)
        if not isinstance(value, dict):
            raise failure(name, expected(40228, "an object", value))
        return bounded(value, MAX_DEPTH)

    return Reshape(apply, compiler.paths, False)


RESHAPES: dict[str, Callable[[Compiler, str, Any], Reshape]] = {
    "$project": _project,
    "$addFields": _add_fields,
    "$set": _add_fields,
    "$unset": _unset,
    "$replaceRoot": _replace,
    "$replaceWith": _replace,
}


def with_value(document: Any, parts: tuple[str, ...], value: Any) -> Document:
    """Return a copy with a value at a path, or without it if it is MISSING. No array is entered."""
    copy = dict(document) if isinstance(document, dict) else {}
    if len(parts) > 1:
        copy[parts[0]] = with_value(copy.get(parts[0]), parts[1:], value)
    elif value is MISSING:
        copy.pop(parts[0], None)
    else:
        copy[parts[0]] = value
    return copy


def _selection(flags: dict[str, bool]) -> Callable[[Document], Document]:
    try:
        for path in flags:
            split_strictly(path, Code.BAD_PIPELINE)
        return compile_projection(flags) or dict
    except Problem as problem:
        raise Problem(Code.BAD_PIPELINE, problem.detail).because(**problem.facts) from None


def _fields(compiler: Compiler, name: str, spec: Any) -> Document:
    if type(spec) is not dict:
        raise compiler.bad(
            f"{name} takes an object, not {show(spec)}", 15969 if name == "$project" else 40272
        )
    pairs = list(_flattened(spec, ""))
    if len(fields := dict(pairs)) < len(pairs) or (name == "$project" and {} in fields.values()):
        raise compiler.bad(
            f"{name} names a path twice, or gives one an empty object",
            51270 if len(fields) == len(pairs) else 31250 if name == "$project" else 40176,
        )
    return fields


def _flattened(spec: Document, prefix: str) -> Iterator[tuple[str, Any]]:
    for name, raw in spec.items():
        if type(raw) is dict and raw and not next(iter(raw)).startswith("$"):
            yield from _flattened(raw, f"{prefix}{name}.")
        else:
            yield prefix + name, raw


def _tree(leaves: Mapping[str, Evaluate | None], compiler: Compiler) -> _Tree:
    root: _Tree = {}
    for path, leaf in leaves.items():
        *parents, last = split_strictly(path, Code.BAD_PIPELINE)
        branch: _Tree | Evaluate | None = root
        for parent in parents:
            branch = branch.setdefault(parent, {}) if isinstance(branch, dict) else branch
        if not isinstance(branch, dict) or last in branch:
            raise compiler.bad(
                f"{show(path)} collides with another path: one holds the other", 40176
            )
        branch[last] = leaf
    return root


def _assign(tree: _Tree, target: Any, document: Document) -> Any:
    if type(target) is list:
        check()
        return [_assign(tree, element, document) for element in paced(target)]
    return _filled(tree, dict(target) if isinstance(target, dict) else {}, document, _assign)


def _include(tree: _Tree, target: Any, document: Document) -> Any:
    """Apply an including `$project`. Kept fields keep their order, and computed ones follow."""
    if type(target) is list:
        check()
        elements = (_include(tree, element, document) for element in paced(target))
        return [element for element in elements if element is not MISSING]
    if not isinstance(target, dict):
        return _filled(tree, {}, document, _include) if _computes(tree) else MISSING
    kept = {n: value for n, value in target.items() if n in tree and not callable(tree[n])}
    return _filled(tree, kept, document, _include)


def _computes(tree: _Tree) -> bool:
    return any(_computes(b) if isinstance(b, dict) else b is not None for b in tree.values())


def _filled(
    tree: _Tree, result: Document, document: Document, enter: Callable[[_Tree, Any, Document], Any]
) -> Document:
    for name, branch in tree.items():
        if branch is None:
            continue
        if isinstance(branch, dict):
            value = enter(branch, result.get(name), document)
        else:
            value = branch(document)
        if value is MISSING:
            result.pop(name, None)
        else:
            result[name] = value
    return result
