r"""MongoDB's regular expressions (PCRE), rewritten for the `regex` package.

The two read the same text differently in many small ways: `\w` and `\b` are ASCII in one and
Unicode in the other, `\Z` differs, and `a{e}` is text in one and a fuzzy match in the other. So no
part of a pattern is passed through unparsed. A pattern is cut into *pieces*, such as a character, a
class or a group, and each is rewritten with its options applied; the result is compiled with no
flags.

Two costs of `regex` lie outside its timeout, and are bounded here. It unrolls counted repeats as it
compiles, so each piece carries its unrolled size. And it prepares a search for a run of plain text
in cubic time, so long runs are broken up.

Recursion, conditionals and verbs are refused. Recursion can take a gigabyte in a few characters.
"""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from storage.budget import check

MAX_PATTERN_BYTES = 32_764
_MAX_COUNT = 65_535
_MAX_SIZE = 100_000
_MAX_NESTING = 100
_LONGEST_RUN = 32


class BadPattern(Exception):
    """A pattern is invalid or not supported. The message completes "the pattern …"."""


class Translation(NamedTuple):
    """A pattern rewritten for `regex`, with the facts that let a search or an index skip work."""

    source: str
    #: How many pieces the pattern has once its repeats are unrolled.
    size: int
    #: Whether the pattern matches only at the start of a string.
    anchored: bool
    #: Every match starts with this text.
    lead: str
    #: Whether the pattern is only the literal text `lead`, anchored or not.
    plain: bool


def translate(pattern: str, options: str) -> Translation:
    if "\0" in pattern or len(pattern.encode()) > MAX_PATTERN_BYTES:
        raise BadPattern(f"must have at most {MAX_PATTERN_BYTES:,} bytes, and no NUL")
    if not set(options) <= set("imsux"):
        raise BadPattern("has an option other than i, m, s, u and x")
    pieces = _Reader(pattern).read(frozenset(options))
    source, size = "".join(piece.source for piece in pieces), _size(pieces)
    if _OR in pieces:
        return Translation(source, size, anchored=False, lead="", plain=False)
    anchored = pieces[:1] == [_START]
    texts = [piece.text for piece in pieces[anchored:]]
    lead = "".join(texts[: [*texts, ""].index("")])
    return Translation(source, size, anchored, lead, plain=all(texts))


class _Piece(NamedTuple):
    source: str
    size: int = 1
    #: The character that the piece matches if it is a single literal, and otherwise empty.
    text: str = ""
    repeatable: bool = True


@dataclass
class _Group:
    opening: str
    options: frozenset[str]
    pieces: list[_Piece] = field(default_factory=list)


_OR = _Piece("|", repeatable=False)
_START = _Piece(r"\A", repeatable=False)
_ANY = r"(?s:.)"
#: For each metacharacter: the option that changes it, and its piece without and with that option.
_SYMBOLS = {
    ".": ("s", _Piece("."), _Piece(_ANY)),
    "^": ("m", _START, _Piece(r"(?:\A|(?<=\n)(?!\Z))", repeatable=False)),
    "$": ("m", _Piece("$", repeatable=False), _Piece("(?m:$)", repeatable=False)),
}
_ANCHORS = {"A": r"\A", "G": r"\A", "Z": "$", "z": r"\Z", "K": r"\K"}
_SEQUENCES = {"N": ".", "R": r"(?>\r\n|[\n-\r\x85\u2028\u2029])", "X": r"\X"}
_CONTROLS = {"a": "\a", "b": "\b", "e": "\x1b", "f": "\f", "n": "\n", "r": "\r", "t": "\t"}
_SHORTHANDS = {"d": "digit", "s": "space", "w": "word", "h": "horizontal", "v": "vertical"}
#: What each named set holds, as the inside of brackets.
_SETS = {
    "alnum": "0-9A-Za-z",
    "alpha": "A-Za-z",
    "ascii": r"\x00-\x7f",
    "blank": r"\t ",
    "cntrl": r"\x00-\x1f\x7f",
    "digit": "0-9",
    "graph": "!-~",
    "lower": "a-z",
    "print": " -~",
    "punct": r"!-/:-@\[-`{-~",
    "space": r"\t-\r ",
    "upper": "A-Z",
    "word": "0-9A-Z_a-z",
    "xdigit": "0-9A-Fa-f",
    "horizontal": r"\t \xa0\u1680\u180e\u2000-\u200a\u202f\u205f\u3000",
    "vertical": r"\n-\r\x85\u2028\u2029",
}
#: The named sets of a pattern that starts with (*UCP), which makes them follow Unicode.
_UNICODE_SETS = _SETS | {
    "alnum": r"\p{L}\p{N}",
    "alpha": r"\p{L}",
    "digit": r"\p{Nd}",
    "lower": r"\p{Ll}",
    "space": r"\p{Z}\t-\r\x85\u180e",
    "upper": r"\p{Lu}",
    "word": r"\p{L}\p{N}_",
}

_SETTINGS = re.compile(r"(?:\(\*(?:UCP|UTF8?)\))*")
_IGNORED = re.compile(r"(?:\\Q\\E|\\E|\(\?#[^)]*\))*")
_IGNORED_WITH_X = re.compile(
    r"(?:\\Q\\E|\\E|\(\?#[^)]*\)|[\t-\r \x85\u200e\u200f\u2028\u2029]|#.*)*"
)
_QUOTED = re.compile(r"\\Q(.*?)(?:\\E|\Z)", re.S)
_REPEAT = re.compile(r"[*+?]|\{([0-9]+)(?:,([0-9]*))?\}")
_MANNER = re.compile(r"[?+]")
_OPTIONS = re.compile(r"\(\?([imsxU]*)(?:-([imsxU]*))?([:)])")
_NAMED = re.compile(r"\(\?(?:P?<([A-Za-z_]\w*)>|'([A-Za-z_]\w*)')", re.A)
_OPENING = re.compile(r"\((?:\?(?:<?[=!]|[>|])|(?![?*]))")
_REFERENCE = re.compile(
    r"\\([1-9](?![0-9])|[1-9][0-9](?![0-9]))|\\g([1-9][0-9]?)|\\[gk]\{(\w+)\}|\\k<(\w+)>"
    r"|\\k'(\w+)'|\(\?P=(\w+)\)",
    re.A,
)
_NUMBERED = re.compile(r"\\(?:x\{([0-9A-Fa-f]+)\}|x(?!\{)([0-9A-Fa-f]{0,2})|([0-7]{1,3})|c([ -~]))")
_PROPERTY = re.compile(r"\\([pP])(?:\{(\^?)([\w&:= ]+)\}|([A-Za-z]))", re.A)
_SHORTHAND = re.compile(r"\\([dswhvDSWHV])")
_POSIX = re.compile(r"\[:(\^?)([a-z]+):\]")
_ESCAPE = re.compile(r"\\([AGZzKRXbB]|N(?!\{(?![0-9])))")
_BRACKET = re.compile(r"\[(\^?)")
_DASH = re.compile(r"-(?=[^\]])")


class _Reader:
    def __init__(self, pattern: str) -> None:
        self._pattern = pattern
        self._at = 0
        self._groups: list[_Group] = []
        self._atoms = 0
        self._take(_SETTINGS)
        self._sets = _UNICODE_SETS if "UCP" in pattern[: self._at] else _SETS

    def read(self, options: frozenset[str]) -> list[_Piece]:
        self._groups.append(_Group("", options))
        while self._skip():
            check()
            self._step(self._groups[-1])
        if len(self._groups) > 1:
            raise BadPattern("lacks a closing parenthesis")
        return self._groups[0].pieces

    def _take(self, token: re.Pattern[str]) -> re.Match[str] | None:
        if found := token.match(self._pattern, self._at):
            self._at = found.end()
        return found

    def _next(self) -> str:
        if self._at == len(self._pattern):
            raise BadPattern("ends inside brackets or after a backslash")
        self._at += 1
        return self._pattern[self._at - 1]

    def _peek(self, *texts: str) -> bool:
        return self._pattern.startswith(texts, self._at)

    def _has(self, option: str) -> bool:
        return option in self._groups[-1].options

    def _skip(self) -> bool:
        """Pass over comments, and say whether anything is left."""
        self._take(_IGNORED_WITH_X if self._has("x") else _IGNORED)
        return self._at < len(self._pattern)

    def _step(self, group: _Group) -> None:
        if found := self._take(_REPEAT):
            group.pieces.append(self._repeat(group.pieces.pop() if group.pieces else _OR, found))
        elif found := self._take(_QUOTED):
            group.pieces += map(self._literal, found[1])
        elif found := self._take(_REFERENCE):
            group.pieces.append(_Piece(self._cased(rf"\g<{''.join(found.groups(''))}>")))
        elif self._peek("("):
            self._open(group)
        elif self._peek(")"):
            self._close()
        else:
            group.pieces.append(self._single())

    def _open(self, outer: _Group) -> None:
        if found := self._take(_OPTIONS):
            options = outer.options.union(found[1]).difference(found[2] or "")
            if found[3] == ":":
                self._groups.append(_Group("(?:", options))
            else:
                outer.options = options
                outer.pieces.append(_Piece("", repeatable=False))
        elif found := self._take(_NAMED):
            self._groups.append(_Group(f"(?P<{found[1] or found[2]}>", outer.options))
        elif found := self._take(_OPENING):
            self._groups.append(_Group(found[0], outer.options))
        else:
            start = self._pattern[self._at : self._at + 3]
            raise BadPattern(f"has a kind of group that is not supported: {start}")
        if len(self._groups) > _MAX_NESTING + 1:
            raise BadPattern(f"nests groups more than {_MAX_NESTING} deep")

    def _close(self) -> None:
        self._next()
        group = self._groups.pop()
        if not self._groups:
            raise BadPattern("lacks an opening parenthesis")
        source = group.opening + "".join(piece.source for piece in group.pieces) + ")"
        self._groups[-1].pieces.append(_Piece(source, _size(group.pieces) + 1))

    def _repeat(self, piece: _Piece, found: re.Match[str]) -> _Piece:
        if not piece.repeatable:
            raise BadPattern(f"has nothing to repeat before {found[0]}")
        counts = [int(digits.lstrip("0")[:6] or 0) for digits in found.groups() if digits]
        if counts != sorted(counts) or max(counts, default=0) > _MAX_COUNT:
            raise BadPattern(f"has counts that are out of order or above {_MAX_COUNT:,}")
        self._skip()
        manner = written[0] if (written := self._take(_MANNER)) else ""
        if self._has("U") and manner != "+":
            manner = "" if manner else "?"
        least = counts[0] if counts else int(found[0] == "+")
        return _Piece(piece.source + found[0] + manner, piece.size * (least + 1), repeatable=False)

    def _single(self) -> _Piece:
        if self._peek("|", *_SYMBOLS):
            if (symbol := self._next()) == "|":
                return _OR
            option, off, on = _SYMBOLS[symbol]
            return on if self._has(option) else off
        if found := self._take(_ESCAPE):
            return self._escape(found[1])
        if _POSIX.match(self._pattern, self._at):
            raise BadPattern("has a named class outside brackets; write it as [[:alpha:]]")
        if found := self._take(_BRACKET):
            return self._brackets(negated=bool(found[1]))
        if members := self._named_set():
            return _Piece(f"[{members}]")
        return self._literal(self._character())

    def _escape(self, letter: str) -> _Piece:
        if letter in _SEQUENCES:
            return _Piece(_SEQUENCES[letter])
        if letter in _ANCHORS:
            return _Piece(_ANCHORS[letter], repeatable=False)
        word = f"[{self._sets['word']}]"
        inside, outside = ("!", "=") if letter == "b" else ("=", "!")
        source = f"(?:(?<={word})(?{inside}{word})|(?<!{word})(?{outside}{word}))"
        return _Piece(source, size=30, repeatable=False)

    def _literal(self, character: str) -> _Piece:
        if not self._has("i") or character.lower() == character.upper() or character in "İ\u0131":
            return _Piece(self._atom(_spell(character)), text=character)
        # Ignoring case, `regex` would also match I and i with the Turkish dotted and dotless i.
        return _Piece(self._atom("[Ii]" if character in "Ii" else self._cased(_spell(character))))

    def _brackets(self, negated: bool) -> _Piece:
        # Named sets are kept apart from the characters, since they never ignore case.
        characters = sets = ""
        while not (self._peek("]") and (characters or sets)):
            check()
            if found := self._take(_QUOTED):
                characters += "".join(map(_spell, found[1]))
            elif members := self._named_set():
                sets += members
                if self._take(_DASH):
                    raise BadPattern("has a range that starts with a class")
            else:
                characters += self._range()
        self._next()
        size = 1 + len(characters + sets) // 10
        if not (characters and sets and self._has("i")):
            source = f"[{'^' * negated}{characters}{sets}]"
            return _Piece(self._atom(source if sets else self._cased(source)), size)
        either = f"(?i:[{characters}])|[{sets}]"
        return _Piece(f"(?:(?!{either}){_ANY})" if negated else f"(?>{either})", size + 4)

    def _range(self) -> str:
        first = self._character()
        if not self._take(_DASH):
            return _spell(first)
        if self._named_set() or (last := self._character()) < first:
            raise BadPattern("has a range that is out of order, or ends with a class")
        return f"{_spell(first)}-{_spell(last)}"

    def _named_set(self) -> str:
        """Read a class such as `\\d` or `[:alpha:]`, if one is next, as the inside of brackets."""
        if found := self._take(_PROPERTY):
            sign = "p" if (found[1] == "P") == bool(found[2]) else "P"
            return rf"\{sign}{{{found[3] or found[4]}}}"
        if found := self._take(_SHORTHAND):
            name, negated = _SHORTHANDS[found[1].lower()], found[1].isupper()
        elif found := self._take(_POSIX):
            name, negated = found[2], bool(found[1])
            if name in ("lower", "upper") and self._has("i"):
                name = "alpha"
        else:
            return ""
        if name not in self._sets:
            raise BadPattern(f"has the unknown class {found[0]}")
        return f"[^{self._sets[name]}]" if negated else self._sets[name]

    def _character(self) -> str:
        if found := self._take(_NUMBERED):
            braced, short, octal, control = found.groups()
            if control:
                return chr(ord(control.upper()) ^ 0x40)
            code = int(octal, 8) if octal else int(braced or short or "0", 16)
            if code > 0x10FFFF or 0xD800 <= code <= 0xDFFF:
                raise BadPattern(f"has {found[0]}, which is not a character")
            return chr(code)
        if (character := self._next()) != "\\":
            return character
        character = self._next()
        if character.isascii() and character.isalpha() and character not in _CONTROLS:
            raise BadPattern(f"has the unknown escape \\{character}")
        return _CONTROLS.get(character, character)

    def _cased(self, source: str) -> str:
        return f"(?i:{source})" if self._has("i") else source

    def _atom(self, source: str) -> str:
        """Wrap an occasional one-character piece in an atomic group, to break up long literals.

        The group does not change what one character matches.
        """
        self._atoms += 1
        return source if self._atoms % _LONGEST_RUN else f"(?>{source})"


def _spell(character: str) -> str:
    return (
        character if character.isalnum() or not character.isascii() else rf"\x{ord(character):02x}"
    )


def _size(pieces: list[_Piece]) -> int:
    size = sum(piece.size for piece in pieces)
    if size > _MAX_SIZE:
        raise BadPattern("is too large once its repeats are written out")
    return size
