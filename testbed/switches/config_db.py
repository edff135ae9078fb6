"""SONiC's config_db: reading it, following its references, and editing it as little as possible."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from testbed import textfile
from testbed.errors import InputError

Cell = tuple[str, int | None]
"""A port, and in the tables that have them, a queue or priority group."""
Changes = Mapping[str, str | None]
"""New values of fields. None removes one."""

GLOBAL = "global"
_MOST_BYTES = 100_000_000
_BY_PORT = ("PORT_QOS_MAP", "QUEUE", "BUFFER_QUEUE", "BUFFER_PG")
_BRACKETS = re.compile(r"\[\w+\|(.*)\]")


class ConfigDb:
    def __init__(self, tables: dict[str, Any], origin: str) -> None:
        self.tables, self.origin = tables, origin
        self._index()

    @classmethod
    def read(cls, files: Sequence[Path]) -> "ConfigDb":
        """Later files add to earlier ones."""
        tables: dict[str, Any] = {}
        for file in files:
            try:
                document = json.loads(textfile.read(file, _MOST_BYTES))
            except json.JSONDecodeError as error:
                raise InputError(
                    f"{file}:{error.lineno}: this is not JSON: {error.msg}. "
                    "Use config_db.json, or a template after it is rendered."
                ) from None
            if not isinstance(document, dict):
                raise InputError(f"{file}: it holds no tables. Is this SONiC's config_db.json?")
            for name, table in document.items():
                if isinstance(table, dict):
                    tables.setdefault(name, {}).update(table)
        return cls(tables, ", ".join(map(str, files)))

    def table(self, name: str) -> dict[str, dict[str, Any]]:
        return {
            k: entry for k, entry in self.tables.get(name, {}).items() if isinstance(entry, dict)
        }

    def ports(self, table: str) -> list[str]:
        return list(dict.fromkeys(port for port, _ in self._keys[table] if port != GLOBAL))

    def entry(self, table: str, cell: Cell) -> dict[str, Any]:
        own = self.tables[table][self._keys[table][cell]] if cell in self._keys[table] else {}
        shared = self.table(table).get(GLOBAL, {}) if table == "PORT_QOS_MAP" else {}
        return shared | own

    def follow(self, entry: Mapping[str, Any], field: str, table: str) -> dict[str, Any]:
        """What a field refers to, or nothing if it is not set."""
        if not (name := name_in(entry.get(field))):
            return {}
        if not isinstance(found := self.tables.get(table, {}).get(name), dict):
            raise InputError(
                f"{self.origin}: a {field} is '{name}', but {table} has no such entry. "
                "Name the file that has it too."
            )
        return found

    def reference(self, table: str, name: str) -> str:
        """In the style that this file uses."""
        entries = (entry for each in _BY_PORT for entry in self.table(each).values())
        brackets = any(_BRACKETS.fullmatch(str(v)) for entry in entries for v in entry.values())
        return f"[{table}|{name}]" if brackets else name

    def change(self, table: str, wanted: Mapping[Cell, Changes]) -> None:
        """A key that covers several cells is split only if they come to differ."""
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
        self._keys = {
            name: {cell: key for key in self.table(name) for cell in self._cells(name, key)}
            for name in _BY_PORT
        }

    def _cells(self, table: str, key: str) -> Iterator[Cell]:
        """On a chassis, a key has two more parts in front."""
        parts = key.split("|")
        if table == "PORT_QOS_MAP":
            yield from ((port.strip(), None) for port in parts[-1].split(","))
            return
        if len(parts) < 2 or not (span := re.fullmatch(r"(\d{1,2})(?:-(\d{1,2}))?", parts[-1])):
            raise InputError(f"{self.origin}: the {table} key '{key}' is not PORT|3 or PORT|3-4.")
        for port in parts[-2].split(","):
            for index in range(int(span[1]), int(span[2] or span[1]) + 1):
                yield port.strip(), index


def name_in(reference: object) -> str:
    text = "" if reference in (None, "NULL") else str(reference).strip()
    return found[1] if (found := _BRACKETS.fullmatch(text)) else text


def json_patch(old: Any, new: Any, path: str = "") -> Iterator[dict[str, Any]]:
    """RFC 6902 operations that turn one into the other."""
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
