"""Aggregation expressions, each compiled once into closures.

Importing a module of operators adds them to the table in `compiler`.
"""

from storage.query.expressions import arrays, conversions, dates, logic, maths, strings
from storage.query.expressions.compiler import Compiler, Evaluate, bind, bound_variables
from storage.query.expressions.values import is_true, key_of

__all__ = [
    "Compiler",
    "Evaluate",
    "arrays",
    "bind",
    "bound_variables",
    "conversions",
    "dates",
    "is_true",
    "key_of",
    "logic",
    "maths",
    "strings",
]
