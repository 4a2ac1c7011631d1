"""Making cases from an example."""

import re
from typing import NamedTuple

from tests.compat.matrix.values import VALUES

COLLECTION = "cases"


class Case(NamedTuple):
    operator: str
    command: dict
    #: These commands prepare an empty database. Adjacent cases that share the tuple share that work.
    setup: tuple
    #: These commands show what the case changed. With any, the database is prepared again afterwards.
    probes: tuple = ()
    #: Whether MongoDB promises the order of the documents in the answer.
    is_ordered: bool = True


def inserting(documents, collection=COLLECTION):
    return {"insert": collection, "documents": documents}


def aggregating(*stages):
    return {"aggregate": COLLECTION, "pipeline": list(stages), "cursor": {"batchSize": 100_000}}


def places(value, depth):
    """Yield the path of a value, which is empty, and those of its parts down to some depth."""
    yield ()
    if depth and isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from ((key, *rest) for rest in places(value[key], depth - 1))


def part_at(value, path):
    return part_at(value[path[0]], path[1:]) if path else value


def replaced(value, path, new):
    if not path:
        return new
    copy = value.copy()
    copy[path[0]] = replaced(value[path[0]], path[1:], new)
    return copy


def reshapings(value):
    """Yield a container with each member left out, and with one more."""
    if isinstance(value, dict):
        yield from ({n: it for n, it in value.items() if n != name} for name in value)
        yield value | {"unknown": 1}
    elif isinstance(value, list):
        yield from (value[:length] for length in range(len(value)))
        yield from ([*value, *value[-1:] * more] for more in (1, 2))


def is_safe(value):
    """A percentile of NaN crashes MongoDB, and pymongo cannot read its binary data of subtype 2."""
    return not re.search(r"'p': \[[^]]*(nan|NaN)|'subtype': 2\b", repr(value))


def variations(example, depth=3, values=VALUES):
    """Yield an example, and then all that differ from it in one place."""
    yield example
    for path in places(example, depth):
        for new in (*values, *reshapings(part_at(example, path))):
            if _is_small(path, new):
                yield replaced(example, path, new)


def _is_small(path, value):
    """A tiny step or a far bound would have `$densify` run to its limit."""
    is_far = "bounds" in path and re.search(r"\d{5}|e\+|E\+|inf", repr(value), re.IGNORECASE)
    return not (is_far or ("step" in path and re.search("[eE]-", repr(value))))
