"""Aggregation expressions, each compiled once into closures.

`compiler` holds the grammar and the table of operators, and importing a module of operators adds them to
that table through `declarations`. `accumulators` and `statistics` fold the values of a group, and
`summaries` parses the operators that use them. This folder may import `codec` and the shared
modules of `query`, but no other query language.
"""

from storage.query.expressions import (
    angles,
    arrays,
    conversions,
    dates,
    logic,
    maths,
    objects,
    searches,
    sets,
    strings,
    summaries,
)
from storage.query.expressions.compiler import (
    Compiler,
    Evaluate,
    at_time,
    bind,
    bound_variables,
    now,
)
from storage.query.expressions.values import is_true, key_of

__all__ = [
    "Compiler",
    "Evaluate",
    "angles",
    "arrays",
    "at_time",
    "bind",
    "bound_variables",
    "conversions",
    "dates",
    "is_true",
    "key_of",
    "logic",
    "maths",
    "now",
    "objects",
    "searches",
    "sets",
    "strings",
    "summaries",
]
