"""Choosing an engine. Virtual time comes first, as a busy machine cannot change its answer.

`runner` and `cli.shell` do their work through `first_that_starts`. `batch.cache` and `cli.doctor`
try an engine beforehand.
"""

from collections.abc import Callable
from typing import TypeVar

from testbed.contract import records
from testbed.engines import base
from testbed.engines.base import Engine, NotStarted
from testbed.engines.native import Native
from testbed.engines.qemu import Qemu
from testbed.engines.uml import Uml
from testbed.support import scratch
from testbed.support.errors import RunError
from testbed.support.progress import Progress, silent

KINDS: dict[str, type[Engine]] = {kind.name: kind for kind in (Uml, Qemu, Native)}
"""The engines by name, in the order in which `auto` tries them."""

_Done = TypeVar("_Done")


def first_that_starts(
    name: str, work: Callable[[Engine], _Done], progress: Progress, passed_over: list[str]
) -> _Done:
    """Do `work` on the named engine, or for `auto` on each in turn until one has started.

    The reason why each engine did not start is appended to `passed_over`.
    """
    reasons = {}
    for each in KINDS if name == "auto" else [name]:
        try:
            engine = KINDS[each](progress)
        except RunError as error:
            reasons[each] = str(error)
        else:
            try:
                return work(engine)
            except NotStarted as error:
                reasons[each] = str(error)
        passed_over.append(f"The {each} engine was passed over. {reasons[each]}")
    listed = "".join(f"\n  {each}: {reason}" for each, reason in reasons.items())
    raise RunError(f"No engine starts here.{listed}")


def proven(progress: Progress, passed_over: list[str]) -> Engine:
    """Give the first engine that boots here, for work that must know its engine beforehand."""
    return first_that_starts("auto", booted, progress, passed_over)


def booted(engine: Engine) -> Engine:
    """Boot the engine with nothing to do, to prove that it starts, and give it back."""
    with scratch.directory() as name:
        for folder in (records.WORK, records.LOGS):
            (name / folder).mkdir()
        engine.run(name, base.memory_for(0, 0), silent, "testbed.engines.guest:idle")
    return engine
