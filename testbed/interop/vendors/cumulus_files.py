"""Reading NVUE's `startup.yaml` and its `nv set` lines, for `vendors.cumulus`.

Only what bears on QoS and the names of ports are kept, and no error quotes the file, which may
hold passwords.
"""

import itertools
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from testbed.interop.vendors.statements import Statements, Words
from testbed.support import textfile
from testbed.support.errors import InputError

_MOST_BYTES, _MOST_STATEMENTS = 20_000_000, 500_000
_COMMAND = re.compile(r"(?im)^(?:\S+[$#] *|[ \t]*)(?:sudo +)?nv[ \t]+(set|unset)[ \t]+(.*)")
_NUMBERED = "traffic-class", "switch-priority", "dscp", "pcp"
_SECTIONS = "qos", "interface", "acl", "router", "system"
_BEARING_ON_QOS = (
    ("router", "adaptive-routing"),
    ("system", "forwarding", "packet-trim"),
    ("system", "forwarding", "ecmp-hash"),
)


def read(files: Sequence[Path]) -> Statements:
    """Read the files as one configuration, in which a later file changes the earlier ones."""
    statements = Statements(", ".join(map(str, files)))
    for file in files:
        text = textfile.read(file, _MOST_BYTES)
        commands = _of_lines(file, text) if _COMMAND.search(text) else _of_yaml(file, text)
        lines = ((sets, line) for sets, words in commands for line in _expanded(words, sets))
        for count, (sets, line) in enumerate(lines):
            if count > _MOST_STATEMENTS:
                raise InputError(f"{file}: it has too many settings. Keep only qos and interface.")
            statements.add(line) if sets else statements.remove(line)
    return statements


def _of_lines(file: Path, text: str) -> Iterator[tuple[bool, Words]]:
    for number, line in enumerate(text.splitlines(), 1):
        if not (found := _COMMAND.match(line)) or line.lstrip().startswith("#"):
            continue
        try:
            words = shlex.split(found[2], comments=True)
        except ValueError:
            if re.search(r"\bqos\b", line):
                raise InputError(f"{file}:{number}: a quotation is not closed.") from None
            words = found[2].split()[:2]  # a banner or a description goes on in the next line
        yield found[1].lower() == "set", tuple(words)


def _of_yaml(file: Path, text: str) -> Iterator[tuple[bool, Words]]:
    advice = "Use startup.yaml, or what `nv config show -o commands` prints."
    try:
        document = YAML(typ="base").load(text)
    except (YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{file}:{mark.line + 1}" if mark else file
        raise InputError(f"{where}: this is neither valid YAML nor nv commands. {advice}") from None
    parts = document if isinstance(document, list) else [document]
    parts = [part for part in parts if isinstance(part, dict)]
    trees = [(verb, p[verb]) for p in parts for verb in ("unset", "set") if verb in p]
    trees = trees or [("set", part) for part in parts if {"qos", "interface"} & part.keys()]
    if not trees:
        raise InputError(f"{file}: it has no NVUE settings. {advice}")
    for verb, tree in trees:
        for section in _SECTIONS:
            if isinstance(tree, dict) and section in tree:
                yield from ((verb == "set", words) for words in _leaves(tree[section], (section,)))


def _leaves(tree: Any, path: Words) -> Iterator[Words]:
    if isinstance(tree, dict) and tree and len(path) < textfile.DEEPEST:
        for key, inside in tree.items():
            yield from _leaves(inside, (*path, str(key)))
    elif isinstance(tree, list):
        yield from ((*path, each) for each in tree if isinstance(each, str))
    else:
        yield (*path, tree) if isinstance(tree, str) and tree not in ("", "null") else path


def _expanded(words: Words, sets: bool) -> Iterator[Words]:
    """Give a statement for each port and number in its lists and ranges, or none if it is idle."""
    if words[:1] == ("interface",) and words[1:]:
        rest = words[2:]
        if sets and rest[:1] != ("qos",):
            rest = rest[:1] * (rest[:1] == ("acl",))
        choices = [["interface"], _ports(words[1]), *([word] for word in rest)]
    elif words[:1] == ("qos",):
        before = zip(("", *words), words, strict=False)
        choices = [_numbers(word) if key in _NUMBERED else [word] for key, word in before]
    else:
        kept = next((own for own in _BEARING_ON_QOS if words[: len(own)] == own), None)
        return iter([kept] if kept else [])
    return itertools.product(*choices)


def _numbers(text: str) -> list[str]:
    """Expand `0-2,5`. Anything else is left for whoever reads it to refuse."""
    if not re.fullmatch(r"\d\d?(-\d\d?)?(,\d\d?(-\d\d?)?)*", text, re.ASCII):
        return [text]
    spans = ([int(end) for end in part.split("-")] for part in text.split(","))
    return [str(number) for span in spans for number in range(span[0], span[-1] + 1)]


def _ports(text: str) -> list[str]:
    """Expand `swp1-2s0-1,swp55,57`, in which a bare number has the letters of the name before."""
    found, letters = list[str](), ""
    for part in text.split(","):
        part = letters * part[:1].isdigit() + part
        letters = re.sub(r"\d.*", "", part)
        pieces = re.split(rf"(\d{{1,3}})-(?:{re.escape(letters)})?(\d{{1,3}})", part, maxsplit=2)
        choices = [[pieces[0]]]
        for low, high, after in zip(pieces[1::3], pieces[2::3], pieces[3::3], strict=True):
            choices += [list(map(str, range(int(low), int(high) + 1))), [after]]
        found += map("".join, itertools.product(*choices))
    return found
