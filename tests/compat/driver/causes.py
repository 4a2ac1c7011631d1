"""Why some tests that pass on MongoDB do not pass here, as `causes.toml` lists them."""

import re
import tomllib
from dataclasses import dataclass
from pathlib import Path

FILE = Path(__file__).with_name("causes.toml")


@dataclass(frozen=True)
class Cause:
    title: str
    #: True if Lodestore refuses a feature by name, which is then the title.
    is_refusal: bool
    patterns: list[str]

    def shows_in(self, outcome):
        name = re.compile(rf"(?<![\w$]){re.escape(self.title)}(?!\w)")
        return any(map(name.search, outcome.refusals))


def read():
    file = tomllib.loads(FILE.read_text())
    return [
        *(Cause(feature, True, patterns) for feature, patterns in file["refused"].items()),
        *(Cause(entry["cause"], False, entry["tests"]) for entry in file["different"]),
    ]


def matching(pattern, names):
    """Return the names that end with `pattern` after a dot, where `*` stands for anything."""
    expression = re.compile(r"(.*\.)?" + ".*".join(map(re.escape, pattern.split("*"))))
    return list(filter(expression.fullmatch, names))
