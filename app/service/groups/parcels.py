"""What nodes send each other on a link is pickled, since it holds documents, plans and partial results.

Only a node that has the cluster's key can open a link. Even so, a parcel may name nothing but the
engine's own classes and functions, and a few types of values.
"""

import io
import pickle
from typing import Any

from bson import Regex

from schemas.errors import Problem
from storage.write.outcomes import Refusal

_PACKAGES = ("storage.", "schemas.", "bson.")
_OTHERS = {
    ("functools", "partial"),
    ("decimal", "Decimal"),
    ("pydantic.types", "ByteSize"),
    ("copyreg", "_reconstructor"),
    ("msgspec._core", "_rebuild"),
    *(("builtins", name) for name in ("bytes", "dict", "frozenset", "int", "object", "set", "str")),
}
#: A pattern's flags may be an enum of `re`, which each version of Python pickles in its own way.
_REDUCERS: dict[type, Any] = {Regex: lambda it: (Regex, (it.pattern, int(it.flags)))}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) in _OTHERS:
            return super().find_class(module, name)
        if module.startswith(_PACKAGES) and "." not in name:
            found = super().find_class(module, name)
            # What the module only imports is refused.
            if getattr(found, "__module__", None) == module:
                return found
        raise pickle.UnpicklingError(f"A parcel may not name {module}.{name}.")


def pack(value: Any) -> bytes:
    pickler = pickle.Pickler(parcel := io.BytesIO(), pickle.HIGHEST_PROTOCOL)
    pickler.dispatch_table = _REDUCERS
    pickler.dump(value)
    return parcel.getvalue()


def unpack(parcel: bytes) -> Any:
    return _Unpickler(io.BytesIO(parcel)).load()


def pack_answer(answer: Any) -> bytes:
    return pack((True, Refusal.of(answer)) if isinstance(answer, Problem) else (False, answer))


def unpack_answer(parcel: bytes) -> Any:
    """Return an answer, or raise it if it is a Problem."""
    has_failed, answer = unpack(parcel)
    if has_failed:
        raise answer.problem()
    return answer
