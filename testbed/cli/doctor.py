"""The verb `doctor`, which checks that the engines work here. `cli.main` registers it."""

from testbed.cli import console
from testbed.support.errors import RunError


def doctor() -> None:
    """Start each engine, and say how to fix those that do not work."""
    from testbed.engines import choice

    working = []
    for name, kind in choice.KINDS.items():
        with console.progress() as progress:
            try:
                engine = choice.booted(kind(progress))
            except RunError as error:
                verdict, style = f"does not work. {error}", "yellow"
            else:
                working.append(name)
                verdict, style = f"works, on {engine.kernel}.", "green"
                if not engine.has_exact_clock:
                    verdict += " It has no nanosecond clock, so its runs are dilated."
                try:
                    engine.module(progress)
                except RunError as error:
                    verdict += (
                        " It has only the Python NIC and stock queues, so no pools, PFC or WRED. "
                        f"{error}"
                    )
        console.say(f"{name}: {verdict}", style)
    if not working:
        raise RunError("No engine works here. `fabriclab plan` and `learn --recorded` need none.")
    console.say(f"Runs use {working[0]}, unless --engine names another.")
