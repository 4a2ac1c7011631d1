"""Parsing with sqlglot, and pointing at the place of a fault.

sqlglot reads many dialects, and forgives some slips. Here it knows no function, so that each call keeps
its own name and arguments. Whatever else it reads must be taken by `members`, or is refused.
"""

from collections.abc import Callable
from functools import lru_cache
from itertools import pairwise
from typing import Any, ClassVar, NamedTuple

from sqlglot import exp
from sqlglot.dialects.dialect import Dialect
from sqlglot.errors import ParseError, TokenError
from sqlglot.parser import Parser
from sqlglot.tokenizer_core import Token, TokenType
from sqlglot.tokens import Tokenizer

from schemas.errors import Code, Problem
from schemas.extjson import show
from storage.budget import check

_CACHED_CHARACTERS = 4096
_OWN_SYNTAX = ("CAST", "TRY_CAST", "EXTRACT", "POSITION", "SUBSTRING", "TRIM")
_STARTS = ("SELECT", "WITH", "VALUES", "INSERT", "UPDATE", "DELETE", "(")
_ONCE_IN_AN_UPDATE = {TokenType.UPDATE, TokenType.SET, TokenType.WHERE}
#: sqlglot lets any of the first tokens stand just before any of the second.
_UNFINISHED = {TokenType[it] for it in ("IN", "ON", "USING", "LIMIT", "COMMA")}
_ENDINGS = {
    TokenType[it]
    for it in "SEMICOLON R_PAREN WHERE GROUP_BY ORDER_BY HAVING LIMIT JOIN AND OR UNION EXCEPT".split()  # noqa: SIM905
} | {TokenType.INTERSECT}


class Fault(Exception):
    """Something in a statement is wrong, at a node or at some character."""

    def __init__(self, place: exp.Expr | int, reason: str) -> None:
        self.reason = reason
        while not isinstance(place, int):
            starts = [it.meta["start"] for it in place.walk() if it.meta.get("start") is not None]
            place = min(starts) if starts else place.parent or 0
        self.start = place

    def told(self, text: str) -> Problem:
        line, column = (
            text.count("\n", 0, self.start) + 1,
            self.start - text.rfind("\n", 0, self.start),
        )
        near = show(text[self.start : self.start + 30].partition("\n")[0])
        detail = f"{self.reason}, at line {line}, column {column}: {near}."
        return Problem(Code.BAD_SQL, detail, line=line, column=column)


class _Tokenizer(Tokenizer):
    IDENTIFIERS: ClassVar = ['"', "`"]
    COMMANDS: ClassVar = set()


class _Parser(Parser):
    FUNCTIONS: ClassVar = {}
    FUNCTION_PARSERS: ClassVar = {it: Parser.FUNCTION_PARSERS[it] for it in _OWN_SYNTAX}

    def expression(self, instance: Any, token: Any = None, comments: Any = None) -> Any:
        check()
        return super().expression(instance, token or self._prev or None, comments)

    def raise_error(self, message: str, token: Any = None) -> None:
        place = token or self._curr or self._prev
        is_internal = "<" in message or "Invalid expression" in message
        error = ParseError(message)
        error.__cause__ = Fault(
            place.start, "The statement is not valid" if is_internal else message
        )
        raise error

    def _parse_csv(
        self, parse_method: Callable[[], Any], sep: TokenType = TokenType.COMMA
    ) -> list[Any]:
        def item() -> Any:
            follows = self._prev.token_type == sep
            if (found := parse_method()) is None and (follows or self._curr.token_type == sep):
                self.raise_error("A list has an empty item")
            return found

        return super()._parse_csv(item, sep)

    def _warn_unsupported(self) -> None:
        self.raise_error("This is not supported")


class Parsed(NamedTuple):
    tree: exp.Expr
    is_explained: bool
    #: The position of each `?`, by the character at which it stands.
    marks: dict[int, int]


def parse(text: str) -> Parsed:
    """The tree may be shared, and must not be changed."""
    return (_cached if len(text) <= _CACHED_CHARACTERS else _parse)(text)


def _parse(text: str) -> Parsed:
    dialect = Dialect()
    tokenizer = _Tokenizer(dialect)
    try:
        tokens = tokenizer.tokenize(text)
    except TokenError:
        end = tokenizer.tokens[-1].end + 1 if tokenizer.tokens else 0
        raise Fault(
            len(text) - len(text[end:].lstrip()), "A quotation or a comment is not closed"
        ) from None
    while tokens and tokens[-1].token_type == TokenType.SEMICOLON:
        tokens.pop()
    if is_explained := bool(tokens and tokens[0].text.upper() == "EXPLAIN"):
        tokens.pop(0)
    _check(tokens)
    try:
        [tree] = _Parser(dialect=dialect).parse(tokens, text)
    except ParseError as error:
        raise error.__cause__ or Fault(0, "The statement is not valid") from None
    except (AssertionError, AttributeError, IndexError, KeyError, TypeError, ValueError):
        raise Fault(0, "The statement is not valid") from None
    if tree is None:
        raise Fault(0, "The statement is not valid")
    marks = [token.start for token in tokens if token.token_type == TokenType.PLACEHOLDER]
    return Parsed(tree, is_explained, {start: place for place, start in enumerate(marks)})


_cached = lru_cache(maxsize=128)(_parse)


def _check(tokens: list[Token]) -> None:
    if not tokens or tokens[0].text.upper() not in _STARTS:
        reason = "A statement is a SELECT, an INSERT, an UPDATE or a DELETE"
        raise Fault(tokens[0].start if tokens else 0, reason)
    opened, clauses = [], set[TokenType]()
    for token in tokens:
        kind = token.token_type
        if kind == TokenType.SEMICOLON:
            raise Fault(token.start, "A request has only one statement")
        if kind == TokenType.L_PAREN:
            opened.append(token)
        elif kind == TokenType.R_PAREN and opened:
            opened.pop()
        elif kind in _ONCE_IN_AN_UPDATE and not opened and TokenType.UPDATE in clauses | {kind}:
            if kind in clauses:
                raise Fault(token.start, "This clause is given twice")
            clauses.add(kind)
    if opened:
        raise Fault(opened[-1].start, "This parenthesis is not closed")
    kinds = [TokenType.SEMICOLON, *(it.token_type for it in tokens), *[TokenType.SEMICOLON] * 2]
    for at, token in enumerate(tokens):
        before, kind, *following = kinds[at : at + 4]
        is_bare = kind in _UNFINISHED and following[0] in _ENDINGS and before != TokenType.DOT
        if is_bare or [kind, *following] == [TokenType.USING, TokenType.L_PAREN, TokenType.R_PAREN]:
            raise Fault(token.start, "Something is missing after this")
        if {kind, following[0]} == {TokenType.ASC, TokenType.DESC}:
            raise Fault(token.start, "An order has one direction")
    for one, other in pairwise(tokens):
        is_joined = other.start == one.end + 1 and other.text[:1].isidentifier()
        if one.token_type == TokenType.NUMBER and is_joined:
            raise Fault(one.start, "This is not a number")


def members(node: exp.Expr, *names: str) -> list[Any]:
    """Return some members of a node, and refuse it if it has any other."""
    for name, value in node.args.items():
        if value and name not in names:
            inner = next((it for it in (value if type(value) is list else [value])), None)
            what = inner.key if isinstance(inner, exp.Expr) and name != "expressions" else name
            what = value if type(value) is str else name if what == "var" else what
            place = inner if isinstance(inner, exp.Expr) else node
            raise Fault(place, f"{what.strip('_').upper()} is not supported here")
    return [node.args.get(name) for name in names]


def unsupported(node: exp.Expr) -> Fault:
    return Fault(node, f"This ({node.key.upper()}) is not supported")


def name_of(node: exp.Expr) -> str:
    if type(node) is not exp.Identifier:
        raise Fault(node, "A name is needed")
    if "\0" in node.name:
        raise Fault(node, "A name cannot hold NUL")
    return node.name


def alias_of(node: exp.Expr | None) -> tuple[str | None, list[str]]:
    """Return the name that an alias gives a table, and those that it gives its columns."""
    if node is None:
        return None, []
    name, columns = members(node, "this", "columns")
    return name and name_of(name), list(map(name_of, columns or []))
