"""The parts that a scenario may name: algorithms, workload kinds, fabrics and congestion controls.

Ours are found by looking in their folders, and a user's in the plug-ins that the scenario lists.
The loader makes a `Catalogue` before it validates a scenario, which is then read against it.
"""

import functools
import inspect
import traceback
from collections.abc import Iterable, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

import topologies
from testbed.collectives import registry
from testbed.collectives.algorithm import Algorithm
from testbed.contract.congestion import CongestionControl
from testbed.scenario import controls
from testbed.scenario.fields import keys_of
from testbed.scenario.problems import Problem, suggest
from testbed.scenario.sites import site_model
from testbed.scenario.workloads import kinds
from testbed.scenario.workloads.base import Traffic, Workload
from testbed.scenario.workloads.sending import is_built_in
from testbed.support import discovery, plugin_modules

_Part = TypeVar("_Part", bound=type)


class Catalogue:
    """The built-in algorithms, workload kinds and fabrics, with those of some plug-ins.

    Making one raises TypeError for a faulty part.
    """

    def __init__(self, *plugins: ModuleType) -> None:
        algorithms = [
            *registry.built_in().members,
            *(
                each
                for each in discovery.subclasses_in(plugins, Algorithm)
                if _is_named(each, "name")
            ),
        ]
        _by_name(
            "algorithm", ((f"{each.name}' of '{_collective(each)}", each) for each in algorithms)
        )
        self.collectives = registry.Collectives(algorithms)
        own = discovery.subclasses_in([*discovery.modules_in(kinds), *plugins], Workload)
        self.kinds: dict[str, type[Workload]] = _by_name(
            "kind", ((name, each) for each in own for name in each.kind_names(self.collectives))
        )
        sites = discovery.subclasses_in(plugins, topologies.Site)
        named = ((each.fabric, each) for each in sites if _is_named(each, "fabric"))
        self.fabrics = _by_name("fabric", [*topologies.FABRICS.items(), *named])
        self.site = site_model(*self.fabrics.values())
        plugged = discovery.subclasses_in(plugins, CongestionControl)
        self.controls = _by_name(
            "congestion control", ((each.name, each) for each in plugged if _is_named(each, "name"))
        )
        if taken := next(filter(is_built_in, self.controls), None):
            raise TypeError(f"'{taken}' is the name of a built-in congestion control")
        for each in self.controls.values():
            controls.check_hooks(each)
        self._size = sum(map(len, (algorithms, self.kinds, self.fabrics, self.controls)))

    def __len__(self) -> int:
        return self._size

    def kind_named(self, text: str) -> str:
        """Give a workload's kind in the one spelling that `kinds` would have it in."""
        return self.collectives.kind_named(text) or text.lower()

    def workload(self, data: Any) -> Workload:
        """Validate one workload's parsed keys against the model of its kind."""
        if not isinstance(data, dict):
            raise Problem((), "a workload needs keys", "Start with kind: flow or kind: all_reduce.")
        if "kind" not in data:
            raise Problem((), "'kind' is missing", suggest("", self.kinds))
        if (kind := self.kind_named(str(data["kind"]))) not in self.kinds:
            raise Problem(
                ("kind",), f"there is no kind '{data['kind']}'", suggest(kind, self.kinds)
            )
        keys = keys_of(self.kinds[kind])
        for key in (key for key in data if key not in keys and key not in keys.values()):
            if owners := [name for name, model in self.kinds.items() if key in model.model_fields]:
                cause = f"it is a key of {owners[0]}, and has no meaning for {kind}"
                own = (key for key, name in keys.items() if name not in Traffic.model_fields)
                raise Problem((key,), cause, f"Its own keys are {', '.join(own)}.")
        controls.check_names(data, self.controls)
        return self.kinds[kind].model_validate({**data, "kind": kind}, context=self.collectives)


def is_file(plugin: str) -> bool:
    """Tell a plug-in's path from the name of an installed one."""
    return plugin.lower().endswith(".py") or "/" in plugin or "\\" in plugin


def load(plugins: Sequence[str] = ()) -> Catalogue:
    """Run these plug-ins, and add their parts to ours. Raises a Problem for one that is faulty."""
    modules: list[ModuleType] = []
    for index, plugin in enumerate(plugins):
        before, path = _catalogue(*modules), ("plugins", index)
        try:
            if (module := _module(plugin, path)) in modules:
                continue
            modules.append(module)
            grown = len(_catalogue(*modules)) > len(before)
        except (Exception, SystemExit) as error:
            if isinstance(error, Problem) and error.path == path:
                raise
            raise Problem(path, _failure(plugin, error), "Correct the plug-in.") from None
        if not grown:
            cause = f"{plugin} defines no algorithm, workload kind, fabric or congestion control"
            raise Problem(path, cause, "Subclass one from testbed.plugins, and give it its name.")
    return _catalogue(*modules)


_catalogue = functools.cache(Catalogue)


def _module(plugin: str, path: tuple[str, int]) -> ModuleType:
    if is_file(plugin):
        try:
            source = Path(plugin).read_bytes()
        except OSError as error:
            raise Problem(
                path, f"cannot read {plugin}: {error.strerror}", "Check the path."
            ) from None
        return plugin_modules.from_source(plugin, source)
    if plugin not in (installed := plugin_modules.installed()):
        hint = f"{suggest(plugin, installed)} " * bool(installed)
        cause = f"no plug-in named '{plugin}' is installed"
        raise Problem(path, cause, f"{hint}Write a file's name with its .py.")
    return plugin_modules.from_package(installed[plugin])


def _failure(plugin: str, error: BaseException) -> str:
    """Describe a plug-in's error, at the last of its lines that was running."""
    lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == plugin]
    if isinstance(error, SyntaxError):
        return f"{error.filename}:{error.lineno}: {error.msg}"
    if lines:
        return f"{plugin}:{lines[-1]}: {type(error).__name__}: {error}".rstrip(".")
    return f"in {plugin}, {error}".rstrip(".")


def _is_named(part: type, attribute: str) -> bool:
    """Tell whether a class is a part that scenarios can name, and not a base for others.

    A base has no name, or is abstract and only inherits its name.
    """
    return attribute in vars(part) or (hasattr(part, attribute) and not inspect.isabstract(part))


def _collective(algorithm: type[Algorithm]) -> str:
    if not hasattr(algorithm, "collective"):
        raise TypeError(f"{algorithm.__name__} does not say which `collective` it carries out")
    return algorithm.collective


def _by_name(what: str, parts: Iterable[tuple[str, _Part]]) -> dict[str, _Part]:
    found: dict[str, _Part] = {}
    for name, part in parts:
        if missing := sorted(getattr(part, "__abstractmethods__", ())):
            raise TypeError(f"{part.__name__} lacks the method {missing[0]}()")
        if name != name.lower() or "-" in name:
            raise TypeError(f"the {what} '{name}' must be named in lower case, with _ for -")
        if found.setdefault(name, part) is not part:
            raise TypeError(f"{part.__name__} is called '{name}', and so is another {what}")
    return found
