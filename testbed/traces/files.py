"""Finding a job's trace files, and reading each by its content, gzipped or not.

`scenario.workloads.kinds.trace` and `interop.trace_summary` call this.
"""

import functools
import glob
import gzip
import json
import re
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import IO, cast

from testbed.support import textfile
from testbed.support.errors import InputError
from testbed.traces.recording import Recording

_ENDINGS = (".json", ".json.gz", ".et", ".et.gz")
_ADVICE = "Use a file as the PyTorch profiler or Chakra saved it."


def find(names: Iterable[str | Path]) -> list[Path]:
    """List the files that some paths, directories and patterns name, each once."""
    found: list[Path] = []
    for path in map(Path, names):
        if path.is_dir():
            own = [each for each in path.iterdir() if each.name.lower().endswith(_ENDINGS)]
            own = [each for each in own if each.is_file() and not each.name.startswith(".")]
            # Beside Chakra files, a JSON file holds their groups.
            own = [each for each in own if ".et" in each.suffixes] or own
        else:
            own = [path] if path.exists() else list(map(Path, glob.glob(str(path))))  # noqa: PTH207
        if not own:
            what = "it has no .json or .et file" if path.is_dir() else "there is no such file"
            raise InputError(f"{path}: {what}. Check the path.")
        found += sorted(own, key=_by_numbers)
    return list(dict.fromkeys(found))


def _by_numbers(file: Path) -> list[str]:
    return [word.zfill(20) for word in re.split(r"(\d+)", file.name)]


def read(file: Path) -> Recording:
    """Read one rank's file. Raises InputError if it cannot be used."""
    try:
        about = file.stat()
        return _read(file, about.st_size, about.st_mtime_ns)
    except gzip.BadGzipFile as error:
        raise InputError(f"{file}: its compression is damaged: {error}. {_ADVICE}") from None
    except OSError as error:
        raise InputError(f"{file}: cannot read it: {error.strerror}. Check the path.") from None


@functools.lru_cache(maxsize=4096)
def _read(file: Path, size: int, changed: int) -> Recording:
    """A scenario is planned several times, and its files are read once."""
    import ijson
    from google.protobuf.message import DecodeError

    from testbed.traces import chakra, kineto  # protobuf is slow to import

    with file.open("rb") as raw:
        is_packed = raw.read(2) == b"\x1f\x8b"

    def opened() -> IO[bytes]:
        return cast(IO[bytes], gzip.open(file)) if is_packed else file.open("rb")

    try:
        with opened() as stream:
            head = stream.read(256)
        text = head.decode(json.detect_encoding(head), "ignore")
        if re.match(r'\s*(\{\s*["}]|\[\s*[{\]])', text):
            return kineto.read(file, opened, head)
        with opened() as stream:
            return chakra.read(file, stream)
    except DecodeError:
        cause = "it is neither the profiler's JSON nor a whole Chakra trace"
    except (ijson.JSONError, EOFError, zlib.error) as error:
        cause = f"it is damaged or cut short ({str(error).splitlines()[0]})"
    except (LookupError, TypeError, AttributeError) as error:
        cause = f"it has an event that is not as the profiler writes it ({error!r})"
    except ValueError as error:
        cause = str(error).rstrip(".")
    raise InputError(f"{file}: {cause}. {_ADVICE}")


def read_groups(file: Path) -> dict[str, list[int]]:
    """Read the side file of a Chakra trace, which lists the ranks of each group."""
    advice = 'Write it as {"1": [0, 1, 2, 3], "2": [4, 5, 6, 7]}.'
    groups = textfile.read_json(file, advice)
    lists = groups.values() if isinstance(groups, dict) else [None]
    if not all(isinstance(own, list) and all(type(n) is int for n in own) for own in lists):
        raise InputError(f"{file}: it does not list the ranks of each group. {advice}")
    return {name: own for name, own in groups.items() if own}
