"""Reading a Junos configuration, in braces or as `set` lines, for `vendors.junos`.

No error quotes the file, which may hold passwords. The reader is our own because hier-config and
netutils keep lines as text, without lists or `apply-groups`, and ciscoconfparse2 is under the GPL.
"""

import fnmatch
import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from testbed.interop.vendors.statements import Statements, Words
from testbed.support import textfile
from testbed.support.errors import InputError

_MOST_BYTES, _MOST_WORDS = 20_000_000, 60
_TOKEN = re.compile(r'"(?:\\.|[^"\\])*"|/\*.*?\*/|#[^\n]*|[{};\[\]]|[^\s{};\[\]"]+|"', re.DOTALL)
_COMMAND = re.compile(r"(?m)^[ \t]*(set|delete|deactivate)[ \t]+(.*[^;{\s])[ \t]*$")
_SECTIONS = "class-of-service", "interfaces", "forwarding-options", "firewall", "apply-groups"
_ADVICE = "Use what `show configuration` prints, with or without `| display set`."


def read(files: Sequence[Path]) -> Statements:
    """Read the files as one configuration, with what it inherits from its groups."""
    own = Statements(", ".join(map(str, files)))
    for file in files:
        text = textfile.read(file, _MOST_BYTES)
        in_braces = re.search(r"(?m)^[ \t]*[a-z][\w :-]*(?<!:) \{", text)
        if not (in_braces or _COMMAND.search(text)):
            raise InputError(f"{file}: it has no Junos statements. {_ADVICE}")
        for verb, words in _of_braces(file, text) if in_braces else _of_commands(text):
            if verb != "set":
                own.remove(words)
            elif {*(words[2:3] if words[0] == "groups" else words[:1])} & {*_SECTIONS}:
                own.add(words[:_MOST_WORDS])
    lines = [line for line in own if line[0] != "groups"]
    kept = (line for line in lines if "apply-groups" not in line)
    return Statements(own.origin, [*_inherited(own, lines), *kept])


def _of_commands(text: str) -> Iterator[tuple[str, Words]]:
    for found in _COMMAND.finditer(text):
        tokens = [each for each in _TOKEN.findall(found[2]) if not _is_comment(each)]
        yield from ((found[1], words) for words in _each_of_the_list(tokens) if words)


def _of_braces(file: Path, text: str) -> Iterator[tuple[str, Words]]:
    blocks: list[list[str]] = []
    tokens: list[str] = []
    text = re.sub(r"(?m)^(\S+@\S+[>#] .*|\[edit.*\]|\{\w+:?\d*\}(\[edit.*\])?)$", "", text)
    for found in _TOKEN.finditer(text):
        if _is_comment(token := found[0]):
            continue
        if token == '"' or (token == "}" and not blocks) or len(blocks) > _MOST_WORDS:
            line = text.count("\n", 0, found.start()) + 1
            raise InputError(f"{file}:{line}: its braces or quotes do not match. {_ADVICE}")
        if token == "{":
            blocks, tokens = [*blocks, tokens], []
        elif token == "}":
            blocks, tokens = blocks[:-1], []
        elif token == ";":
            whole, tokens = [*itertools.chain(*blocks), *tokens], []
            if "inactive:" not in whole:
                plain = [each for each in whole if each not in ("protect:", "replace:")]
                yield from (("set", words) for words in _each_of_the_list(plain) if words)
        else:
            tokens.append(token)
    if blocks:
        raise InputError(f"{file}: it ends inside a block. Is it cut short?")


def _is_comment(token: str) -> bool:
    return token.startswith(("#", "/*"))


def _each_of_the_list(tokens: list[str]) -> list[Words]:
    """Give a statement for each member of a list in brackets, or the one if it has none."""
    words = [re.sub(r"\\(.)", r"\1", each[1:-1]) if each[0] == '"' else each for each in tokens]
    if "[" not in tokens or "]" not in tokens:
        return [tuple(words)]
    start, end = tokens.index("["), tokens.index("]")
    return [(*words[:start], member, *words[end + 1 :]) for member in words[start + 1 : end]]


def _inherited(own: Statements, lines: list[Words]) -> Iterator[Words]:
    """Yield the applied groups' statements, the weakest first. `<et-*>` is a pattern of names."""
    applied = [(line[:-2], line[-1]) for line in lines if line[-2:-1] == ("apply-groups",)]
    applied.reverse()  # at one place the first listed is the strongest, and a deeper place wins
    for place, group in sorted(applied, key=lambda each: len(each[0])):
        for line in own.under("groups", group):
            found: list[Words] = [()]
            for word in line:
                if re.fullmatch(r"<.*>", word):
                    names = ((path, name) for path in found for name in own.names(*path))
                    found = [(*p, n) for p, n in names if fnmatch.fnmatchcase(n, word[1:-1])]
                else:
                    found = [(*path, word) for path in found]
            yield from (words for words in found if words[: len(place)] == place)
