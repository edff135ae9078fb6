"""YAML as plain lists and dicts that remember where each entry was written.

Scalars stay text, for the models to interpret, so `no`, `1e-3` and `010` are never guessed at.
Aliases are expanded into copies. Keys are folded to lower case, except the names users choose.

`scenario.load` reads scenarios and policies with this, and sweeps and lessons use it too.
"""

import functools
import itertools
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ruamel.yaml.error import MarkedYAMLError, YAMLError

from testbed.scenario import composer
from testbed.scenario.composer import TooMuch, YamlNode
from testbed.scenario.problems import KeyPath, Place
from testbed.support import textfile
from testbed.support.errors import InputError
from testbed.support.textfile import DEEPEST
from testbed.support.units import comma_in

_NAMED = re.compile(
    r"sites|dci|workloads|(events/\d+/)?policy/(classes|domains)|sites/[^/]+/(nodes|networks)"
    r"|workloads/[^/]+/steps"
)

_COLON = re.compile(r"\s*:")


class KeyBlock(dict[str, Any]):
    """A YAML mapping that remembers where each key was written."""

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
    """A YAML list that remembers where each item was written."""

    def __init__(self) -> None:
        super().__init__()
        self.places: list[Place] = []


def holds_names(path: KeyPath) -> bool:
    """Tell whether the keys of the mapping at `path` are names that users choose."""
    return bool(_NAMED.fullmatch("/".join(map(str, path))))


def fold(key: str, parent: KeyPath) -> str:
    """Put a key in lower case, unless the mapping at `parent` holds names that users choose."""
    return key if holds_names(parent) else key.lower()


def fold_dotted(key: str) -> str:
    """Give the canonical spelling of a dotted key, with each of its parts folded."""
    path: tuple[str, ...] = ()
    for part in key.split("."):
        path = (*path, fold(part.strip(), path))
    return ".".join(path)


def locate(tree: Any, path: KeyPath, fallback: Place) -> tuple[Place, KeyPath]:
    """Find the deepest part of `path` that was written down, and give its place and its path."""
    place = fallback
    found: list[str | int] = []
    for part in path:
        in_table = isinstance(tree, KeyBlock) and part in tree
        if in_table or (isinstance(tree, Items) and isinstance(part, int) and part < len(tree)):
            place, tree = tree.places[part], tree[part]
            found.append(part)
    return place, tuple(found)


def read(file: Path, at: KeyPath = ()) -> KeyBlock:
    """Read the mapping in `file`, which will sit at the path `at` in a scenario."""
    tree = parse(textfile.read(file, composer.MOST_BYTES), str(file), at, numbered=True)
    if not isinstance(tree, KeyBlock):
        cause = "it is empty" if tree is None else "it holds no keys"
        raise InputError(f"{file}:1: {cause}. A scenario or policy starts with version: 1.")
    return tree


def parse(text: str, origin: str, at: KeyPath, *, numbered: bool = False) -> Any:
    """Parse YAML text that will sit at `at`. With `numbered`, its places have line numbers."""

    @functools.cache
    def place(line: int) -> Place:
        return Place(origin, line + 1 if numbered else None)

    if text.lstrip().startswith("{"):
        text = text.replace("\t", " ")  # JSON may be indented with tabs
    try:
        nodes = [node for node in composer.documents(text) if node.end > node.start]
        if nodes[1:]:
            at_line = place(nodes[1].line)
            raise InputError(f"{at_line}: a second document begins here. Keep one in each file.")
        node = nodes[0] if nodes else None
        return None if node is None else _Expander(text, place).expand(node, at)
    except TooMuch as excess:
        raise InputError(f"{place(excess.args[0])}: {excess.args[1]}") from None
    except MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        if "\t" in "".join(text.split("\n")[line : line + 1]):
            raise InputError(
                f"{place(line)}: YAML does not allow a tab here. Use spaces."
            ) from None
        raise InputError(
            f"{place(line)}: this is not valid YAML: {error.problem}. "
            "Check the indentation, brackets and quotes on this line and the one before."
        ) from None
    except (YAMLError, AssertionError, ValueError, OverflowError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{origin}: this is not YAML text ({cause}). Check the file.") from None


def adopt(value: Any, place: Place, at: KeyPath) -> Any:
    """Convert Python data to the form that `parse` returns."""
    if len(at) > DEEPEST:
        raise InputError(f"{place}: it nests deeper than {DEEPEST} levels. Does it hold itself?")
    if isinstance(value, Mapping):
        table = KeyBlock()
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
    def __init__(self, text: str, place_of_line: Callable[[int], Place]) -> None:
        self._text, self._place_of_line = text, place_of_line

    def _place(self, node: YamlNode) -> Place:
        return self._place_of_line(node.line)

    def expand(self, node: YamlNode, at: KeyPath, depth: int = 0) -> Any:
        if depth > DEEPEST:
            raise TooMuch(node.line, composer.TOO_FAR)
        is_argument = at[:1] == ("workloads",) and at[2:3] == ("run",)
        if node.kind == "mapping":
            return self._table(node, at, depth + 1)
        if node.kind == "list":
            for one, other in () if is_argument else itertools.pairwise(node.value):
                self._refuse_cut_number(one, other, r"\d+ ?[^\W\d]+")
            items = Items()
            for index, child in enumerate(node.value):
                items.append(self.expand(child, (*at, index), depth + 1))
                items.places.append(self._place(child))
            return items
        if node.kind == "null":
            return None
        if not (text := node.value).isascii():  # JSON escapes a rare character as two halves
            text = text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
        return text if is_argument else text.strip()

    def _refuse_cut_number(self, one: YamlNode, other: YamlNode, rest: str) -> None:
        """Inside brackets, YAML takes the comma of `1,5 ms` for the end of a value."""
        written = self._text[one.start : other.end] if other.start == one.end + 1 else ""
        if re.fullmatch(rf"\d+,{rest}", written):
            raise InputError(f"{self._place(one)}: {comma_in(written)}")

    def _refuse_bare_keys(self, node: YamlNode) -> None:
        """YAML takes the `buffer:2MB` of `{buffer:2MB}` for a key with no value."""
        before = node
        for key, value in node.value if node.in_brackets else ():
            if value.value == "" and not _COLON.match(self._text, key.end):
                self._refuse_cut_number(before, key, r"\d.*")
                word = self._text[key.start : key.end]
                raise InputError(
                    f"{self._place(key)}: '{word}' is not a key with a value. Write key: value, "
                    "with a space after the colon, and a list as [one, two]."
                )
            before = value

    def _table(self, node: YamlNode, at: KeyPath, depth: int) -> KeyBlock:
        table = KeyBlock()
        written: dict[str, Place] = {}
        self._refuse_bare_keys(node)
        named = holds_names(at)
        for key_node, value_node in node.value:
            place = self._place(key_node)
            if not isinstance(key_node.value, str):
                raise InputError(f"{place}: a key must be a word. Check the brackets.")
            key = key_node.value.strip() if named else key_node.value.strip().lower()
            if key in written:
                raise InputError(
                    f"{place}: '{key}' is given twice, first at {written[key]}. Remove one."
                )
            written[key] = place
            if key_node.kind == "merge":
                many = value_node.kind == "list"
                for source in reversed(value_node.value if many else [value_node]):
                    merged = self.expand(source, at, depth)
                    if not isinstance(merged, KeyBlock):
                        raise InputError(f"{place}: << merges only keys. Point it at a mapping.")
                    for key in (key for key in merged if key not in written):
                        table.put(key, merged[key], merged.places[key])
            else:
                table.put(key, self.expand(value_node, (*at, key), depth), place)
        return table
