"""The expression operators for comparisons, booleans, conditions and variables."""

import math
import operator
from functools import partial
from typing import Any

from schemas.values import Document
from storage.query.expressions.compiler import Compiler, Evaluate, function, syntax
from storage.query.expressions.values import compare, failure, is_null, is_true


def _related(relation: Any, left: Any, right: Any) -> bool:
    return bool(relation(compare(left, right), 0))


for _name in ("eq", "ne", "gt", "lt", "gte", "lte"):
    function(f"${_name}", 2, nulls=True)(
        partial(_related, getattr(operator, _name.replace("te", "e")))
    )
function("$cmp", 2, nulls=True)(compare)
function("$not", 1, nulls=True)(lambda value: not is_true(value))


@syntax("$literal")
def _literal(compiler: Compiler, name: str, operand: Any) -> Evaluate:
    return lambda _: operand


@syntax("$and", "$or")
def _junction(compiler: Compiler, name: str, operand: Any) -> Evaluate:
    terms, join = compiler.arguments(name, operand, 0, math.inf), all if name == "$and" else any
    return lambda document: join(is_true(term(document)) for term in terms)


@syntax("$cond")
def _cond(compiler: Compiler, name: str, operand: Any) -> Evaluate:
    if type(operand) is dict:
        members = compiler.members(name, operand, ("if", "then", "else"))
        operand = [members["if"], members["then"], members["else"]]
    test, then, otherwise = compiler.arguments(name, operand, 3, 3)
    return lambda document: (then if is_true(test(document)) else otherwise)(document)


@syntax("$ifNull")
def _if_null(compiler: Compiler, name: str, operand: Any) -> Evaluate:
    *choices, last = compiler.arguments(name, operand, 2, math.inf)

    def evaluate(document: Document) -> Any:
        for choice in choices:
            if not is_null(value := choice(document)):
                return value
        return last(document)

    return evaluate


@syntax("$switch")
def _switch(compiler: Compiler, name: str, operand: Any) -> Evaluate:
    members = compiler.members(name, operand, ["branches"], ["default"])
    if type(members["branches"]) is not list or not members["branches"]:
        raise compiler.bad("$switch takes an array of one or more branches")
    raw = [compiler.members("A branch", branch, ("case", "then")) for branch in members["branches"]]
    branches = [(compiler.compile(b["case"]), compiler.compile(b["then"])) for b in raw]
    default = compiler.compile(members["default"]) if "default" in members else None

    def evaluate(document: Document) -> Any:
        chosen = next((then for case, then in branches if is_true(case(document))), default)
        if chosen is None:
            raise failure(name, "has no default, and no branch matched")
        return chosen(document)

    return evaluate


@syntax("$let")
def _let(compiler: Compiler, name: str, operand: Any) -> Evaluate:
    members = compiler.members(name, operand, ("vars", "in"))
    if type(members["vars"]) is not dict:
        raise compiler.bad("The vars of $let are an object")
    values = list(map(compiler.compile, members["vars"].values()))
    with compiler.scope(*members["vars"]) as cells:
        body = compiler.compile(members["in"])

    def evaluate(document: Document) -> Any:
        for cell, value in zip(cells, values, strict=True):
            cell[0] = value(document)
        return body(document)

    return evaluate
