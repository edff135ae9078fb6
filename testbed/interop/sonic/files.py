"""Reading SONiC's JSON files into tables, for `interop.sonic.config_db`.

The tables that bear on QoS are read strictly. Nothing in any other table can be an error.
"""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from testbed.support import textfile
from testbed.support.errors import InputError

GLOBAL = "global"
BY_PORT = ("PORT_QOS_MAP", "QUEUE", "BUFFER_QUEUE", "BUFFER_PG")
_WITH_FIELDS = (*BY_PORT, "SCHEDULER", "WRED_PROFILE", "BUFFER_POOL", "BUFFER_PROFILE")
_MAPS = (
    "DSCP_TO_TC_MAP",
    "DOT1P_TO_TC_MAP",
    "TC_TO_QUEUE_MAP",
    "TC_TO_PRIORITY_GROUP_MAP",
    "CABLE_LENGTH",
)
QOS_TABLES = (*_WITH_FIELDS, *_MAPS)


class _Block(dict[str, Any]):
    """A JSON object in which the last of a repeated key wins, and which still knows them all."""

    def __init__(self, pairs: textfile.Pairs) -> None:
        self.pairs = list(pairs)
        super().__init__(self.pairs)


def read_tables(file: Path) -> Iterator[tuple[str, dict[str, dict[str, Any]]]]:
    """Yield a file's tables, with names and fields in the letter case that the switch uses."""
    advice = "Use config_db.json, or a template after it is rendered."
    if not isinstance(document := textfile.read_json(file, advice, _Block), _Block):
        raise InputError(f"{file}: it holds no tables. Is this SONiC's config_db.json?")

    def keyed(value: Any, what: str, fold: Callable[[str], str]) -> dict[str, Any]:
        if not isinstance(value, _Block):
            raise InputError(f"{file}: {what} should be a block of keys, in braces.")
        return textfile.each_once(value.pairs, file, lambda key: fold(key.strip()))

    of_qos = _Block(pair for pair in document.pairs if pair[0].strip().upper() in QOS_TABLES)
    for name, table in keyed(of_qos, "it", str.upper).items():
        entries = keyed(table, name, _global if name == "PORT_QOS_MAP" else str)
        fold = str if name in _MAPS else str.lower
        yield name, {key: keyed(entry, f"{name}|{key}", fold) for key, entry in entries.items()}
    for name, table in document.items():
        if name not in of_qos and isinstance(table, dict):
            yield (
                name.strip().upper(),
                {k: dict(e) for k, e in table.items() if isinstance(e, dict)},
            )


def _global(key: str) -> str:
    return GLOBAL if key.lower() == GLOBAL else key
