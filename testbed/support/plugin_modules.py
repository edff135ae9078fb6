"""Importing a user's plug-in, and carrying its classes into the guest.

`scenario.catalogue` loads the plug-ins that a scenario names. The guest knows no scenario, so
`contract.records` pickles the plan with `PluginPickler`, which takes along what is needed to import
each class again.
"""

import hashlib
import importlib
import inspect
import pickle
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

ENTRY_POINTS = "fabriclab.plugins"

_sources: dict[str, tuple[str, bytes]] = {}  # the path and the text of each file, by module
_roots: dict[str, str] = {}  # the folder that each installed package is imported from


def from_source(path: str, source: bytes) -> ModuleType:
    """Run a plug-in's file as a module, once for each version of its text."""
    name = "fabriclab_plugin_" + hashlib.sha256(repr((path, source)).encode()).hexdigest()[:16]
    if name not in _sources:
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = path
        exec(compile(source, path, "exec"), vars(module))
        _sources[name] = path, source
    return sys.modules[name]


def installed() -> dict[str, str]:
    """Map the name of each installed plug-in to its module, without importing any."""
    import importlib.metadata  # the guest starts sooner without it

    return {each.name: each.module for each in importlib.metadata.entry_points(group=ENTRY_POINTS)}


def from_package(module: str) -> ModuleType:
    """Import the module of an installed plug-in."""
    loaded = importlib.import_module(module)
    file = Path(str(loaded.__file__)).absolute()
    depth = module.count(".") + (file.stem == "__init__")
    _roots[module.partition(".")[0]] = str(file.parents[depth])
    return loaded


class PluginPickler(pickle.Pickler):
    """A pickler whose output can be loaded where no plug-in has been imported yet."""

    def reducer_override(self, value: Any) -> Any:
        module = value.__module__ if inspect.isclass(value) else ""
        if module in _sources:
            return _class_in_source, (*_sources[module], value.__name__)
        if root := _roots.get(module.partition(".")[0]):
            return _class_in_package, (root, module, value.__name__)
        return NotImplemented


def _class_in_source(path: str, source: bytes, name: str) -> object:
    return getattr(from_source(path, source), name)


def _class_in_package(root: str, module: str, name: str) -> object:
    if root not in sys.path:  # the guest has neither the user's PYTHONPATH nor their home
        sys.path.append(root)
    return getattr(importlib.import_module(module), name)
