"""The experiments and policies that ship with fabriclab, by name.

The CLI, `api` and `scenario.load` look names up here.
"""

import itertools
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import experiments
from testbed.scenario.problems import suggest
from testbed.support.errors import InputError

_Given = TypeVar("_Given", bound=str | os.PathLike[str] | Mapping[str, Any] | None)

_HOME, _HERE = Path(experiments.__file__).parent, Path()
EXPERIMENTS = {file.stem: file for file in sorted(_HOME.glob("*.yaml"))}
STUDIES = {file.parent.name: file.parent for file in sorted(_HOME.glob("studies/*/scenario.yaml"))}
LESSONS = sorted(file.parent.name for file in _HOME.glob("lessons/*/lesson.yaml"))
POLICIES = {file.stem: file for file in sorted(_HOME.glob("policies/*.yaml"))}


def scenario(given: _Given) -> _Given | Path:
    """Give the file that an experiment's name stands for. Anything else is returned as it is."""
    return _find(given, EXPERIMENTS, "experiment", _HERE, "")


def policy(given: _Given) -> _Given | Path:
    """Give the file that a policy's name stands for. Anything else is returned as it is."""
    return policy_beside(_HERE, given)


def policy_beside(folder: Path, given: _Given) -> _Given | Path:
    """Give the file that a policy's name stands for, preferring a copy in `folder` to ours."""
    return _find(given, POLICIES, "policy", folder, "", "policies/")


def _is_file(path: str | Path) -> bool:
    """Tell whether a path is a file or a pipe. Text that is no valid path gives False."""
    return os.path.exists(path) and not os.path.isdir(path)  # noqa: PTH110, PTH112


def _find(
    given: _Given, known: Mapping[str, Path], what: str, folder: Path, *homes: str
) -> _Given | Path:
    name = str(given) if isinstance(given, str | Path) else ""
    if not re.fullmatch(r"[\w-]+", name) or _is_file(folder / name):
        return given
    files = (folder / f"{home}{name}{end}" for home in homes for end in (".yaml", ".yml"))
    if own := next(filter(_is_file, files), None):
        return own
    if name not in known:
        raise InputError(f"{name}: there is no such file or bundled {what}. {suggest(name, known)}")
    return known[name]


def headline(file: Path) -> str:
    """Give the first sentence of a file's opening comment."""
    lines = file.read_text(encoding="utf-8").splitlines()
    comment = " ".join(line[2:] for line in itertools.takewhile(lambda t: t[:2] == "# ", lines))
    return re.split(r"(?<=[.?]) ", comment)[0]


def copy(name: str, folder: Path) -> dict[Path, bool]:
    """Copy a bundled experiment or policy into `folder`, with the files that it mentions.

    The result says of each file whether it was written.
    """
    known = EXPERIMENTS | POLICIES
    if name not in known:
        raise InputError(f"--copy: nothing is bundled as '{name}'. {suggest(name, known)}")
    text = known[name].read_text(encoding="utf-8")
    mentioned = re.findall(r"policies/([\w-]+)\.yaml", text)
    programs = (_HOME / each for each in re.findall(r"\w+\.py", text))
    written: dict[Path, bool] = {}
    for file in dict.fromkeys([known[name], *(POLICIES[each] for each in mentioned), *programs]):
        target = folder / file.relative_to(_HOME)
        written[target] = not os.path.lexists(target)
        if written[target]:
            try:
                target.parent.mkdir(parents=True, exist_ok=True)
                with target.open("xb") as stream:
                    stream.write(file.read_bytes())
            except OSError as error:
                raise InputError(f"{target}: cannot write it: {error.strerror}.") from error
        elif file == known[name]:
            raise InputError(f"{target} exists, and fabriclab never overwrites. Use another --out.")
    return written
