"""Regular expression searches that stop at the budget's deadline and block no other request.

A search cannot call `check`, so it is first given a millisecond. One that needs more starts again
through `Budget.block`, without the GIL. `regex` counts its timeout in the CPU time of the whole
process, which runs fast beside other threads and slow on a busy machine. So the search is retried
with a timeout that grows each time. Each timeout is capped to end by the deadline, using the ratio
of CPU time to elapsed time that the previous attempt showed.
"""

from collections.abc import Callable
from functools import lru_cache, partial
from time import monotonic

import regex

from schemas.errors import Code, Problem
from storage import budget
from storage.query.pcre import BadPattern, Translation, translate

_QUICK_SECONDS = 0.001
_GROWTH = 4
#: On a longer string, `regex` checks its timeout too seldom to stop within a millisecond.
_QUICK_CHARACTERS = 20_000
#: A larger pattern takes milliseconds to compile, and too much memory to keep.
_SMALL_SIZE = 300


class Pattern:
    """A compiled regular expression in MongoDB's syntax."""

    def __init__(self, source: str, options: str) -> None:
        """Compile the pattern, or raise BadPattern if it is invalid or not supported."""
        self.source = source
        self.options = options
        translation = translate(source, options)
        #: The text that every matching string starts with, which is often empty.
        self.prefix = translation.lead if translation.anchored else ""
        #: This function says whether the pattern matches anywhere in a string.
        self.search = _searcher(translation)


def _searcher(translation: Translation) -> Callable[[str], bool]:
    lead = translation.lead
    if translation.plain:
        if translation.anchored:
            return lambda text: text.startswith(lead)
        return lambda text: lead in text
    if translation.size <= _SMALL_SIZE:
        return partial(_search, _compile_cached(translation.source))
    return partial(_search, budget.current().block(partial(_compile, translation.source)))


def _compile(source: str) -> regex.Pattern[str]:
    try:
        # Version 1 has nested sets, which a negated class inside brackets needs.
        return regex.compile(f"(?V1-f){source}")
    except regex.error as error:
        raise BadPattern(f"is not valid: {str(error).partition(' at position')[0]}") from None
    except RecursionError:
        raise BadPattern("nests groups too deeply") from None
    finally:
        regex.purge()  # The cache in `regex` would keep hundreds of patterns, of any size.


_compile_cached = lru_cache(maxsize=512)(_compile)


def _search(compiled: regex.Pattern[str], text: str) -> bool:
    budget.check()
    if len(text) <= _QUICK_CHARACTERS:
        try:
            return compiled.search(text, concurrent=False, timeout=_QUICK_SECONDS) is not None
        except TimeoutError:
            pass
    current = budget.current()
    found = current.block(partial(_search_until, compiled, text, current.deadline))
    if found is None:
        raise current.exceeded()
    return found


def _search_until(compiled: regex.Pattern[str], text: str, deadline: float) -> bool | None:
    allowance, rate = _QUICK_SECONDS * _GROWTH, 1.0
    while (left := deadline - (start := monotonic())) > 0:
        allowance = max(_QUICK_SECONDS, min(allowance * _GROWTH, left * rate))
        try:
            return compiled.search(text, concurrent=True, timeout=allowance) is not None
        except TimeoutError:
            rate = allowance / (monotonic() - start)
        except MemoryError:
            detail = "A regular expression needs too much memory for one of the strings."
            raise Problem(Code.LIMIT_EXCEEDED, detail) from None
    return None
