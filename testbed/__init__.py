"""fabriclab's Python interface: the names in `__all__`, and those of `testbed.plugins`."""

import importlib
from typing import TYPE_CHECKING, Any

from testbed.support.errors import InputError, RunError

if TYPE_CHECKING:
    from testbed.api import (
        Result,
        change_request,
        check,
        compare,
        draw_report,
        export_perfetto,
        export_sonic,
        export_switch,
        export_tc,
        import_sonic,
        import_switch,
        nccl,
        plan_capacity,
        run,
        study,
        sweep,
        tabulate,
        trace,
        tune,
        validate,
    )

__all__ = [
    "InputError",
    "Result",
    "RunError",
    "change_request",
    "check",
    "compare",
    "draw_report",
    "export_perfetto",
    "export_sonic",
    "export_switch",
    "export_tc",
    "import_sonic",
    "import_switch",
    "nccl",
    "plan_capacity",
    "run",
    "study",
    "sweep",
    "tabulate",
    "trace",
    "tune",
    "validate",
]


def __getattr__(name: str) -> Any:
    # Loaded on first use, because the guest imports this package and needs none of it.
    if name in __all__:
        return getattr(importlib.import_module("testbed.api"), name)
    raise AttributeError(f"module 'testbed' has no attribute '{name}'")
