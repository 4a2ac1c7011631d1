"""Regular expressions, which a kernel runs through PCRE2 under the current budget."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import accumulate, takewhile

from native.kernels import Regexp
from storage.budget import check

MAX_PATTERN_BYTES = 32_764
#: A longer pattern takes too much memory to keep.
_CACHED_CHARACTERS = 1000
#: A token is quoted text, a comment, an escaped character or any other one.
_TOKEN = re.compile(r"\\Q(.*?)(?:\\E|\Z)|(\(\?#[^)]*\)|\\E)|\\.|.", re.S)
_SPACE_OR_COMMENT = re.compile(r"[\t-\r \x85\u200e\u200f\u2028\u2029]|#[^\n]*")
#: PCRE2 10.43 began to read `{,2}` and `{ 2 }` as repeats. To MongoDB's version they are text.
_LOOSE_REPEAT = re.compile(
    r"\\Q.*?(?:\\E|\Z)|\\.|(\{)(?=[\d, \t]*\})(?!\d+(?:,\d*)?\})", re.S | re.A
)


class BadPattern(Exception):
    """A pattern is invalid. The message completes "the pattern …"."""


class Pattern:
    def __init__(self, source: str, options: str) -> None:
        """Compile the pattern, or raise BadPattern."""
        if "\0" in source or len(source.encode()) > MAX_PATTERN_BYTES:
            raise BadPattern(f"must have at most {MAX_PATTERN_BYTES:,} bytes, and no NUL")
        if not set(options) <= set("imsux"):
            raise BadPattern("has an option other than i, m, s, u and x")
        self.source = source
        self.options = options
        try:
            self.kernel = (_cached if len(source) <= _CACHED_CHARACTERS else _compile)(
                source, options
            )
        except ValueError as reason:
            raise BadPattern(f"is not valid: {reason}") from None

    @property
    def prefix(self) -> str:
        """The text that every matching string starts with, which is often empty."""
        source, options = self.source, self.options
        anchor = re.match(r"\\A" if "m" in options else r"\^|\\A", source)
        if not anchor or _may_branch(source):
            return ""
        lead, at = "", anchor.end()
        while token := _TOKEN.match(source, at):
            text, at = token[0], token.end()
            if "x" in options and (ignored := _SPACE_OR_COMMENT.match(source, token.start())):
                at = ignored.end()
            elif token.lastindex:
                lead += token[1] or ""
            elif text in "?*+{":
                lead = lead[:-1]
                break
            elif text in "^$.[()|" or (len(text) > 1 and text[1].isalnum()):
                break
            else:
                lead += text[-1]
        return "".join(takewhile(lambda c: "i" not in options or c.lower() == c.upper(), lead))

    def search(self, text: str) -> bool:
        return self.kernel.search(text, check)

    def matches(self, text: str) -> Iterator[tuple[int, list[str | None]]]:
        """Yield the position of each match in characters, with its text and then each group's."""
        encoded, start, counted, position = text.encode(), 0, 0, 0
        while (spans := self.kernel.spans(text, start, check)) and spans[0]:
            begin, start = spans[0]
            position, counted = position + len(encoded[counted:begin].decode()), begin
            yield position, [span and encoded[slice(*span)].decode() for span in spans]
            if begin == start:
                start += len(text[position : position + 1].encode())
            if start >= len(encoded):
                return


def _compile(source: str, options: str) -> Regexp:
    return Regexp(_LOOSE_REPEAT.sub(lambda it: r"\{" if it[1] else it[0], source), options)


_cached = lru_cache(maxsize=128)(_compile)


def _may_branch(source: str) -> bool:
    """Whether a pattern may have a `|` outside all groups."""
    if "|" not in source:
        return False
    # These can hide a parenthesis.
    if any(hiding in source for hiding in ("[", "#", "\\c", "(*", "(?C")):
        return True
    tokens = [token[0] for token in _TOKEN.finditer(source)]
    depths = accumulate((token == "(") - (token == ")") for token in tokens)
    return ("|", 0) in zip(tokens, depths, strict=True)
