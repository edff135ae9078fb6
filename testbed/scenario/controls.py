"""Reading the keys of a plug-in's congestion control: its name in `cc`, and its `cc_settings`.

`scenario.catalogue` calls this for each workload, and the planner gets the result from `Scenario`.
"""

import inspect
import math
from collections.abc import Callable, Collection, Mapping

from testbed.contract.congestion import CongestionControl
from testbed.contract.connections import UserControl
from testbed.scenario.problems import KeyPath, Problem, suggest
from testbed.scenario.workloads.sending import CONGESTION_CONTROLS, is_built_in
from testbed.support import units
from testbed.support.documents import Json

_READERS: dict[str, Callable[[object], float]] = {
    "s": units.time_s,
    "bytes": lambda text: units.size(text).value,
    "bps": units.rate_bps,
}


def check_names(workload: Json, plugged_in: Collection[str]) -> None:
    """Refuse a `cc`, in a workload's parsed keys or its `dci` block, that nothing defines."""
    blocks: dict[KeyPath, object] = {(): workload, ("dci",): workload.get("dci")}
    for at, block in blocks.items():
        if not (isinstance(block, dict) and isinstance(block.get("cc"), str)):
            continue
        if not is_built_in(cc := block["cc"].lower()) and cc not in plugged_in:
            transport = str(block.get("transport", workload.get("transport", "roce"))).lower()
            known = [*CONGESTION_CONTROLS.get(transport, ()), *plugged_in]
            cause = f"{transport} has no congestion control '{cc}'"
            hint = " Your own must be listed under plugins." * (transport == "roce")
            raise Problem((*at, "cc"), cause, suggest(cc, known) + hint)


def check_hooks(kind: type[CongestionControl]) -> None:
    """Raise TypeError for a hook that would never be called, or that cannot be."""
    hooks = [name for name in vars(CongestionControl) if name.startswith(("on_", "start"))]
    for name, own in inspect.getmembers(kind, inspect.isfunction):
        if name in hooks:
            expected = inspect.signature(getattr(CongestionControl, name)).parameters
            try:
                inspect.signature(own).bind(*expected)
            except TypeError:
                raise TypeError(f"{name} must take ({', '.join(expected)})") from None
        elif name.startswith("on_"):
            raise TypeError(f"{kind.__name__}.{name} is not a hook. {suggest(name, hooks)}")


def configure(
    kind: type[CongestionControl], given: Mapping[str, object], at: KeyPath
) -> UserControl:
    """Give a control with the settings of a `cc_settings` block. Raises a Problem if one is bad."""
    known, settings = dict(map(_key_and_name, _settings_of(kind))), {}
    for key, text in given.items():
        path = (*at, "cc_settings", key)
        if key not in known:
            advice = suggest(key, known) if known else "It has no settings."
            raise Problem(path, f"{kind.name} has no such setting", advice)
        read = _READERS.get(known[key].removeprefix(key)[1:], _number)
        try:
            settings[known[key]] = read(text)
        except ValueError as error:
            cause, _, advice = str(error).partition(". ")
            raise Problem(path, cause.rstrip("."), advice or "Correct it.") from None
    return UserControl(kind, settings)


def _settings_of(kind: type[CongestionControl]) -> list[str]:
    annotated = (name for each in kind.__mro__ for name in inspect.get_annotations(each))
    return [
        name
        for name in annotated
        if name not in inspect.get_annotations(CongestionControl) and name[0] != "_"
        if isinstance(getattr(kind, name, None), int | float)
    ]


def _key_and_name(name: str) -> tuple[str, str]:
    stem, _, unit = name.rpartition("_")
    return (stem if stem and unit in _READERS else name).lower(), name


def _number(text: object) -> float:
    number = units.bare(text, "Write it without a unit, as 2 or 0.25.")
    if not math.isfinite(number):
        raise ValueError(f"'{text}' is not a number. Write it as 2 or 0.25.")
    return int(number) if number.is_integer() else number
