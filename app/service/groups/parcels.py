"""What nodes send each other on a link is pickled, since it holds documents, plans and partial results.

Only a node that has the cluster's key can open a link. Even so, a parcel may name nothing but the
engine's own classes and functions, and a few types of values.
"""

import io
import pickle
from typing import Any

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


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) in _OTHERS:
            return super().find_class(module, name)
        if module.startswith(_PACKAGES) and "." not in name:
            found = super().find_class(module, name)
            if (
                getattr(found, "__module__", None) == module
            ):  # It is not something that the module imports.
                return found
        raise pickle.UnpicklingError(f"A parcel may not name {module}.{name}.")


def pack(value: Any) -> bytes:
    return pickle.dumps(value, pickle.HIGHEST_PROTOCOL)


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
