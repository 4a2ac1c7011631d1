"""This module checks that the sides give the same answers to the same HTTP requests."""

import math
from collections.abc import Mapping, Sequence

import httpx
import orjson

from loadtests.clients.wrk import Request
from loadtests.harness.sides import Side

QUOTED_CHARACTERS = 300


def check_answers(
    sides: Sequence[Side],
    requests: Sequence[Request],
    headers: Mapping[str, str] | None = None,
    tolerance: float = 0,
) -> list[str]:
    """Describe the first request that a side refuses or that the sides answer differently."""
    answers = {}
    for side in sides:
        with side.awake():
            answers[side.name] = [
                side.http.request(method, path, content=body, headers=headers)
                for method, path, body in requests
            ]
    for request, *responses in zip(requests, *answers.values(), strict=True):
        if not all(each.is_success for each in responses) or not all(
            _agree(_content(responses[0]), _content(each), tolerance) for each in responses[1:]
        ):
            said = (
                f"{name} said {each.status_code} {each.text[:QUOTED_CHARACTERS]}"
                for name, each in zip(answers, responses, strict=True)
            )
            return [f"{request.method} {request.path}: {'; '.join(said)}"]
    return []


def _content(response: httpx.Response) -> object:
    content = orjson.loads(response.content or b"{}")
    content.pop("next", None)  # A cursor means something only to the side that made it.
    return content


def _agree(one: object, other: object, tolerance: float) -> bool:
    match one, other:
        case dict(one), dict(other):
            return one.keys() == other.keys() and all(
                _agree(one[k], other[k], tolerance) for k in one
            )
        case list(one), list(other):
            pairs = zip(one, other, strict=False)
            return len(one) == len(other) and all(_agree(a, b, tolerance) for a, b in pairs)
        case float(one), float(other):
            return math.isclose(one, other, rel_tol=tolerance)
        case _:
            return one == other
