"""The *terms* on which a whole query or write runs: its collation and its variables."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import NamedTuple

from schemas.errors import Code
from schemas.values import Document
from storage.query.collation import collating, collation_of, spec_of
from storage.query.expressions import Compiler, bind

_PLAIN = nullcontext()


class Terms(NamedTuple):
    #: Without one, the collection's own applies.
    collation: Document | None = None
    #: Each variable's expression, which may read no field.
    let: Document | None = None

    def applied(self, default: bytes) -> AbstractContextManager[None]:
        """Parse and run on these terms in a `with` block. `default` is the collection's collation."""
        return self._applied(default) if default or self.collation or self.let else _PLAIN

    @contextmanager
    def _applied(self, default: bytes) -> Iterator[None]:
        with collating(collation_of(spec_of(self.collation) if self.collation else default)):
            compiler, variables = Compiler(Code.BAD_PARAMETER), Document()
            for name, raw in (self.let or {}).items():
                with bind(variables):
                    value = compiler.compile(raw)
                    if compiler.paths != frozenset():
                        raise compiler.bad("The variables of a let cannot read a document", 4890500)
                    variables[compiler.variable_name(name)] = value({})
            with bind(variables):
                yield


NO_TERMS = Terms()
