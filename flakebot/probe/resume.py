"""Many trials from the state that one run of the earlier tests left behind."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable


def forked(trials: int) -> int:
    """How many of the trials run in forks. The rest follow in the process itself.

    Each fork starts from the very state that CI had, where a repeat may have cleaned it up. But a fork
    has none of the threads that earlier tests left running.
    """
    return trials // 2 if threading.active_count() > 1 or "torch" in sys.modules else trials - 1


def in_fork(trial: Callable[[], None]) -> None:
    """If the fork dies, this process does too, and the trial is reported as a crash."""
    child = os.fork()
    if child == 0:
        status = 70
        try:
            if torch := sys.modules.get("torch"):
                torch.set_num_threads(1)  # OpenMP's pool would wait for ever for its threads.
            trial()
            status = 0
        finally:
            os._exit(status)
    if status := os.waitpid(child, 0)[1]:
        os._exit(os.waitstatus_to_exitcode(status) % 256)
