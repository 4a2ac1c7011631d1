"""The expression operators for comparisons, booleans, conditions and variables."""

import math
import operator
import random
from functools import partial
from typing import Any

from schemas.values import Document
from storage.query.arguments import ABSENT, ANY, Form, Unfit, an_object, array, expected, one_of
from storage.query.expressions.compiler import Compiler, Evaluate
from storage.query.expressions.declarations import function, syntax
from storage.query.expressions.values import compare, failure, is_null, is_true
from storage.query.scores import score_of

_COND = Form(16020, 17083, if_=ANY.needed(17080), then=ANY.needed(17081), else_=ANY.needed(17082))
_SWITCH = Form(40060, 40067, branches=array(40061).strict.optional([]), default=ANY)
_BRANCH = Form(40062, 40063, case=ANY.needed(40064), then=ANY.needed(40065))
_LET = Form(16874, 16875, vars=ANY.needed(16876), in_=ANY.needed(16877))


def _related(relation: Any, left: Any, right: Any) -> bool:
    return bool(relation(compare(left, right), 0))


for _name in ("eq", "ne", "gt", "lt", "gte", "lte"):
    function(f"${_name}", ANY, ANY)(partial(_related, getattr(operator, _name.replace("te", "e"))))
function("$cmp", ANY, ANY)(compare)
function("$not", ANY)(lambda value: not is_true(value))


@syntax("$literal", "$const")
def _literal(compiler: Compiler, name: str, operand: Any) -> Evaluate:
    return lambda _: operand


@syntax("$rand")
def _random(compiler: Compiler, name: str, operand: Any) -> Evaluate:
    if operand not in ({}, []):
        raise expected(3040501 if type(operand) in (dict, list) else 10065, "{}", operand)
    compiler.varying += 1
    return lambda _: random.random()


@syntax("$meta")
def _meta(compiler: Compiler, name: str, operand: Any) -> Evaluate:
    one_of(["textScore"], 17307, 17308).read(operand)
    compiler.varying += 1
    return score_of


@syntax("$and", "$or")
def _junction(compiler: Compiler, name: str, operand: Any) -> Evaluate:
    terms, join = compiler.arguments(operand, 0, math.inf), all if name == "$and" else any
    return lambda document: join(is_true(term(document)) for term in terms)


@syntax("$cond")
def _cond(compiler: Compiler, name: str, operand: Any) -> Evaluate:
    if type(operand) is dict:
        operand = list(_COND.members(operand).values())
    test, then, otherwise = compiler.arguments(operand, 3, 3)
    return lambda document: (then if is_true(test(document)) else otherwise)(document)


@syntax("$ifNull")
def _if_null(compiler: Compiler, name: str, operand: Any) -> Evaluate:
    *choices, last = compiler.arguments(operand, 2, math.inf, 1257300)

    def evaluate(document: Document) -> Any:
        for choice in choices:
            if not is_null(value := choice(document)):
                return value
        return last(document)

    return evaluate


@syntax("$switch")
def _switch(compiler: Compiler, name: str, operand: Any) -> Evaluate:
    raw, otherwise = _SWITCH.read(operand).values()
    if not (members := list(map(_BRANCH.members, raw))):
        raise Unfit(40068, "takes one or more branches")
    before, cases = compiler.varying, [compiler.compile(branch["case"]) for branch in members]
    unmatched = Unfit(
        40069 if compiler.varying == before else 40066, "has no default, and no branch matched"
    )
    branches = list(
        zip(cases, [compiler.compile(branch["then"]) for branch in members], strict=True)
    )
    default = None if otherwise is ABSENT else compiler.compile(otherwise)

    def evaluate(document: Document) -> Any:
        chosen = next((then for case, then in branches if is_true(case(document))), default)
        if chosen is None:
            raise failure(name, unmatched)
        return chosen(document)

    return evaluate


@syntax("$let")
def _let(compiler: Compiler, name: str, operand: Any) -> Evaluate:
    variables, raw = _LET.members(operand).values()
    variables = (
        dict(enumerate(variables)) if type(variables) is list else an_object(10065).read(variables)
    )
    values = list(map(compiler.compile, variables.values()))
    with compiler.scope(*variables) as cells:
        body = compiler.compile(raw)

    def evaluate(document: Document) -> Any:
        for cell, value in zip(cells, values, strict=True):
            cell[0] = value(document)
        return body(document)

    return evaluate
