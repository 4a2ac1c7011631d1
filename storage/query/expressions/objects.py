"""The expression operators on objects."""

from typing import Any

from schemas.values import Document
from storage.budget import paced
from storage.codec.documents import dump_bson
from storage.query.arguments import ANY, Form, an_object, array, expected, text
from storage.query.expressions.compiler import Compiler, Evaluate
from storage.query.expressions.declarations import call, function, syntax
from storage.query.expressions.values import bounded
from storage.query.paths import MISSING

_GET = Form(0, 3041701, field=ANY.needed(3041702), input=ANY.needed(3041703))
_FIELD_AND_INPUT = {"field": ANY.needed(4161102), "input": ANY.needed(4161109)}
_SET = Form(4161100, 4161101, **_FIELD_AND_INPUT, value=ANY.needed(4161103))
_UNSET = Form(4161100, 4161101, **_FIELD_AND_INPUT)


def _name(not_text: int, has_nul: int) -> Any:
    return text(not_text).that(lambda it: "\0" not in it, has_nul, "a name with no NUL").read


function("$bsonSize", an_object(31393))(lambda value: len(dump_bson(value)))


@function("$objectToArray", an_object(40390))
def _pairs(value: Document) -> list[Document]:
    return [{"k": name, "v": child} for name, child in paced(value.items())]


@function("$arrayToObject", array(40386))
def _from_pairs(pairs: list[Any]) -> Document:
    if pairs and not isinstance(pairs[0], list | dict):
        raise expected(40398, "pairs such as [k, v] or {k, v}", pairs[0])
    return dict(map(_listed if pairs and type(pairs[0]) is list else _keyed, paced(pairs)))


_LISTED_NAME, _KEYED_NAME = _name(40395, 4940400), _name(40394, 4940401)


def _listed(pair: Any) -> tuple[str, Any]:
    if type(pair) is not list or len(pair) != 2:
        raise expected(40397 if type(pair) is list else 40396, "pairs that are all [k, v]", pair)
    return _LISTED_NAME(pair[0]), pair[1]


def _keyed(pair: Any) -> tuple[str, Any]:
    if not isinstance(pair, dict) or pair.keys() != {"k", "v"}:
        number = 40391 if not isinstance(pair, dict) else 40393 if len(pair) == 2 else 40392
        raise expected(number, "pairs that are all {k, v}", pair)
    return _KEYED_NAME(pair["k"]), pair["v"]


@syntax("$getField")
def _get_field(compiler: Compiler, name: str, operand: Any) -> Evaluate:
    if type(operand) is dict and not next(iter(operand), "").startswith("$"):
        given = list(map(compiler.compile, _GET.members(operand).values()))
    else:
        given = [compiler.compile(operand), compiler.whole_document()]

    def field(name: str, value: Any) -> Any:
        return (
            value.get(name, MISSING)
            if isinstance(value, dict)
            else None
            if value is None
            else MISSING
        )

    return call(name, field, given, [text(3041704).strict, ANY])


@syntax("$setField", "$unsetField")
def _set_field(compiler: Compiler, name: str, operand: Any) -> Evaluate:
    members = (_SET if name == "$setField" else _UNSET).members(operand)
    raw = members["field"]
    if type(raw) is list or (type(raw) is dict and not next(iter(raw), "$").startswith("$")):
        raise expected(4161106, "a constant name", raw)
    field = _name(4161107, 9534700)(
        compiler.constant(raw, 4161108 if type(raw) is str else 4161106)
    )

    def changed(target: Document, value: Any) -> Document:
        if value is MISSING:
            return {name: it for name, it in target.items() if name != field}
        return bounded({**target, field: value})

    given = [compiler.compile(members["input"]), compiler.compile(members.get("value", MISSING))]
    return call(name, changed, given, [an_object(4161105), ANY])
