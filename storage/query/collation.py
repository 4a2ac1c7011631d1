"""A *collation* orders strings as a language does, and says which differences between them count.

The collation of the query that is running is ambient. What is compiled for longer than one query, such
as a filter's leaf or a sort, keeps the collation under which it was made.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from native.kernels import Collator
from schemas import extjson
from schemas.error_numbers import Mongo
from schemas.errors import Code
from schemas.ordering import order_key
from schemas.values import Document
from storage.query.arguments import ABSENT, Form, Unfit, boolean, expected, numeric, one_of, text
from storage.query.numbers import clamped

#: The locales that MongoDB knows.
_LOCALES = (
    "af am ar as az be bg bn bo bs bs_Cyrl ca chr cs cy da de de_AT dsb dz ee el en en_US en_US_POSIX "
    "eo es et fa fa_AF fi fil fo fr fr_CA ga gl gu ha haw he hi hr hsb hu hy id ig is it ja ka kk kl "
    "km kn ko kok ky lb lkt ln lo lt lv mk ml mn mr ms mt my nb ne nl nn om or pa pl ps pt ro ru se "
    "si sk sl smn sq sr sr_Latn sv sw ta te th to tr ug uk ur vi wae yi yo zh zh_Hant zu "
)
#: For each variant of an order, its name in a language tag.
_VARIANTS = {
    "compat": "compat", "dictionary": "dict", "eor": "eor", "phonebook": "phonebk",
    "phonetic": "phonetic", "pinyin": "pinyin", "standard": "standard", "stroke": "stroke",
    "traditional": "trad", "unihan": "unihan", "zhuyin": "zhuyin",
}  # fmt: skip
_DEFAULTS = {
    "caseLevel": False, "caseFirst": "off", "strength": 3, "numericOrdering": False,
    "alternate": "non-ignorable", "maxVariable": "punct", "normalization": False, "backwards": False,
}  # fmt: skip
_OWN_DEFAULTS: dict[str, Document] = {
    "da": {"caseFirst": "upper"},
    "mt": {"caseFirst": "upper"},
    "th": {"alternate": "shifted", "normalization": True},
    "fr_CA": {"backwards": True},
}
#: Programs send back the version that they were told, so this is the one that MongoDB tells.
_VERSION = "57.1"
_FORM = Form(
    Mongo.TypeMismatch,
    locale=text().needed(),
    caseLevel=boolean(),
    caseFirst=one_of(("upper", "lower", "off")),
    strength=numeric()
    .then(clamped)
    .that(range(1, 6).__contains__, Mongo.BadValue, "a strength from 1 to 5"),
    numericOrdering=boolean(),
    alternate=one_of(("non-ignorable", "shifted")),
    maxVariable=one_of(("punct", "space")),
    normalization=boolean(),
    backwards=boolean(),
    version=one_of([_VERSION], other=Mongo.IncompatibleCollationVersion),
)


@dataclass(frozen=True, slots=True)
class Collation:
    #: Every member of the collation, as JSON. The catalog stores this.
    spec: bytes
    kernel: Collator = field(compare=False, repr=False)


_current: ContextVar[Collation | None] = ContextVar("collation", default=None)
current = _current.get


@contextmanager
def collating(collation: Collation | None) -> Iterator[None]:
    token = _current.set(collation)
    try:
        yield
    finally:
        _current.reset(token)


def keyer(collation: Collation | None) -> Callable[[Any], bytes]:
    """Return the function that gives a value's order key under a collation."""
    return collation.kernel.key if collation else order_key


def collated_key(value: Any) -> bytes:
    """Return a value's order key under the current collation."""
    return collation.kernel.key(value) if (collation := current()) else order_key(value)


def holds_text(value: Any) -> bool:
    """Whether a collation can change how a value compares."""
    if isinstance(value, dict | list | tuple):
        return any(map(holds_text, value.values() if isinstance(value, dict) else value))
    return type(value) is str


def spec_of(raw: Document, code: Code = Code.BAD_PARAMETER) -> bytes:
    """Check a collation, and fill in its defaults. That of the locale "simple" is empty."""
    try:
        members = {name: it for name, it in _FORM.read(raw).items() if it is not ABSENT}
        if members["locale"] != "simple":
            return extjson.dumps(_completed(members))
        if len(members) > 1:
            raise Unfit(Mongo.FailedToParse, 'takes nothing else with the locale "simple"')
        return b""
    except Unfit as unfit:
        raise unfit.told(code, "A collation").at(path="collation") from None


@lru_cache(maxsize=256)
def collation_of(spec: bytes) -> Collation | None:
    if not spec:
        return None
    members = extjson.loads(spec)
    locale, _, variant = members["locale"].partition("@collation=")
    keywords = {
        "co": _VARIANTS.get(variant),
        "kf": members["caseFirst"].replace("off", "false"),
        "kn": str(members["numericOrdering"]).lower(),
        "va": "posix" * locale.endswith("_POSIX"),
    }
    tag = locale.removesuffix("_POSIX").replace("_", "-") + "-u"
    tag += "".join(f"-{name}-{value}" for name, value in keywords.items() if value)
    shifted = members["maxVariable"] == "punct" if members["alternate"] == "shifted" else None
    return Collation(spec, Collator(tag, members["strength"], members["caseLevel"], shifted))


def _completed(members: Document) -> Document:
    locale, has_variant, variant = members["locale"].partition("@collation=")
    if locale not in _LOCALES.split() or (has_variant and variant not in _VARIANTS):
        raise expected(Mongo.BadValue, 'a known locale, such as "en" or "fr_CA"', members["locale"])
    usual = _DEFAULTS | _OWN_DEFAULTS.get(locale, {})
    whole = {"locale": "", **usual, **members, "version": _VERSION}
    if whole["backwards"] != usual["backwards"]:
        raise Unfit(
            Mongo.BadValue, 'cannot choose "backwards", which is true only for the locale fr_CA'
        )
    if (
        members.get("caseFirst", "off") != "off"
        and whole["strength"] < 3
        and not whole["caseLevel"]
    ):
        raise Unfit(Mongo.BadValue, "takes a caseFirst only with caseLevel, or a strength above 2")
    return whole
