"""Gives a test more time: clocks run slower, and the test's own thread waits longer.

Other threads sleep as before, so a race between them is not changed.
"""

from __future__ import annotations

import multiprocessing.process
import queue
import subprocess
import threading
import time
from typing import Any

from .patching import Function, Instrument

CLOCKS = ("time", "monotonic", "perf_counter", "time_ns", "monotonic_ns", "perf_counter_ns")
MOST_SITES = 10


class ClockSlowing(Instrument):
    """The option is the factor. At 1 it only records where the project reads a clock or waits."""

    def install(self) -> None:
        self._sites: dict[str, None] = {}
        replace = self.context.replace
        for clock in CLOCKS:
            replace(time, clock, self._slowed)
        for module, name in ((threading, "_time"), (queue, "time"), (subprocess, "_time")):
            setattr(module, name, time.monotonic)
        replace(time, "sleep", lambda original: self._longer(original, 0))
        for owner, name in (
            (threading.Condition, "wait"),
            (threading.Thread, "join"),
            (multiprocessing.process.BaseProcess, "join"),
        ):
            replace(owner, name, lambda original: self._longer(original, 1))

    def start(self) -> None:
        self._sites = {}

    def finish(self) -> Any:
        return list(self._sites)

    def _slowed(self, clock: Function) -> Function:
        origin = clock()

        def read() -> Any:
            frame = self.project.direct_caller()
            if self.project.owns(frame.f_code.co_filename) or "asyncio" in frame.f_code.co_filename:
                self.context.safely(self._note)
            return origin + type(origin)((clock() - origin) / self.options)

        return read

    def _longer(self, wait: Function, position: int) -> Function:
        def longer(*args: Any, **kwargs: Any) -> Any:
            seconds = args[position] if len(args) > position else kwargs.get("timeout")
            if not seconds or threading.current_thread() is not threading.main_thread():
                return wait(*args, **kwargs)
            self.context.safely(self._note)
            return wait(*args[:position], seconds * self.options)

        return longer

    def _note(self) -> None:
        frame = self.project.caller()
        if frame and len(self._sites) < MOST_SITES:
            self._sites[self.project.site(frame)] = None
