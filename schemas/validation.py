"""Turning pydantic's validation errors into the `Problem`s that clients see."""

from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from schemas.errors import Code, Problem
from schemas.extjson import show

M = TypeVar("M", bound=BaseModel)


def validate(model: type[M], value: Any, code: Code) -> M:
    try:
        return model.__pydantic_validator__.validate_python(value)  # type: ignore[no-any-return]
    except ValidationError as error:
        raise as_problem(error, code) from None


def as_problem(error: ValidationError, code: Code) -> Problem:
    """Describe the first fault, naming the bad value and what was expected."""
    faults = error.errors(include_url=False)
    # A misspelt field is reported as both unknown and missing, and "unknown" helps more.
    fault = min(faults, key=lambda fault: fault["type"] != "extra_forbidden")
    path = ".".join(map(str, fault["loc"]))
    expected = fault["msg"].removeprefix("Value error, ").rstrip(".")
    if fault["type"] in ("model_type", "dict_type"):
        expected = "Expected an object"
    if fault["type"] == "missing":
        detail = f"{show(path)} is required."
    elif fault["type"] == "extra_forbidden":
        detail = f"{show(path)} is not a known field."
    else:
        subject = f"{show(path)} cannot be" if path else "Cannot accept"
        detail = f"{subject} {show(fault['input'])}. {expected.removesuffix('?')}."
    return Problem(code, detail, path=path) if path else Problem(code, detail)
