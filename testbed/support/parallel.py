"""Doing several runs at once. Each is a guest process, so a thread to watch it is enough.

`batch.cache`, `evidence.claims.suite` and `interop.nccl_tests.sweep` call this.
"""

import os
import threading
from collections.abc import Callable, Hashable, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import TypeVar

from testbed.support.progress import Progress

_Key = TypeVar("_Key", bound=Hashable)
_Outcome = TypeVar("_Outcome")

_MOST_AT_ONCE = 8


def run_all(
    tasks: Mapping[_Key, Callable[[Progress], _Outcome]], stage: str, progress: Progress
) -> dict[_Key, _Outcome]:
    """Run the tasks, at most one for each processor, and give their outcomes under their keys.

    An interrupt or an exception stops every task at its next report of progress.
    """
    stopping = threading.Event()

    def heed(stage: str, fraction: float | None) -> None:
        if stopping.is_set():
            raise KeyboardInterrupt

    outcomes = {}
    with ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), _MOST_AT_ONCE)) as pool:
        try:
            futures = {pool.submit(task, heed): key for key, task in tasks.items()}
            progress(stage, 0)
            for future in as_completed(futures):
                outcomes[futures[future]] = future.result()
                progress(stage, len(outcomes) / len(tasks))
        finally:
            stopping.set()
            pool.shutdown(cancel_futures=True)
    return outcomes
