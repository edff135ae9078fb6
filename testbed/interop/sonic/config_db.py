"""SONiC's config_db: following its references, and editing it as little as possible.

The other modules of `interop.sonic` reach the tables through `ConfigDb`.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from testbed.interop.sonic import updater
from testbed.interop.sonic.files import BY_PORT, GLOBAL, read_tables
from testbed.scenario.problems import suggest
from testbed.support.errors import InputError

Cell = tuple[str, int | None]
"""A port's name, and the number of a queue or priority group in the tables that have one."""
Changes = Mapping[str, str | None]
"""The new values of an entry's fields, where None removes the field."""

_BRACKETS = re.compile(r"\[\w+\|(.*)\]")


class ConfigDb:
    """A switch's tables, indexed by port and queue. `origin` names their source in errors.

    On a chassis, keys begin with a line card and an ASIC, and cover the ports of other cards too.
    Such a port is called `card|asic|port` wherever its own name would be ambiguous.
    """

    def __init__(self, tables: dict[str, Any], origin: str) -> None:
        self.tables, self.origin = tables, origin
        self._chip_of = self._chips()
        self._index()
        self._check_spellings()

    @classmethod
    def read(cls, files: Sequence[Path]) -> "ConfigDb":
        """Read and merge JSON files. Later files add to earlier ones, field by field."""
        tables: dict[str, Any] = {}
        for file in files:
            for name, table in read_tables(file):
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
        entries = (entry for each in BY_PORT for entry in self.table(each).values())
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
            old, (chip, _) = entries.pop(key), _split(table, key)
            entries |= {_key(chip, cell): _changed(old, wanted.get(cell, {})) for cell in cells}
        by_chip = any(_split(table, key)[0] for key in entries)
        for cell in (cell for cell in wanted if cell not in self._keys[table]):
            chip = self._chip_of.get(cell[0], "") if by_chip else ""
            entries[_key(chip, cell)] = _changed({}, wanted[cell])
        self._index()

    def change_referred(
        self, table: str, field: str, target: str, wanted: Mapping[Cell, Changes]
    ) -> None:
        """Change the entries of `target` that these cells refer to, or copies if others do too.

        A change that the updater would refuse in place is made in a copy as well.
        """
        groups: dict[tuple[str, str], list[Cell]] = defaultdict(list)
        for cell, changes in wanted.items():
            groups[name_in(self.entry(table, cell).get(field)), json.dumps(changes)].append(cell)
        for (name, _), cells in groups.items():
            profiles = self.tables.setdefault(target, {})
            users = {
                (each, cell)
                for each in BY_PORT
                for cell in self._keys[each]
                if name and name_in(self.entry(each, cell).get(field)) == name
            }
            new = _changed(profiles.get(name, {}), wanted[cells[0]])
            listed = any(
                name in json.dumps(t) for n, t in self.tables.items() if "PROFILE_LIST" in n
            )
            is_own = users == {(table, cell) for cell in cells} and not listed
            if is_own and updater.allows_in_place(target, profiles.get(name, {}), new):
                profiles[name] = new
                continue
            numbers = (f"{name or 'fabriclab'}_{number}" for number in range(1, 10**6))
            copy = next(each for each in numbers if profiles.get(each, new) == new)
            profiles[copy] = new
            self.change(table, dict.fromkeys(cells, {field: self.reference(target, copy)}))  # noqa: RUF024

    def other_chips(self) -> list[str]:
        """List the line cards and ASICs of a chassis that have ports apart from this one's."""
        own = set(self.ports("PORT_QOS_MAP"))
        named = (port for table in BY_PORT for port in self.ports(table) if port not in own)
        chips = (self._chip_of.get(port) or port.rpartition("|")[0] for port in named if own)
        ours = {"", *(self._chip_of.get(port) for port in own)}
        return [chip for chip in dict.fromkeys(chips) if chip not in ours]

    def _chips(self) -> dict[str, str]:
        """Give the `card|asic` that each bare name of a port stands for.

        It is the one that DEVICE_METADATA names, or else the one with the most keys for the ports
        that the file also names bare, since a card's own ports have all their queues listed.
        """
        keys = [_split(table, key) for table in BY_PORT for key in self.table(table)]
        bare = {port for chip, ports in keys if not chip for port in ports} | {*self.table("PORT")}
        score: Counter[str] = Counter()
        for chip, ports in (each for each in keys if each[0]):
            score[chip] += len(bare.intersection(ports))
        host = self.table("DEVICE_METADATA").get("localhost", {})
        named = f"{host.get('hostname')}|{host.get('asic_name', 'asic0')}".lower()
        if own := next((chip for chip in score if chip.lower() == named), None):
            return {port: own for chip, ports in keys if chip in (own, "") for port in ports}
        best_first = sorted(keys, key=lambda each: -score[each[0]])
        return {port: chip for chip, ports in reversed(best_first) if chip for port in ports}

    def _index(self) -> None:
        self._keys: dict[str, dict[Cell, str]] = {name: {} for name in BY_PORT}
        for name, keys in self._keys.items():
            for key in (table := self.table(name)):
                for cell in self._cells(name, key):
                    if table[first := keys.setdefault(cell, key)] != table[key]:
                        raise InputError(
                            f"{self.origin}: in {name}, '{first}' and '{key}' both set "
                            f"{_key('', cell)}, and differ. Keep one of the two."
                        )

    def _check_spellings(self) -> None:
        """Refuse port names that differ only in case, or one port would pass for two."""
        cables = (port for entry in self.table("CABLE_LENGTH").values() for port in entry)
        spelled: dict[str, str] = {}
        for port in (*(port for table in BY_PORT for port in self.ports(table)), *cables):
            if (first := spelled.setdefault(port.lower(), port)) != port:
                raise InputError(
                    f"{self.origin}: the ports '{first}' and '{port}' differ only in letter case. "
                    "Spell them alike."
                )

    def _cells(self, table: str, key: str) -> Iterator[Cell]:
        """Yield the cells that a key covers."""
        parts, (chip, names) = key.split("|"), _split(table, key)
        ports = [n if chip in ("", self._chip_of.get(n)) else f"{chip}|{n}" for n in names]
        if table == "PORT_QOS_MAP":
            yield from ((port, None) for port in ports)
            return
        span = re.fullmatch(r"(\d{1,2})(?: *- *(\d{1,2}))?", parts[-1].strip())
        if len(parts) < 2 or not span or int(span[1]) > int(span[2] or span[1]):
            raise InputError(f"{self.origin}: the {table} key '{key}' is not PORT|3 or PORT|3-4.")
        for port in ports:
            for index in range(int(span[1]), int(span[2] or span[1]) + 1):
                yield port, index


def _split(table: str, key: str) -> tuple[str, list[str]]:
    """Give a key's `card|asic`, which is empty except on a chassis, and its ports."""
    chip, _, ports = (key if table == "PORT_QOS_MAP" else key.rpartition("|")[0]).rpartition("|")
    return chip, [port.strip() for port in ports.split(",")]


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


def _key(chip: str, cell: Cell) -> str:
    port = cell[0] if "|" in cell[0] or not chip else f"{chip}|{cell[0]}"
    return port if cell[1] is None else f"{port}|{cell[1]}"


def _changed(entry: Mapping[str, Any], changes: Changes) -> dict[str, Any]:
    return {field: value for field, value in {**entry, **changes}.items() if value is not None}
