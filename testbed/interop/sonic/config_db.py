"""SONiC's config_db: reading it, following its references, and editing it as little as possible.

The other modules of `interop.sonic` reach the tables through `ConfigDb`.
"""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from testbed.scenario.problems import suggest
from testbed.support import textfile
from testbed.support.errors import InputError

Cell = tuple[str, int | None]
"""A port's name, and the number of a queue or priority group in the tables that have one."""
Changes = Mapping[str, str | None]
"""The new values of an entry's fields, where None removes the field."""

GLOBAL = "global"
_BY_PORT = ("PORT_QOS_MAP", "QUEUE", "BUFFER_QUEUE", "BUFFER_PG")
_WITH_FIELDS = (*_BY_PORT, "SCHEDULER", "WRED_PROFILE", "BUFFER_POOL", "BUFFER_PROFILE")
_MAPS = ("DSCP_TO_TC_MAP", "TC_TO_QUEUE_MAP", "TC_TO_PRIORITY_GROUP_MAP", "CABLE_LENGTH")
_BRACKETS = re.compile(r"\[\w+\|(.*)\]")


class ConfigDb:
    """A switch's tables, indexed by port and queue. `origin` names their source in errors."""

    def __init__(self, tables: dict[str, Any], origin: str) -> None:
        self.tables, self.origin = tables, origin
        self._index()
        self._check_spellings()

    @classmethod
    def read(cls, files: Sequence[Path]) -> "ConfigDb":
        """Read and merge JSON files. Later files add to earlier ones, field by field."""
        tables: dict[str, Any] = {}
        for file in files:
            for name, table in _tables(file):
                own = tables.setdefault(name, {})
                for key, entry in table.items():
                    own[key] = own.get(key, {}) | entry
        return cls(tables, ", ".join(map(str, files)))

    def table(self, name: str) -> dict[str, dict[str, Any]]:
        return dict(self.tables.get(name, {}))

    def ports(self, table: str) -> list[str]:
        """List the ports that have an entry in this table."""
        return list(dict.fromkeys(port for port, _ in self._keys[table] if port != GLOBAL))

    def entry(self, table: str, cell: Cell) -> dict[str, Any]:
        """Give the fields that a table sets for a cell, with PORT_QOS_MAP's global ones."""
        own = self.tables[table][self._keys[table][cell]] if cell in self._keys[table] else {}
        shared = self.table(table).get(GLOBAL, {}) if table == "PORT_QOS_MAP" else {}
        return shared | own

    def follow(self, entry: Mapping[str, Any], field: str, table: str) -> dict[str, Any]:
        """Give the entry of `table` that a field refers to, or an empty one if it is not set."""
        if not (name := name_in(entry.get(field))):
            return {}
        if not isinstance(found := self.tables.get(table, {}).get(name), dict):
            hint = suggest(name, (key for key in self.table(table) if key.lower() == name.lower()))
            raise InputError(
                f"{self.origin}: a {field} is '{name}', but {table} has no such entry. "
                + (hint if hint.startswith("Did") else "Name the file that has it too.")
            )
        return found

    def reference(self, table: str, name: str) -> str:
        """Write a reference to an entry in this configuration's style: [TABLE|name] or name."""
        entries = (entry for each in _BY_PORT for entry in self.table(each).values())
        brackets = any(_BRACKETS.fullmatch(str(v)) for entry in entries for v in entry.values())
        return f"[{table}|{name}]" if brackets else name

    def change(self, table: str, wanted: Mapping[Cell, Changes]) -> None:
        """Change these cells' fields, splitting a shared key only if its cells come to differ."""
        if not wanted:
            return
        entries = self.tables.setdefault(table, {})
        for key in dict.fromkeys(self._keys[table][c] for c in wanted if c in self._keys[table]):
            cells = list(self._cells(table, key))
            if all(wanted.get(cell) == wanted.get(cells[0]) for cell in cells):
                entries[key] = _changed(entries[key], wanted[cells[0]])
                continue
            old, prefix = entries.pop(key), key.split("|")[: -1 if cells[0][1] is None else -2]
            entries |= {_key(prefix, cell): _changed(old, wanted.get(cell, {})) for cell in cells}
        for cell in (cell for cell in wanted if cell not in self._keys[table]):
            entries[_key([], cell)] = _changed({}, wanted[cell])
        self._index()

    def change_referred(
        self, table: str, field: str, target: str, wanted: Mapping[Cell, Changes]
    ) -> None:
        """Change the entries of `target` that these cells refer to, or copies if others do too."""
        groups: dict[tuple[str, str], list[Cell]] = defaultdict(list)
        for cell, changes in wanted.items():
            groups[name_in(self.entry(table, cell).get(field)), json.dumps(changes)].append(cell)
        for (name, _), cells in groups.items():
            profiles = self.tables.setdefault(target, {})
            users = {
                (each, cell)
                for each in _BY_PORT
                for cell in self._keys[each]
                if name and name_in(self.entry(each, cell).get(field)) == name
            }
            new = _changed(profiles.get(name, {}), wanted[cells[0]])
            listed = any(
                name in json.dumps(t) for n, t in self.tables.items() if "PROFILE_LIST" in n
            )
            if users == {(table, cell) for cell in cells} and not listed:
                profiles[name] = new
                continue
            numbers = (f"{name or 'fabriclab'}_{number}" for number in range(1, 10**6))
            copy = next(each for each in numbers if profiles.get(each, new) == new)
            profiles[copy] = new
            self.change(table, dict.fromkeys(cells, {field: self.reference(target, copy)}))  # noqa: RUF024

    def _index(self) -> None:
        self._keys: dict[str, dict[Cell, str]] = {name: {} for name in _BY_PORT}
        for name, keys in self._keys.items():
            for key in (table := self.table(name)):
                for cell in self._cells(name, key):
                    if table[first := keys.setdefault(cell, key)] != table[key]:
                        raise InputError(
                            f"{self.origin}: in {name}, '{first}' and '{key}' both set "
                            f"{_key([], cell)}, and differ. Keep one of the two."
                        )

    def _check_spellings(self) -> None:
        """Refuse port names that differ only in case, or one port would pass for two."""
        cables = (port for entry in self.table("CABLE_LENGTH").values() for port in entry)
        spelled: dict[str, str] = {}
        for port in (*(port for table in _BY_PORT for port in self.ports(table)), *cables):
            if (first := spelled.setdefault(port.lower(), port)) != port:
                raise InputError(
                    f"{self.origin}: the ports '{first}' and '{port}' differ only in letter case. "
                    "Spell them alike."
                )

    def _cells(self, table: str, key: str) -> Iterator[Cell]:
        """Yield the cells that a key covers. On a chassis, a key has two more parts in front."""
        parts = key.split("|")
        if table == "PORT_QOS_MAP":
            yield from ((port.strip(), None) for port in parts[-1].split(","))
            return
        span = re.fullmatch(r"(\d{1,2})(?: *- *(\d{1,2}))?", parts[-1].strip())
        if len(parts) < 2 or not span or int(span[1]) > int(span[2] or span[1]):
            raise InputError(f"{self.origin}: the {table} key '{key}' is not PORT|3 or PORT|3-4.")
        for port in parts[-2].split(","):
            for index in range(int(span[1]), int(span[2] or span[1]) + 1):
                yield port.strip(), index


def _tables(file: Path) -> Iterator[tuple[str, dict[str, dict[str, Any]]]]:
    """Yield a file's tables, with names and fields in the letter case that the switch uses."""
    document = textfile.read_json(file, "Use config_db.json, or a template after it is rendered.")
    if not isinstance(document, dict):
        raise InputError(f"{file}: it holds no tables. Is this SONiC's config_db.json?")

    def keyed(value: Any, what: str, fold: Callable[[str], str]) -> dict[str, Any]:
        if not isinstance(value, dict):
            raise InputError(f"{file}: {what} should be a block of keys, in braces.")
        return textfile.each_once(value.items(), file, lambda key: fold(key.strip()))

    for name, table in keyed(document, "it", str.upper).items():
        if name in (*_WITH_FIELDS, *_MAPS):
            entries = keyed(table, name, _global if name == "PORT_QOS_MAP" else str)
            fold = str if name in _MAPS else str.lower
            yield name, {key: keyed(e, f"{name}|{key}", fold) for key, e in entries.items()}
        elif isinstance(table, dict):
            yield name, {key: entry for key, entry in table.items() if isinstance(entry, dict)}


def _global(key: str) -> str:
    return GLOBAL if key.lower() == GLOBAL else key


def name_in(reference: object) -> str:
    """Give the name in a reference, written as [TABLE|name] or bare. It is empty if unset."""
    text = "" if reference in (None, "NULL") else str(reference).strip()
    return found[1] if (found := _BRACKETS.fullmatch(text)) else text


def json_patch(old: Any, new: Any, path: str = "") -> Iterator[dict[str, Any]]:
    """Yield the JSON Patch (RFC 6902) operations that turn `old` into `new`."""
    for key in {**old, **new}:
        at = f"{path}/{key.replace('~', '~0').replace('/', '~1')}"
        if key not in new:
            yield {"op": "remove", "path": at}
        elif isinstance(old.get(key), dict) and isinstance(new[key], dict):
            yield from json_patch(old[key], new[key], at)
        elif old.get(key) != new[key]:
            yield {"op": "replace" if key in old else "add", "path": at, "value": new[key]}


def _key(prefix: list[str], cell: Cell) -> str:
    return "|".join([*prefix, *(str(part) for part in cell if part is not None)])


def _changed(entry: Mapping[str, Any], changes: Changes) -> dict[str, Any]:
    return {field: value for field, value in {**entry, **changes}.items() if value is not None}
