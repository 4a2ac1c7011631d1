"""This module decides which field each of a file's names fills: by `map`, or else by the name."""

from collections.abc import Sequence
from typing import Any

from app.formats.cells import cell_types
from app.formats.networks.names import ALIASES, END, MARK, NETWORK, RANGE, START, plain
from app.formats.rows import Destination, unreadable
from schemas.errors import Code, Problem
from schemas.extjson import show
from schemas.values import MAX_DEPTH

#: The first is for a column that is dropped on purpose. The second is for an `_id` that only repeats
#: the key field.
SKIPPED, REPEATED = f"{MARK}skipped", f"{MARK}id"


class Targets:
    def __init__(self, destination: Destination) -> None:
        self._schema = schema = destination.schema
        self.network_field = destination.network_field
        #: The type of each field that a name can fill, unless the collection has no schema.
        self.types = cell_types(schema) if schema else None
        renames = destination.options.renames().items()
        self.renames = {old: SKIPPED if new == "_" else new for old, new in renames}
        self._plain_renames = {plain(old): new for old, new in self.renames.items()}
        self._skipping = {"_": SKIPPED} if destination.options.columns else {}
        self._whole = {*schema.paths(), *["_id"] * (schema.key is None)} if schema else set()
        self._exact = {*self._whole, *(self.types or ())}
        self._own = {plain(path): path for path in self.types or ()}
        self._aliases = {
            alias: path
            for path, aliases in ALIASES.items()
            if path in (NETWORK, START, END, *(self.types or ()))
            for alias in aliases
        }
        self._is_keyed_by_network = destination.network_key is not None
        ranges = RANGE if self.network_field else ()
        for new in self.renames.values() if self.types else ():
            if new not in (*self._exact, *ranges, SKIPPED, "_id"):
                detail = f"map names the field {show(new)}, which the schema lacks."
                raise Problem(Code.BAD_PARAMETER, detail, path="map")

    def is_known(self, name: str) -> bool:
        aliases = self._aliases if self._is_keyed_by_network else ()
        return any(plain(name) in names for names in (self._own, self._plain_renames, aliases))

    def is_whole(self, path: str, value: Any) -> bool:
        """Return whether a container at a path of a record fills one field, and is not taken apart."""
        kind = self._schema.paths().get(path) if self._schema and path in self._whole else None
        whole = ("array", "cidr", "version", *["point"] * ("coordinates" in value))
        return path in self.renames or path == "_id" or bool(kind and kind.type in whole)

    def of(self, names: Sequence[str], has_networks: bool, finds_networks: bool) -> list[str]:
        """Return the path that each name fills, or an empty one.

        `has_networks` says that vendors' names count. `finds_networks` says that some of the names
        give the networks, and then those have `NETWORK`, `START` or `END` for a path.
        """
        # The field that holds the networks is filled through its mark.
        locating = {self.network_field or "": NETWORK} if finds_networks else {}
        ranges = {
            name: mark for name, mark in RANGE.items() if finds_networks and name not in self._exact
        }
        paths = [(locating | ranges).get(it, it) if it else "" for it in self._stated(names)]
        meanings = {name: locating.get(path, path) for name, path in self._own.items()}
        for alias, path in self._aliases.items() if has_networks else ():
            if finds_networks or path[0] != MARK:
                meanings.setdefault(alias, path)
        _fill_by_meaning(paths, names, meanings)
        if self._schema is None:
            paths = [path or name for path, name in zip(paths, names, strict=True)]
        elif key := self._schema.key:
            _fill_key(paths, names, locating.get(key, key))
        _require_distinct(paths)
        return paths

    def _stated(self, names: Sequence[str]) -> list[str]:
        """Return the paths that need no guess: those that `map` gives, and the fields' exact names."""
        given = self.renames | self._skipping
        loose = {plain(old): new for old, new in self.renames.items() if old not in names}
        paths = [given.get(name) or loose.get(plain(name), "") for name in names]
        for at, name in enumerate(names):
            if not paths[at] and name in self._exact and name not in paths:
                paths[at] = name
        return paths


def _fill_by_meaning(paths: list[str], names: Sequence[str], meanings: dict[str, str]) -> None:
    """Give each free path to the first free name that means it. Earlier `meanings` take precedence."""
    plains = list(map(plain, names))
    for meant, path in meanings.items():
        # A row's networks come from one column or from the two ends of a range, never from both.
        is_rivalled = (
            START in paths if path == NETWORK else path in (START, END) and NETWORK in paths
        )
        if path in paths or is_rivalled:
            continue
        for at, name in enumerate(names):
            if plains[at] == meant and not paths[at] and name != "_id":
                paths[at] = path
                break


def _fill_key(paths: list[str], names: Sequence[str], key: str) -> None:
    """Let the `_id` column fill the key field, unless another column already does."""
    for at, name in enumerate(names):
        if (paths[at] or name) == "_id":
            paths[at] = REPEATED if key in paths else key


def _require_distinct(paths: list[str]) -> None:
    seen = set()
    for path in paths:
        if path not in ("", SKIPPED) and (path in seen or path.count(".") >= MAX_DEPTH):
            raise unreadable(f"The file names {show(path)} twice, or nests it too deeply.")
        seen.add(path)
