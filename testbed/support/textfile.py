"""Reading a text or JSON file, whatever encoding and line endings it was saved with.

`scenario.document` and the readers in `interop` use it for users' files, and `results.directory`
and `report.run` for saved runs.
"""

import codecs
import json
import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NoReturn

from testbed.support.documents import Json
from testbed.support.errors import InputError

DEEPEST = 20
"""The most levels of nesting that a YAML or JSON file may have."""

_MOST_JSON_BYTES = 100_000_000
Pairs = Iterable[tuple[str, Any]]


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error("fabriclab.cp1252", _as_windows_1252)


def read(file: Path, most_bytes: int) -> str:
    """Read a file as text with Unix line endings. Raise InputError if unreadable or too large."""
    try:
        with file.open("rb") as stream:
            size = os.fstat(stream.fileno()).st_size  # a pipe's is 0
            data = stream.read(most_bytes + 1) if size <= most_bytes else b""
    except OSError as error:
        raise InputError(f"{file}: cannot read it: {error.strerror}. Check the path.") from error
    except ValueError:
        raise InputError(f"{str(file)!r} cannot be a file's name. Check the path.") from None
    if max(size, len(data)) > most_bytes:
        raise InputError(
            f"{file}: it is larger than {most_bytes // 10**6} MB. "
            "Check that it is the right file, and remove what is not needed."
        )
    text = data.decode(json.detect_encoding(data), "fabriclab.cp1252")
    # Text pasted from a page brings no-break spaces, and DOS editors end a file with Ctrl-Z.
    return re.sub(r"\r\n?", "\n", text).replace("\u00a0", " ").rstrip("\x1a")


def read_json(file: Path, advice: str, block: Callable[[Pairs], Json] | None = None) -> Any:
    """Parse a JSON file strictly. `advice` ends the error message if it is not valid JSON.

    `block` makes a dict of each object's pairs. The default refuses keys that contradict.
    """
    return parse_json(read(file, _MOST_JSON_BYTES), file, advice, block)


def parse_json(
    text: str, file: Path, advice: str, block: Callable[[Pairs], Json] | None = None
) -> Any:
    """Parse the text that was read from `file`, as `read_json` does."""

    def refuse(word: str) -> NoReturn:
        raise InputError(f"{file}: this is not JSON, which has no {word}. {advice}")

    try:
        document = json.loads(
            text,
            object_pairs_hook=block or (lambda pairs: each_once(pairs, file)),
            parse_constant=refuse,
        )
    except json.JSONDecodeError as error:
        cause = f"this is not JSON: {error.msg.removesuffix(' at')} at column {error.colno}"
        raise InputError(f"{file}:{error.lineno}: {cause}. {advice}") from None
    except ValueError:
        raise InputError(f"{file}: it holds a number of thousands of digits. {advice}") from None
    except RecursionError:
        pass
    else:
        if not _deeper_than(DEEPEST, document):
            return document
    raise InputError(f"{file}: it nests deeper than {DEEPEST} levels. {advice}")


def each_once(pairs: Pairs, file: Path, fold: Callable[[str], str] = str) -> Json:
    """Make a dict of `pairs`, refusing a key that is repeated with a different value.

    Keys pass through `fold` first, which may make their letter case uniform.
    """
    found: dict[str, Any] = {}
    for key, value in pairs:
        if (first := found.setdefault(fold(key), value)) is not value and first != value:
            raise InputError(f"{file}: '{key}' is given twice, with different values. Remove one.")
    return found


def _deeper_than(levels: int, value: Any) -> bool:
    if not isinstance(value, dict | list):
        return False
    inside = value.values() if isinstance(value, dict) else value
    return not levels or any(_deeper_than(levels - 1, each) for each in inside)
