"""Three-part version numbers."""

import re
from functools import lru_cache
from typing import Any

Version = tuple[int, int, int]

_TEXT = re.compile(r"(0|[1-9][0-9]{0,4})\.(0|[1-9][0-9]{0,4})\.(0|[1-9][0-9]{0,4})")
_EXPECTED = 'Expected a version such as "1.2.3" or {"major", "minor", "patch"}, each 0 to 65535'


def read_version(value: Any) -> Version:
    """Read a version from its text or its returned form."""
    match value:
        case str() if len(value) < 18:
            return _parse(value)
        case {"major": major, "minor": minor, "patch": patch} if len(value) == 3:
            return _checked(major, minor, patch)
    raise ValueError(_EXPECTED)


def returned_version(major: int, minor: int, patch: int) -> dict[str, int]:
    return {"major": major, "minor": minor, "patch": patch}


@lru_cache(maxsize=256)
def _parse(text: str) -> Version:
    found = _TEXT.fullmatch(text)
    if not found:
        raise ValueError(_EXPECTED)
    return _checked(*map(int, found.groups()))


def _checked(*parts: Any) -> Version:
    if not all(isinstance(n, int) and type(n) is not bool and 0 <= n <= 0xFFFF for n in parts):
        raise ValueError(_EXPECTED)
    return int(parts[0]), int(parts[1]), int(parts[2])
