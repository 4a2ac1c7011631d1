"""The expression operators that search a string with a regular expression."""

from collections.abc import Iterator
from typing import Any

from bson import Regex

from schemas.extjson import regex_options, show
from schemas.values import Document
from storage.query.arguments import NOT_NULL, Form, Unfit, text
from storage.query.expressions.declarations import named
from storage.query.expressions.values import gathered
from storage.query.patterns import BadPattern, Pattern

_REGEX = NOT_NULL.that(
    lambda it: isinstance(it, str | Regex), 51105, "a string or a regular expression"
)
_SEARCH = Form(
    51103,
    31024,
    input=text(51104).or_none.needed(31022),
    regex=_REGEX.or_none.needed(31023),
    options=text(51106).or_none.optional(None),
)


def _pattern(regex: Any, options: str | None) -> Pattern | None:
    if type(regex) is Regex:
        if options is not None and regex_options(regex):
            raise Unfit(51107, "takes options in its regex or beside it, not both")
        regex, options = regex.pattern, options or regex_options(regex)
    options = options or ""
    try:
        return None if regex is None else Pattern(regex, options)
    except BadPattern as reason:
        faults = {51109: "\0" in regex, 51110: "\0" in options, 51108: options.strip("imsux")}
        number = next(filter(faults.get, faults), 51111)
        raise Unfit(number, f"was given the pattern {show(regex)}, which {reason}") from None


def _matches(subject: str | None, regex: Any, options: str | None) -> Iterator[Document]:
    if (pattern := _pattern(regex, options)) and subject is not None:
        for position, (match, *captures) in pattern.matches(subject):
            yield {"match": match, "idx": position, "captures": captures}


@named("$regexMatch", _SEARCH)
def _is_found(subject: str | None, regex: Any, options: str | None) -> bool:
    pattern = _pattern(regex, options)
    return subject is not None and pattern is not None and pattern.search(subject)


named("$regexFind", _SEARCH)(lambda *arguments: next(_matches(*arguments), None))
named("$regexFindAll", _SEARCH)(lambda *arguments: gathered(_matches(*arguments)))
