"""Finding parts by looking in a folder, so that a new part needs no entry in any list.

`collectives.registry`, `scenario.catalogue` and `lab.scheduling` call this to find the collective
algorithms, the workload kinds and the lab's jobs.
"""

import importlib
import inspect
import pkgutil
from collections.abc import Iterable
from types import ModuleType
from typing import Any


def modules_in(package: ModuleType) -> list[ModuleType]:
    """Import every module of a package, in the order of their names."""
    found = pkgutil.iter_modules(package.__path__, f"{package.__name__}.")
    return [importlib.import_module(name) for name in sorted(each.name for each in found)]


def subclasses_in(modules: Iterable[ModuleType], base: type) -> list[Any]:
    """List the subclasses of `base` that these modules define, leaving out `_Private` ones."""
    return [
        member
        for module in modules
        for name, member in vars(module).items()
        if inspect.isclass(member) and issubclass(member, base) and not name.startswith("_")
        if f"{member.__module__}.".startswith(f"{module.__name__}.")
    ]
