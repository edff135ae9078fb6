"""YAML as plain lists and dicts that remember where each entry was written.

Scalars stay text, for the models to interpret, so `no`, `1e-3` and `010` are never guessed at.
Aliases are expanded into copies. Keys are folded to lower case, except the names users choose.
"""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode

from testbed import textfile
from testbed.errors import InputError
from testbed.scenario.problems import KeyPath, Place

_NAMED = re.compile(
    r"sites|dci|workloads|(events/\d+/)?policy/(classes|domains)|sites/[^/]+/(nodes|networks)"
    r"|workloads/[^/]+/steps"
)

_MOST_BYTES = 4_000_000
_MOST_NODES = 200_000
_DEEPEST = 20


class Table(dict[str, Any]):
    def __init__(self) -> None:
        super().__init__()
        self.places: dict[str, Place] = {}

    def put(self, key: str, value: Any, place: Place) -> None:
        """Set a key. A key without a value is the same as no key."""
        if value is None:
            self.pop(key, None)
        else:
            self[key] = value
            self.places[key] = place


class Items(list[Any]):
    def __init__(self) -> None:
        super().__init__()
        self.places: list[Place] = []


def holds_names(path: KeyPath) -> bool:
    """Whether the keys of the mapping at `path` are names that users choose."""
    return bool(_NAMED.fullmatch("/".join(map(str, path))))


def fold(key: str, parent: KeyPath) -> str:
    return key if holds_names(parent) else key.lower()


def locate(tree: Any, path: KeyPath, fallback: Place) -> tuple[Place, KeyPath]:
    """The place of the deepest part of `path` that was written down, and the path to that part."""
    place = fallback
    found: list[str | int] = []
    for part in path:
        in_table = isinstance(tree, Table) and part in tree
        if in_table or (isinstance(tree, Items) and isinstance(part, int) and part < len(tree)):
            place, tree = tree.places[part], tree[part]
            found.append(part)
    return place, tuple(found)


def read(file: Path, at: KeyPath = ()) -> Table:
    """The mapping in `file`, which will sit at `at` in a scenario."""
    tree = parse(textfile.read(file, _MOST_BYTES), str(file), at, numbered=True)
    if not isinstance(tree, Table):
        cause = "it is empty" if tree is None else "it holds no keys"
        raise InputError(f"{file}:1: {cause}. A scenario or policy starts with version: 1.")
    return tree


def parse(text: str, origin: str, at: KeyPath, *, numbered: bool = False) -> Any:
    def place(line: int) -> Place:
        return Place(origin, line + 1 if numbered else None)

    if text.lstrip().startswith("{"):
        text = text.replace("\t", " ")  # JSON may be indented with tabs
    try:
        node = YAML(typ="safe", pure=True).compose(text)
    except MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        if "\t" in "".join(text.splitlines()[line : line + 1]):
            raise InputError(
                f"{place(line)}: YAML does not allow a tab here. Use spaces."
            ) from None
        raise InputError(
            f"{place(line)}: this is not valid YAML: {error.problem}. "
            "Check the indentation, brackets and quotes on this line and the one before."
        ) from None
    except (YAMLError, RecursionError, AssertionError) as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"{origin}: this is not YAML text ({cause}). Check the file.") from None
    return None if node is None else _Expander(origin, numbered).expand(node, at)


def adopt(value: Any, place: Place, at: KeyPath) -> Any:
    """Python data, in the form that `parse` returns."""
    if isinstance(value, Mapping):
        table = Table()
        for key, entry in value.items():
            name = fold(str(key), at)
            table.put(name, adopt(entry, place, (*at, name)), place)
        return table
    if isinstance(value, Sequence) and not isinstance(value, str):
        items = Items()
        items.extend(adopt(entry, place, (*at, index)) for index, entry in enumerate(value))
        items.places = [place] * len(items)
        return items
    return None if value is None else str(value)


class _Expander:
    def __init__(self, origin: str, numbered: bool) -> None:
        self._origin = origin
        self._numbered = numbered
        self._nodes = 0

    def _place(self, node: Node) -> Place:
        return Place(self._origin, node.start_mark.line + 1 if self._numbered else None)

    def expand(self, node: Node, at: KeyPath, depth: int = 0) -> Any:
        self._nodes += 1
        if self._nodes > _MOST_NODES or depth > _DEEPEST:
            raise InputError(
                f"{self._place(node)}: the file nests deeper than {_DEEPEST} levels or expands "
                f"to more than {_MOST_NODES} values. Look for an alias that repeats itself."
            )
        if isinstance(node, MappingNode):
            return self._table(node, at, depth + 1)
        if isinstance(node, SequenceNode):
            items = Items()
            for index, child in enumerate(node.value):
                items.append(self.expand(child, (*at, index), depth + 1))
                items.places.append(self._place(child))
            return items
        if str(node.tag).endswith(":null"):
            return None
        is_argument = at[:1] == ("workloads",) and at[2:3] == ("run",)
        return node.value if is_argument else node.value.strip()

    def _table(self, node: MappingNode, at: KeyPath, depth: int) -> Table:
        table = Table()
        written: dict[str, Place] = {}
        for key_node, value_node in node.value:
            place = self._place(key_node)
            if not isinstance(key_node.value, str):
                raise InputError(f"{place}: a key must be a word. Check the brackets.")
            if str(key_node.tag).endswith(":merge"):
                many = isinstance(value_node, SequenceNode)
                for source in reversed(value_node.value if many else [value_node]):
                    merged = self.expand(source, at, depth)
                    if not isinstance(merged, Table):
                        raise InputError(f"{place}: << merges only keys. Point it at a mapping.")
                    for key in (key for key in merged if key not in written):
                        table.put(key, merged[key], merged.places[key])
                continue
            key = fold(key_node.value.strip(), at)
            if key in written:
                raise InputError(
                    f"{place}: '{key}' is given twice, first at {written[key]}. Remove one."
                )
            written[key] = place
            table.put(key, self.expand(value_node, (*at, key), depth), place)
        return table
