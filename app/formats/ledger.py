"""This module notes what became of each name in an import's files, for the answer to tell."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from app.formats.networks.names import END, MARK, NETWORK, START, plain
from app.formats.rows import unreadable
from app.formats.targets import REPEATED, SKIPPED, Targets
from schemas.errors import Problem
from schemas.extjson import show

_MAX_NAMES = 10_000


@dataclass(slots=True)
class Column:
    """What becomes of the values under one name."""

    name: str
    path: str
    read: Callable[[Any], Any]
    parents: list[str]
    last: str
    #: The types of the values that it has had.
    kinds: set[type] = field(default_factory=set)


class Ledger:
    def __init__(self, targets: Targets) -> None:
        self._targets = targets
        self._columns: dict[tuple[str, str], Column] = {}
        #: It is no loss if these names fill nothing.
        self.extras: set[str] = set()
        self.is_about_networks = False

    @property
    def fields(self) -> dict[str, str]:
        """The field that each name fills."""
        network = self._targets.network_field or ""
        return {
            name: network if path in (NETWORK, START, END) else "_id" if path == REPEATED else path
            for (name, path), column in self._columns.items()
            if path not in ("", SKIPPED) and (column.kinds or name not in self.extras)
        }

    @property
    def dropped(self) -> set[str]:
        """The names that had values and fill nothing. An object that fills nothing is named once."""
        filling = {prefix for name in self.fields for prefix in _prefixes(name)}
        return {
            next(prefix for prefix in _prefixes(name) if prefix not in filling or prefix == name)
            for (name, path), column in self._columns.items()
            if not path and column.kinds and not (name == "source" and name in self.extras)
        }

    @property
    def mixed(self) -> list[str]:
        columns = self._columns.values()
        return [
            it.name for it in columns if str in it.kinds and it.kinds & {int, float} and it.path
        ]

    def explained(self, problem: Problem) -> Problem:
        """Add to a field's error the name that filled it, if that was only taken to mean the field."""
        for name, path in self._columns:
            is_guess = plain(name) != plain(path) and name not in self._targets.renames
            if is_guess and path == problem.where.get("path"):
                problem.detail += f" It was filled from {show(name)}; --map can change that."
                break
        return problem

    def require_use(self) -> None:
        """Refuse files that have fields, if they gave nothing but networks."""
        lost = sorted(self.dropped - self.extras)
        used = (it for it in self._columns.values() if it.name not in self.extras)
        is_used = any(it.kinds and it.path and it.path[0] != MARK for it in used)
        if lost and not is_used and len(self._targets.types or ()) > self.is_about_networks:
            raise unreadable(
                f"The file has the fields {show(lost, 300)}, and none is a field of the collection. "
                "Choose another collection, or say with --map which fills which."
            )

    def column(self, name: str, path: str, read: Callable[[Any], Any]) -> Column:
        *parents, last = path.split(".")
        column = Column(name, path, read, parents, last)
        if known := self._columns.get((name, path)):
            column.kinds = known.kinds
        elif len(self._columns) < _MAX_NAMES:
            self._columns[name, path] = column
        return column


def _prefixes(name: str) -> list[str]:
    parts = name.split(".")
    return [".".join(parts[:end]) for end in range(1, len(parts) + 1)] if all(parts) else [name]
