"""An event loop with nanosecond timers. Times count from the start of the traffic.

`lab.experiment` runs one loop, which the NICs, jobs, faults and sampler all share.
"""

import ctypes
import heapq
import itertools
import select
import socket
import time
from collections.abc import Callable
from typing import IO, Protocol

from testbed.contract.scale import NEVER
from testbed.linux import libc

_ABSOLUTE = 1


class Device(Protocol):
    """A file that must be polled before each sleep, and that notes the time of each poll."""

    def fileno(self) -> int: ...

    def now(self) -> int: ...


class Timer:
    """A one-shot timer that can be set again, moved or cancelled."""

    __slots__ = ("_loop", "callback", "time")

    def __init__(self, loop: "Loop", callback: Callable[[], None]) -> None:
        self._loop = loop
        self.callback = callback
        self.time = NEVER

    def set(self, time: int) -> None:
        """Fire at `time`, instead of at any time set before. NEVER cancels the timer."""
        if time != self.time:
            self.time = time
            if time != NEVER:
                heapq.heappush(self._loop.timers, (time, next(self._loop.order), self))


class Loop:
    """An epoll loop that calls back when a timer is due or a file is ready."""

    def __init__(self, origin: int, tolerance: int) -> None:
        """Count time from `origin` on the monotonic clock. Waking `tolerance` late does no harm."""
        self.origin = origin
        self.wall_origin = origin + time.time_ns() - time.monotonic_ns()
        """The origin on the wall clock, which is the one that stamps packets."""
        self.now = time.monotonic_ns() - origin
        self.overslept = 0
        """The total time by which timers were late, beyond the tolerance."""
        self.timers: list[tuple[int, int, Timer]] = []
        self.order = itertools.count()
        self._tolerance = tolerance
        self._epoll = select.epoll()
        self._handlers: dict[int, Callable[[], None]] = {}
        # epoll's own timeout may run 0.1% over; a timer file is exact.
        self._alarm = libc.call("timerfd_create", time.CLOCK_MONOTONIC, 0)
        self._alarm_time = NEVER
        self._alarm_setting = (ctypes.c_int64 * 4)()
        self._epoll.register(self._alarm, select.EPOLLIN | select.EPOLLET)
        self._wait: Callable[[], None] = self._wait_for_files

    def at(self, time: int, callback: Callable[[], None]) -> None:
        """Call `callback` once, at `time`."""
        Timer(self, callback).set(time)

    def watch(
        self, sock: socket.socket | IO[bytes], events: int, handler: Callable[[], None]
    ) -> None:
        """Call `handler` whenever a socket or file has one of these epoll events."""
        self._handlers[sock.fileno()] = handler
        self._epoll.register(sock, events)

    def poll_first(self, device: Device, handler: Callable[[], None]) -> None:
        """Poll the kernel's NIC on every sleep, and call `handler` when it is readable.

        That one system call posts its work, waits, and tells the time.
        """
        both, own, now = select.poll(), device.fileno(), device.now
        both.register(own, select.POLLIN)
        both.register(self._epoll, select.POLLIN)

        def wait() -> None:
            ready = both.poll()
            self.now = now()
            for file, _ in ready:
                if file == own:
                    handler()
                else:
                    self._handle(self._epoll.poll(0))

        self._wait = wait

    def rewatch(self, sock: socket.socket, events: int) -> None:
        """Change the events that a socket is watched for, or re-arm a one-shot watch."""
        self._epoll.modify(sock, events)

    def forget(self, sock: socket.socket | IO[bytes]) -> None:
        """Stop watching a socket or file."""
        del self._handlers[sock.fileno()]
        self._epoll.unregister(sock)

    def run_for(self, duration: int) -> None:
        self.now = time.monotonic_ns() - self.origin
        end = self.now + duration
        self.at(end, lambda: None)
        self.run_until(lambda: self.now >= end)

    def run_until(self, done: Callable[[], bool]) -> None:
        timers = self.timers
        while True:
            while timers and (timers[0][0] <= self.now or timers[0][0] != timers[0][2].time):
                due, _, timer = heapq.heappop(timers)
                if due == timer.time:
                    timer.time = NEVER
                    timer.callback()
            if done():
                return
            self._sleep(timers[0][0])

    def _sleep(self, until: int) -> None:
        if until != self._alarm_time:
            self._alarm_time = until
            self._alarm_setting[2], self._alarm_setting[3] = divmod(self.origin + until, 10**9)
            libc.call("timerfd_settime", self._alarm, _ABSOLUTE, self._alarm_setting, None)
        self._wait()
        if self.now - until > self._tolerance:
            self.overslept += self.now - until - self._tolerance

    def _wait_for_files(self) -> None:
        events = self._epoll.poll()
        self.now = time.monotonic_ns() - self.origin
        self._handle(events)

    def _handle(self, events: list[tuple[int, int]]) -> None:
        for fd, _ in events:
            if handler := self._handlers.get(fd):
                handler()
