"""Loading a scenario from a file and the command line's overrides, and writing it back as YAML.

The CLI, `api`, `runner` and `batch` all start from a `Draft`, which reports each mistake with its
file and line.
"""

import contextlib
import copy
import io
import os
import re
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap

from testbed.scenario import bundled, catalogue, document
from testbed.scenario.catalogue import Catalogue
from testbed.scenario.document import Items, KeyBlock
from testbed.scenario.fields import Model
from testbed.scenario.model import Scenario
from testbed.scenario.policy import Policy
from testbed.scenario.problems import KeyPath, Place, Problem, suggest
from testbed.support.errors import InputError
from testbed.support.units import comma_in

File = str | os.PathLike[str]
Source = File | Mapping[str, Any]

_FIFO = {"classes": {"default": {"dscp": 0}}}
_MOST_REPORTED = 8


class Draft:
    """A scenario with its policy loaded and its overrides applied, not yet checked."""

    def __init__(
        self,
        source: Source,
        overrides: Mapping[str, object] | None = None,
        policy: Source | None = None,
        seed: int | None = None,
        varied: Container[str] = (),
    ) -> None:
        """Read a scenario, and apply the policy, overrides and seed that were given for it.

        `varied` names the overrides that came from a sweep's axes, for its messages.
        """
        self._varied = varied
        self.name = "scenario" if isinstance(source, Mapping) else Path(source).stem
        if isinstance(source, Mapping):
            self._start, folder = Place("scenario"), Path()
            self._tree: KeyBlock = document.adopt(source, self._start, ())
        else:
            self._start, folder = Place(str(source), 1), Path(source).parent
            self._tree = document.read(Path(source))

        if not isinstance(overrides or {}, Mapping):
            raise InputError("set must be a dict, as in set={'dci.metro.distance': '40km'}.")
        changes = dict(overrides or {})
        self._load_later_policies(folder)
        self._spell_out_scale()
        self._home = folder
        for key in [key for key in changes if key.strip().lower() == "policy"]:
            self._override(key, changes.pop(key))
            folder = Path()
        if policy is not None:
            value = policy if isinstance(policy, Mapping) else os.fspath(policy)
            place = Place("--policy")
            self._tree.put("policy", document.adopt(value, place, ("policy",)), place)
            folder = Path()
        self._load_policy(folder)
        for key, change in changes.items():
            self._override(key, change)
            self._load_later_policies(Path())
        self._anchor_plugins()
        if seed is not None:
            self._tree.put("seed", str(seed), Place("--seed"))

    @property
    def plugins(self) -> list[str]:
        """The plug-ins that it lists, with absolute paths. Asking does not run them."""
        written = self._tree.get("plugins")
        return (
            [each for each in written if isinstance(each, str)]
            if isinstance(written, Items)
            else []
        )

    @cached_property
    def catalogue(self) -> Catalogue:
        """The algorithms, workload kinds and fabrics that it may name. Asking runs its plug-ins."""
        with self.blame():
            return catalogue.load(self.plugins)

    @property
    def has_events(self) -> bool:
        return bool(self._tree.get("events"))

    def workload_kinds(self) -> dict[str, str]:
        """Give each workload's `kind` as it was written, by the workload's name."""
        written = self._tree.get("workloads")
        entries = written.items() if isinstance(written, KeyBlock) else ()
        return {name: str(keys.get("kind")) for name, keys in entries if isinstance(keys, KeyBlock)}

    def reduced_to(self, name: str, keys: Mapping[str, str | None], shrink: int) -> "Draft":
        """Make a copy with no events and only this workload, which gets these keys."""
        draft = copy.deepcopy(self)
        tree, workloads = draft._tree, KeyBlock()
        own = tree["workloads"][name] if name in self.workload_kinds() else KeyBlock()
        for key, value in keys.items():
            own.put(key, value, own.places.get(key, self._start))
        workloads.put(name, own, self._start)
        tree.put("workloads", workloads, self._start)
        for key in ("events", "detection", "warmup"):
            tree.pop(key, None)
        draft._override("scale.shrink", shrink)
        return draft

    def changed(self, overrides: Mapping[str, object]) -> "Draft":
        """Make a copy with more overrides."""
        draft = copy.deepcopy(self)
        for key, value in overrides.items():
            draft._override(key, value)
        return draft

    def as_written(self) -> str:
        """Write the keys that were given as YAML, with any policy inline and without defaults."""

        def plain(node: object) -> object:
            if isinstance(node, dict):
                return {key: plain(value) for key, value in node.items()}
            if isinstance(node, list):
                return list(map(plain, node))
            return (
                int(node) if isinstance(node, str) and re.fullmatch(r"0|[1-9]\d*", node) else node
            )

        self._anchor_paths()
        given = {key: plain(value) for key, value in self._tree.items()}
        return _yaml(
            {key: value for key, value in given.items() if (key, value) != ("policy", _FIFO)}
        )

    def validate(self) -> Scenario:
        """Check the draft and give its scenario. Raises an InputError that lists the mistakes."""
        self._anchor_paths()
        try:
            return Scenario.model_validate(self._tree, context=self.catalogue)
        except ValidationError as error:
            messages = dict.fromkeys(filter(None, map(self._explain, error.errors())))
            raise InputError("\n".join(list(messages)[:_MOST_REPORTED])) from None

    @contextlib.contextmanager
    def blame(self) -> Iterator[None]:
        """Give a Problem found after validation its file and line."""
        try:
            yield
        except Problem as problem:
            raise InputError(self._message(problem.path, str(problem))) from None

    def _load_policy(self, folder: Path) -> None:
        if "policy" not in self._tree:
            self._tree.put("policy", document.adopt(_FIFO, self._start, ("policy",)), self._start)
        self._read_policy(self._tree, ("policy",), folder)

    def _absolute(self, written: str, place: Place) -> str:
        """A path in a file is relative to that file, and one in a flag to the current directory."""
        with contextlib.suppress(ValueError):  # a model refuses what no path can hold
            return os.path.realpath((self._home if place.line else Path()) / written)
        return written

    def _anchor_plugins(self) -> None:
        if isinstance(written := self._tree.get("plugins"), str):
            place = self._tree.places["plugins"]
            self._tree.put(
                "plugins", written := document.adopt([written], place, ("plugins",)), place
            )
        for index, plugin in enumerate(written if isinstance(written, Items) else ()):
            if isinstance(plugin, str) and catalogue.is_file(plugin):
                assert isinstance(written, Items)
                written[index] = self._absolute(plugin.replace("\\", "/"), written.places[index])

    def _anchor_paths(self) -> None:
        """Make the paths of other files absolute, so that it means the same anywhere."""
        sites = self._tree.get("sites")
        for site in sites.values() if isinstance(sites, KeyBlock) else ():
            if isinstance(site, KeyBlock) and isinstance(file := site.get("links"), str):
                place = site.places["links"]
                site.put("links", self._absolute(file.replace("\\", "/"), place), place)
        for name, kind in self.workload_kinds().items():
            model = self.catalogue.kinds.get(self.catalogue.kind_named(kind))
            keys = self._tree["workloads"][name]
            for key, default in model.path_keys.items() if model else ():
                place = keys.places[key] if key in keys else self._start
                written = keys.get(key, default)
                if isinstance(written, str) and model and model.is_path(written):
                    keys.put(key, self._absolute(written, place), place)
                for index, each in enumerate(written if isinstance(written, Items) else ()):
                    written[index] = self._absolute(each, place) if isinstance(each, str) else each

    def _load_later_policies(self, folder: Path) -> None:
        events = self._tree.get("events")
        for index, event in enumerate(events if isinstance(events, Items) else ()):
            if isinstance(event, KeyBlock):
                self._read_policy(event, ("events", index, "policy"), folder)

    def _read_policy(self, holder: KeyBlock, at: KeyPath, folder: Path) -> None:
        """Replace the path under a `policy` key with what that file holds."""
        if not isinstance(written := holder.get("policy"), str):
            return
        file = folder / written
        if written in bundled.POLICIES and not file.is_file():
            file = Path(bundled.policy_beside(folder, written))
        if not os.path.lexists(file):
            file = folder / written.replace("\\", "/")
        if not os.path.lexists(file):
            nearby = file.parent.glob("*.y*ml") if os.path.lexists(file.parent) else ()
            hint = suggest(file.name, sorted(near.name for near in nearby))
            hint = hint if hint.startswith("Did") else "Check the path."
            raise InputError(self._message(at, f"there is no file {file}. {hint}"))
        holder.put("policy", document.read(file, at), Place(str(file), 1))

    def _override(self, key: str, value: object) -> None:
        place = Place(f"{'--vary' if key in self._varied else '--set'} {key}={value}")
        path: KeyPath = ()
        table: Any = self._tree
        *parents, last = (part.strip() for part in key.split("."))
        for part in parents:
            entry = document.fold(part, path)
            if isinstance(table, Items):
                if entry not in map(str, range(len(table))):
                    raise InputError(
                        f"{place}: {_dotted(path)} has {len(table)} entries. Count them from 0."
                    )
                path, table = (*path, int(entry)), table[int(entry)]
            elif isinstance(table, KeyBlock):
                if entry not in table:
                    if document.holds_names(path):
                        raise InputError(f"{place}: there is no '{entry}'. {suggest(entry, table)}")
                    table.put(entry, KeyBlock(), place)
                path, table = (*path, entry), table[entry]
        if not isinstance(table, KeyBlock):
            raise InputError(f"{place}: {_dotted(path)} has no keys inside it. Set it as a whole.")
        last = document.fold(last, path)
        if isinstance(value, str):
            if not value.strip():
                raise InputError(f"{place}: the value is missing. Write null to remove a key.")
            parsed = document.parse(value, place.origin, (*path, last))
        else:
            parsed = document.adopt(value, place, (*path, last))
        if parsed is None and last not in table:
            raise InputError(f"{place}: there is no '{last}' to remove. {suggest(last, table)}")
        table.put(last, parsed, place)
        self._spell_out_scale()

    def _spell_out_scale(self) -> None:
        """Turn `scale: auto` into a block, so that `--set` can add to it."""
        if isinstance(word := self._tree.get("scale"), str) and word.lower() == "auto":
            place = self._tree.places["scale"]
            self._tree.put("scale", document.adopt({"auto": True}, place, ("scale",)), place)

    def _message(self, path: KeyPath, text: str) -> str:
        place, found = document.locate(self._tree, path, self._start)
        return f"{place}: {_dotted(found)}: {text}" if found else f"{place}: {text}"

    def _explain(self, error: ErrorDetails) -> str | None:
        path, context = error["loc"], error.get("ctx", {})
        if isinstance(cause := context.get("error"), Problem):
            return self._message((*path, *cause.path), str(cause))
        if cause is not None:
            return self._message(path, str(cause))
        if error["type"] == "missing":
            key = str(path[-1])
            return self._message(path, f"'{key}' is missing. Add it, as in {key}: {_example(key)}")
        if error["type"] == "literal_error":
            if isinstance(error["input"], dict) and "literal[" in str(path[-1]):
                return None  # the other member of the union has the better complaint
            hint = suggest(str(error["input"]), re.findall(r"'(\w+)'", context["expected"]))
            return self._message(path, f"'{error['input']}' is not one of the choices. {hint}")
        return self._message(path, _reworded(error))


def in_turn(*overrides: Mapping[str, object] | None) -> dict[str, object]:
    """Merge sets of overrides, in an order that lets the later ones win."""
    joined: dict[str, object] = {}
    for key, value in (entry for each in overrides for entry in (each or {}).items()):
        joined.pop(key, None)
        joined[key] = value
    return joined


def repeated(keys: Iterable[str]) -> str | None:
    """Find a dotted key that is there twice, however it is spelled."""
    return next((key for key, n in Counter(map(document.fold_dotted, keys)).items() if n > 1), None)


def is_a_scenario(source: Source) -> bool:
    """Tell a scenario from a policy, and from text that names no file."""
    if isinstance(source, Mapping):
        return "sites" in source
    return os.path.isfile(source) and "sites" in document.read(Path(source), ("policy",))  # noqa: PTH113


def read_policy(source: Source) -> Policy:
    """Load and check a policy by itself."""
    return around_policy(source).validate().policy


def around_policy(source: Source, overrides: Mapping[str, object] | None = None) -> Draft:
    """Wrap a policy in the smallest scenario, so that its mistakes are reported as usual."""
    smallest = {
        "version": 1,
        "sites": {"site": {"fabric": "single", "servers": 2, "nic": "1Gbps"}},
        "workloads": {"none": {"kind": "all_reduce", "size": "1MB"}},
    }
    return Draft(smallest, overrides, source)


def dump(scenario: Scenario) -> str:
    """Write a scenario as YAML that loads to the same thing, with policy and defaults inline."""
    return _yaml(scenario.model_dump(mode="json", by_alias=True, exclude_none=True))


def dump_policy(policy: Policy) -> str:
    """Write a policy as a file of its own, with a line for each class."""
    keys = _whole(policy.model_dump(mode="json", by_alias=True, exclude_none=True))
    for name, entry in keys["classes"].items():
        keys["classes"][name] = CommentedMap(entry)
        keys["classes"][name].fa.set_flow_style()
    return _yaml(keys, width=1000)


def in_one_line(value: object) -> str:
    """Write a key's value as `--set` takes it."""
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.default_flow_style, yaml.width = True, 10**9
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    if isinstance(value, dict):
        yaml.dump(_whole(value), text)
        return text.getvalue().strip()
    yaml.dump([_whole(value)], text)  # by itself, a single value would get an end marker
    return text.getvalue().strip()[1:-1]


def _whole(value: Any) -> Any:
    """Write 50.0 as 50, at any depth."""
    if isinstance(value, dict):
        return {key: _whole(each) for key, each in value.items()}
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _yaml(keys: object, width: int = 100) -> str:
    yaml = YAML()
    yaml.width = width
    text = io.StringIO()
    yaml.dump(keys, text)
    return text.getvalue()


def _dotted(path: KeyPath) -> str:
    return ".".join(map(str, path))


def _example(key: str) -> str:
    models: list[type[BaseModel]] = [Model]
    for model in models:
        models.extend(model.__subclasses__())
        for name, field in model.model_fields.items():
            if (field.alias or name) == key and field.examples:
                return str(field.examples[0])
    return "..."


def _reworded(error: ErrorDetails) -> str:
    kind, context = error["type"], error.get("ctx", {})
    shown = f"'{error['input']}'" if isinstance(error["input"], str) else "this"
    if kind in ("model_type", "dict_type"):
        return f"{shown} should be a block of keys. Write it as {{key: value, ...}}."
    if kind == "list_type":
        return f"{shown} should be a list. Write it as [one, two]."
    if kind == "string_type" and error["input"] is None:
        return "this is empty. Write a value, in quotes if it is the word null."
    if kind == "string_type":
        return "this should be a single value. Remove the brackets."
    if kind in ("int_parsing", "float_parsing") and (complaint := comma_in(error["input"])):
        return complaint
    if kind.startswith("int_"):
        return f"{shown} is not a whole number. Write digits only, without a unit."
    if kind.startswith(("float_", "finite_")):
        return f"{shown} is not a number. Write one such as 2 or 1.5, without a unit."
    if kind.startswith("bool_"):
        return f"{shown} is neither true nor false. Write one of the two."
    if kind == "too_short":
        return f"it has too few entries. Give at least {context['min_length']}."
    if kind == "too_long":
        return f"it has too many entries. Give at most {context['max_length']}."
    return f"{shown} is out of range. {error['msg'].replace('Input should be', 'Make it')}."
