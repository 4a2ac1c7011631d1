"""Text search: the terms and scores that an index holds of a document, and the query of `$text`.

`native/src/words.rs` makes the terms. A key of the index is that of the array `[term, score]`. A
document's score for a query is the sum of its scores for the query's terms.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache
from hashlib import blake2b
from typing import Any, NamedTuple

from native.kernels import Language
from schemas import extjson
from schemas.error_numbers import Mongo
from schemas.errors import Code, Problem
from schemas.indexes import LANGUAGES, WILDCARD
from schemas.ordering import ARRAY, order_key
from schemas.values import Document
from storage.budget import check, paced
from storage.query.arguments import Form, boolean, text

#: A longer term is stored as its start and a hash.
_TERM_CHARACTERS = 64
_INSENSITIVE = False, False
#: A part of a search is a phrase in quotes or else a run of other text. A minus before it excludes it.
_PART = re.compile(r'(?P<minus>(?<!\S)-)?(?:"(?P<phrase>[^"]*)"|(?P<words>[^\s"]+))')
_FORM = Form(
    Mongo.BadValue,
    Mongo.BadValue,
    **{
        "$search": text().strict.needed(Mongo.NoSuchKey),
        "$language": text()
        .that(lambda it: it.lower() in (*LANGUAGES, ""), Mongo.BadValue, "a language")
        .strict.optional(None),
        "$caseSensitive": boolean().strict.optional(False),
        "$diacriticSensitive": boolean().strict.optional(False),
    },
)


class TextSearch(NamedTuple):
    """The operand of `$text`."""

    search: str
    language: str | None
    sensitivity: tuple[bool, bool]

    @classmethod
    def of(cls, operand: Any) -> "TextSearch":
        search, language, case, accents = _FORM.read(operand).values()
        return cls(search, language, (case, accents))


@cache
def _language(name: str) -> Language:
    return Language(LANGUAGES[name])


def term_key(term: str) -> bytes:
    """Return what the keys of a term start with."""
    if len(term) > _TERM_CHARACTERS:
        term = term[:_TERM_CHARACTERS] + blake2b(term.encode(), digest_size=16).hexdigest()
    return ARRAY + order_key(term)


class TextFields:
    """The fields of a text index, with their weights and languages."""

    def __init__(self, options: bytes) -> None:
        members = extjson.loads(options)
        self._weights: dict[str, int] = members["weights"]
        self._override: str = members["language_override"]
        self.language: str = members["default_language"]
        self._ways = {
            path[: at.start()] for path in self._weights for at in re.finditer(r"\.", path)
        }

    def keys(self, document: Document) -> list[bytes]:
        scores = defaultdict[str, float](float)
        for string, language, weight in self.strings(document):
            terms = language.terms(string, _INSENSITIVE, check)
            for term, count in paced(Counter(terms).items()):
                # Each repetition adds half as much as the one before, and a whole string a tenth.
                frequency, share = 2 - 0.5 ** (count - 1), 0.5 * count / len(terms) + 0.5
                is_whole = len(string) == len(term) and string.encode().lower() == term.encode()
                scores[term] += weight * frequency * share * (1.1 if is_whole else 1)
        return [term_key(term) + order_key(score) + b"\0" for term, score in paced(scores.items())]

    def strings(
        self, value: Document, prefix: str = "", language: str = ""
    ) -> Iterator[tuple[str, Language, int]]:
        """Yield each indexed string, with its language and its weight."""
        language = value.get(self._override, language or self.language)
        if type(language) is not str or language.lower() not in LANGUAGES:
            field, given = extjson.show(self._override), extjson.show(language)
            detail = (
                f"The text index takes {field} for the document's language, and {given} is none."
            )
            raise Problem(Code.INVALID_DOCUMENT, detail).numbered(
                17262 if type(language) is str else 17261
            )
        for name, child in value.items():
            if WILDCARD not in self._weights or name != self._override:
                yield from self._within(child, prefix + name, language)

    def _within(self, value: Any, path: str, language: str) -> Iterator[tuple[str, Language, int]]:
        weight = self._weights.get(path) or self._weights.get(WILDCARD)
        for each in value if type(value) is list else [value]:
            check()
            if isinstance(each, str) and weight:
                yield each, _language(language.lower()), weight
            elif isinstance(each, dict) and (path in self._ways or WILDCARD in self._weights):
                yield from self.strings(each, f"{path}.", language)
            elif type(each) is list and WILDCARD in self._weights:
                yield from self._within(each, path, language)


class TextQuery:
    """A search, read in the language of an index."""

    def __init__(self, search: TextSearch, fields: TextFields) -> None:
        self._fields, self._sensitivity = fields, search.sensitivity
        self._language = language = _language((search.language or fields.language).lower())
        #: A match has at least one of these in the index.
        self.terms = set[str]()
        # In each of these pairs, the first holds what is wanted and the second what is excluded.
        self._words, self._phrases = (set[str](), set[str]()), (list[str](), list[str]())
        for part in _PART.finditer(search.search):
            is_excluded, phrase = bool(part["minus"]), part["phrase"]
            if phrase is not None:
                self._phrases[is_excluded].append(language.folded(phrase, search.sensitivity))
            if phrase is None or not is_excluded:
                self._words[is_excluded].update(
                    language.terms(phrase or part["words"] or "", search.sensitivity, check)
                )
            if not is_excluded:
                self.terms.update(
                    language.terms(phrase or part["words"] or "", _INSENSITIVE, check)
                )
        #: Whether every document that has one of `terms` is a match.
        self.is_plain = not (any(search.sensitivity) or self._words[True] or any(self._phrases))

    def matches(self, document: Document) -> bool:
        strings = list(self._fields.strings(document))
        terms = {
            term
            for it, language, _ in strings
            for term in language.terms(it, self._sensitivity, check)
        }
        if terms.isdisjoint(self._words[False]) or not terms.isdisjoint(self._words[True]):
            return False
        texts = [
            self._language.folded(it, self._sensitivity)
            for it, _, _ in strings
            if any(self._phrases)
        ]
        wanted, excluded = (
            [any(phrase in it for it in texts) for phrase in paced(each)] for each in self._phrases
        )
        return all(wanted) and not any(excluded)
