"""The stages that bring in documents from elsewhere than the pipeline's collection."""

from typing import Any

from schemas.values import MAX_DEPTH
from storage.query.arguments import ANY, Form, expected, text
from storage.query.expressions import Compiler
from storage.query.expressions.values import bounded, failure
from storage.read.pipeline.joins import Foreign
from storage.read.pipeline.stage import Context, Documents, Stage, checked

_UNION = Form(coll=text(), pipeline=ANY.optional([]))


def documents(context: Context, name: str, spec: Any) -> Stage:
    compiler = Compiler()
    listed = compiler.compile(spec)

    def run(_: Documents) -> Documents:
        if type(values := listed({})) is not list:
            raise failure(name, expected(5858203, "an array", values))
        for value in checked(values):
            if not isinstance(value, dict):
                raise failure(name, expected(40228, "objects", value))
            yield bounded(value, MAX_DEPTH)

    return Stage(name, spec, run, keeps_rest=False, correlated=compiler.correlated, is_source=True)


def union_with(context: Context, name: str, spec: Any) -> Stage:
    source, pipeline = _UNION.read({"coll": spec} if type(spec) is str else spec).values()
    other = Foreign(context, source, pipeline)

    def run(stream: Documents) -> Documents:
        yield from stream
        yield from other.everything()

    return Stage(name, spec, run, correlated=other.is_correlated)
