"""The results of released builds that were wrong, and have been corrected.

A difference from a release passes only if one of these explains it. Each example is tried too, so
an entry that no longer holds fails.
"""

from collections.abc import Callable
from typing import NamedTuple

from tests.releases.episodes import Request


class Correction(NamedTuple):
    what: str
    #: Requests, of which the last is answered differently now.
    example: list[Request]
    #: Takes a request, the release's answer and the current one.
    explains: Callable[[Request, dict, dict], bool]


CORRECTIONS = [
    Correction(
        "A head over 64 KiB that arrived in one packet was served, and is now a 431",
        [Request("GET", "/health", headers=(("X-Padding", "x" * 66_000),))],
        lambda _request, _released, current: current["status"] == 431,
    ),
    Correction(
        "A lookbehind of unbounded length ran, although PCRE and MongoDB refuse it",
        [
            Request("PUT", "/v1/collections/behind", b"{}"),
            Request(
                "POST", "/v1/collections/behind/find", b'{"filter":{"a":{"$regex":"(?<=a+)b"}}}'
            ),
        ],
        lambda request, _released, current: b"(?<=" in request.body and current["status"] == 400,
    ),
]
