"""Bringing User Mode Linux's virtual clock to the same state in every boot.

The clock is read in steps of 256 ns but kept in nanoseconds, and each timer that fires changes the
hidden remainder. So one stray wake-up moves later events by a step, which in a chaotic run acts
like another seed.

`engines.guest` calls `settle` before the lab starts.
"""

import ctypes
import time
from pathlib import Path

from testbed.linux import libc

_STEP_NS = 256
_REACHABLE_MS = Path("/proc/sys/net/ipv4/neigh/default/base_reachable_time_ms")
_SLACK_NS = Path("/proc/self/timerslack_ns")
_CLEANING_DUE_NS = 50 * 10**9
_QUIET_NS = 120 * 10**9 + 10**4  # just after a tick
_SETTLED_NS = _QUIET_NS + 8 * 10**5  # just before the next


def settle() -> None:
    """Sleep through the kernel's random timers after boot, and zero the clock's remainder.

    The kernel first cleans its ARP table at a random time, 15 to 45 s after boot, and then plans
    the next cleaning for half the reachable time later. That one is put off for days.

    The first cleaning also sets off other deferred timers. They fall back into step in the long
    idle time after it, which costs nothing.
    """
    usual = _REACHABLE_MS.read_text()
    _REACHABLE_MS.write_text(str(2**31 - 1))
    _SLACK_NS.write_text("1")
    _sleep_until(_CLEANING_DUE_NS)  # an idle kernel leaves it until something else wakes
    _sleep_until(_QUIET_NS)
    _zero_remainder()
    _sleep_until(_SETTLED_NS)
    _SLACK_NS.write_text("0")  # the default
    _REACHABLE_MS.write_text(usual)


def _zero_remainder() -> None:
    """Sleep in short laps until the clock's hidden remainder wraps round to zero.

    A timer fires 1 ns late, so a sleep of whole steps adds one to the remainder. The sleep that
    carries it over seems a step longer. All this fits between two ticks.
    """
    last = _lap()
    for _ in range(_STEP_NS):
        before, last = last, _lap()
        if last > before:
            return


def _lap() -> int:
    start = time.monotonic_ns()
    _sleep_until(start + 6 * _STEP_NS - 1)  # the slack makes it whole
    return time.monotonic_ns() - start


def _sleep_until(ns: int) -> None:
    when = (ctypes.c_int64 * 2)(*divmod(ns, 10**9))
    libc.call("clock_nanosleep", time.CLOCK_MONOTONIC, 1, when, None)
