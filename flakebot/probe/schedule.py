"""Records the threads that a test uses, and can change how they are scheduled."""

from __future__ import annotations

import concurrent.futures
import itertools
import multiprocessing.pool
import os
import random
import sys
import threading
import time
from types import FrameType
from typing import Any

from .imports import when_imported
from .patching import Function, Instrument

# How long a thread may run alone. One that waits for another must not stop the test for good.
HEAD_START = 0.25
MOST_THREADS = 20
MOST_JITTERS = 200
# Milliseconds by which tasks are held back. They are far enough apart to decide which one ends first.
PAUSES = range(0, 36, 3)


class ThreadScheduling(Instrument):
    """Options, all optional:

    - `switch`: seconds between the interpreter's switches of thread.
    - `jitter`: pause threads at random lines of the project's code.
    - `stagger`: hold back each new thread or task by the next of these milliseconds. True draws them.
    - `serial`: let each thread or task finish before the next starts.
    - `deterministic`: ask PyTorch for deterministic algorithms.
    """

    def install(self) -> None:
        self._threads: dict[str, str] = {}
        self._submitting = False
        self._sleep = time.sleep
        self._dice = random.Random(os.getpid())
        self._jitters = 0
        self._draw_pauses()
        replace = self.context.replace
        replace(threading.Thread, "start", self._starting)
        replace(multiprocessing.process.BaseProcess, "start", self._starting)
        for pool in (concurrent.futures.ThreadPoolExecutor, concurrent.futures.ProcessPoolExecutor):
            replace(pool, "submit", self._submitted)
        if self.options.get("serial"):
            replace(concurrent.futures, "as_completed", lambda _: _in_order)
            replace(multiprocessing.pool.Pool, "imap_unordered", lambda _: multiprocessing.pool.Pool.imap)
        if "switch" in self.options:
            sys.setswitchinterval(self.options["switch"])
        if self.options.get("deterministic"):
            when_imported("torch", lambda torch: torch.use_deterministic_algorithms(True, warn_only=True))

    def start(self) -> None:
        self._threads = {}
        self._jitters = 0
        self._draw_pauses()
        for thread in threading.enumerate():
            if thread is not threading.main_thread():
                self.context.safely(
                    self._note, getattr(thread, "_target", None) or thread.run, "before the test"
                )
        if self.options.get("jitter"):
            threading.settrace(self._jitter)
            sys.settrace(self._jitter)

    def finish(self) -> Any:
        if self.options.get("jitter"):
            sys.settrace(None)
            threading.settrace(None)
        threads = [{"runs": runs, "started": started} for runs, started in self._threads.items()]
        return {"threads": threads, "pauses": self._pauses}

    def _draw_pauses(self) -> None:
        given = self.options.get("stagger", [])
        self._pauses = self._dice.sample(PAUSES, len(PAUSES)) if given is True else given
        self._turns = itertools.cycle(self._pauses)

    def _late(self, task: Function) -> Function:
        pause = next(self._turns) / 1000

        def late(*args: Any, **kwargs: Any) -> Any:
            self._sleep(pause)
            return task(*args, **kwargs)

        return late

    def _starting(self, original: Function) -> Function:
        def start(thread: Any) -> None:
            target = getattr(thread, "_target", None) or thread.run
            own = not self._submitting and not _is_pool_internal(target)
            if own:
                self.context.safely(self._note, target)
            if own and self._pauses and isinstance(thread, threading.Thread):
                thread.run = self._late(thread.run)  # type: ignore[method-assign]
            original(thread)
            if own and self.options.get("serial"):
                thread.join(HEAD_START)

        return start

    def _submitted(self, original: Function) -> Function:
        def submit(pool: Any, task: Function, /, *args: Any, **kwargs: Any) -> Any:
            self.context.safely(self._note, task)
            if self._pauses and isinstance(pool, concurrent.futures.ThreadPoolExecutor):
                task = self._late(task)
            self._submitting = True
            try:
                future = original(pool, task, *args, **kwargs)
            finally:
                self._submitting = False
            if self.options.get("serial"):
                concurrent.futures.wait([future], HEAD_START)
            return future

        return submit

    def _note(self, target: Any, started: str = "") -> None:
        code = getattr(getattr(target, "func", target), "__code__", None)
        runs = getattr(target, "__qualname__", type(target).__name__)
        if code and self.project.owns(code.co_filename):
            runs = f"{self.project.relative(code.co_filename)}:{code.co_firstlineno} in {code.co_name}"
        frame = None if started else self.project.caller()
        if len(self._threads) < MOST_THREADS:
            self._threads.setdefault(runs, self.project.site(frame) if frame else started)

    def _jitter(self, frame: FrameType, event: str, arg: Any) -> Any:
        if self._jitters >= MOST_JITTERS or not self.project.owns(frame.f_code.co_filename):
            return None
        if event == "line" and self._dice.random() < 0.2:
            self._jitters += 1
            self._sleep(self._dice.random() / 1000)
        return self._jitter


def _is_pool_internal(target: Any) -> bool:
    return str(getattr(target, "__module__", "")).startswith(("multiprocessing.queues", "concurrent"))


def _in_order(futures: Any, timeout: float | None = None) -> Any:
    for future in dict.fromkeys(futures):
        concurrent.futures.wait([future], timeout)
        yield future
