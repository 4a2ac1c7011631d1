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
            if new not in (*self._whole, *(self.types or ()), *ranges, SKIPPED, "_id"):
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
        plains = list(map(plain, names))
        given = self.renames | self._skipping
        loose = {plain(old): new for old, new in self.renames.items() if old not in names}
        paths = [
            given.get(it) or loose.get(short, "") for it, short in zip(names, plains, strict=True)
        ]
        exact = {*self._whole, *(self.types or ())}
        for at, name in enumerate(names):
            if not paths[at] and name in exact and name not in paths:
                paths[at] = name
        locating = {self.network_field or "": NETWORK} if finds_networks else {}
        ranges = {
            name: path for name, path in RANGE.items() if finds_networks and name not in exact
        }
        paths = [(locating | ranges).get(path, path) if path else "" for path in paths]
        meanings = {name: locating.get(path, path) for name, path in self._own.items()}
        for alias, path in self._aliases.items() if has_networks else ():
            if finds_networks or path[0] != MARK:
                meanings.setdefault(alias, path)
        for meant, path in meanings.items():
            is_taken = path in paths or (path in (START, END) and NETWORK in paths)
            is_taken |= path == NETWORK and START in paths
            for at in range(len(names) if not is_taken else 0):
                if plains[at] == meant and not paths[at] and names[at] != "_id":
                    paths[at] = path
                    break
        if self._schema is None:
            paths = [path or name for path, name in zip(paths, names, strict=True)]
        elif key := self._schema.key:
            # The `_id` column fills the key field, unless another column already does.
            own = locating.get(key, key)
            for at, name in enumerate(names):
                if (paths[at] or name) == "_id":
                    paths[at] = REPEATED if own in paths else own
        _require_distinct(paths)
        return paths


def _require_distinct(paths: list[str]) -> None:
    seen = set()
    for path in paths:
        if path not in ("", SKIPPED) and (path in seen or path.count(".") >= MAX_DEPTH):
            raise unreadable(f"The file names {show(path)} twice, or nests it too deeply.")
        seen.add(path)
