"""YAML text as a tree of nodes, within limits and quickly, for `scenario.document`.

ruamel.yaml parses the text. Its own composer has no limits, and spends most of its time on guessing
the types of scalars, which a scenario never wants.
"""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from _ruamel_yaml import CParser
from ruamel.yaml import YAML, events
from ruamel.yaml.composer import ComposerError
from ruamel.yaml.error import YAMLError

from testbed.support.textfile import DEEPEST

MOST_BYTES = 10_000_000
_MOST_NODES = 500_000
TOO_FAR = (
    f"its aliases expand to more than {_MOST_NODES:,} keys and values, {MOST_BYTES // 10**6} MB "
    f"or {DEEPEST} levels. Look for an alias that repeats itself."
)
_LONG_TEXT = 50_000
_NULLS = ("", "~", "null", "Null", "NULL")


@dataclass(slots=True)
class YamlNode:
    """One value, list or mapping, with where it stands in the text. Lines count from 0."""

    kind: Literal["text", "null", "merge", "list", "mapping"]
    value: Any
    """The text, or a list of nodes, or a list of pairs of them."""
    line: int
    start: int
    end: int
    in_brackets: bool = False


class TooMuch(Exception):
    """A document is over a limit. The arguments are the line, counted from 0, and the message."""


def documents(text: str) -> list[YamlNode]:
    """Give the top node of each document in the text. Raises TooMuch, or ruamel.yaml's errors."""
    if len(text) > _LONG_TEXT:
        # The parser in C is thirty times faster, but it refuses some of YAML 1.2.
        with contextlib.suppress(YAMLError):
            return _Composer(iter(CParser(text).get_event, None)).documents()
    return _Composer(YAML(typ="safe", pure=True).parse(text)).documents()


class _Composer:
    """Stops at a limit, before the rest of the text is parsed or any alias is expanded."""

    def __init__(self, stream: Iterator[Any]) -> None:
        self._stream, self._nodes, self._characters = stream, 0, 0
        self._anchored: dict[str, tuple[YamlNode, int, int]] = {}
        """Each anchor's node, and the number of nodes and of characters that it expands to."""

    def documents(self) -> list[YamlNode]:
        starts = (event for event in self._stream if isinstance(event, events.DocumentStartEvent))
        return [self._node(next(self._stream), 0) for _ in starts]

    def _node(self, event: Any, depth: int) -> YamlNode:
        line, form = event.start_mark.line, type(event)
        if depth > DEEPEST:
            raise TooMuch(line, f"it nests deeper than {DEEPEST} levels. Check the brackets.")
        if form is events.AliasEvent:
            return self._aliased(event)
        nodes, characters = self._nodes, self._characters
        node = YamlNode("text", "", line, event.start_mark.index, event.end_mark.index)
        if form is events.ScalarEvent:
            node.value = event.value
            self._characters += len(event.value)
            if event.value in _NULLS and (event.implicit[0] or str(event.tag).endswith(":null")):
                node.kind = "null"
            elif event.value == "<<" and not event.style:
                node.kind = "merge"
        else:
            if event.anchor:  # an alias inside its own anchor would never end
                self._anchored[event.anchor] = node, _MOST_NODES + 1, 0
            self._fill(node, event, depth + 1)
        self._nodes += 1
        if self._nodes > _MOST_NODES:
            cause = f"it has more than {_MOST_NODES:,} keys and values"
            raise TooMuch(line, f"{cause}. Write ranges and wildcards, as in east/0-63.")
        if event.anchor:
            self._anchored[event.anchor] = node, self._nodes - nodes, self._characters - characters
        return node

    def _fill(self, node: YamlNode, start: Any, depth: int) -> None:
        inside = []
        while not isinstance(event := next(self._stream), events.CollectionEndEvent):
            inside.append(self._node(event, depth))
        node.end, node.in_brackets = event.end_mark.index, bool(start.flow_style)
        if isinstance(start, events.MappingStartEvent):
            node.kind, node.value = "mapping", list(zip(inside[::2], inside[1::2], strict=True))
        else:
            node.kind, node.value = "list", inside

    def _aliased(self, event: Any) -> YamlNode:
        if event.anchor not in self._anchored:
            raise ComposerError(
                None, None, f"found undefined alias {event.anchor!r}", event.start_mark
            )
        node, nodes, characters = self._anchored[event.anchor]
        self._nodes, self._characters = self._nodes + nodes, self._characters + characters
        if self._nodes > _MOST_NODES or self._characters > MOST_BYTES:
            raise TooMuch(event.start_mark.line, TOO_FAR)
        return node
