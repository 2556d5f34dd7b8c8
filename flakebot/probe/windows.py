"""Finds the places at which a thread can be overtaken, and pauses threads at one of them.

Before Python 3.12, threads that were running before the test began are not paused.
"""

from __future__ import annotations

import linecache
import os
import random
import re
import sys
import threading
import time
from types import FrameType
from typing import Any

from .patching import Function, Instrument
from .slow_clock import CLOCKS

# The standard library's functions that hand work to another thread, or take it from one.
MODULES = ("/threading.py", "/queue.py", "/futures/thread.py", "/futures/_base.py", "/base_events.py")
HAND_OFFS = {
    "start", "run", "submit", "put", "get", "task_done", "set", "notify", "release", "wait", "join",
    "set_result", "result", "call_soon_threadsafe",
}  # fmt: skip
# Locks are written in C, so their calls are not seen.
LOCKING = re.compile(r"^\s*with\b.*(lock|cond|mutex|cv)|\.release\(", re.IGNORECASE)
# What a test that reads a clock itself is taken to allow, in seconds.
UNKNOWN_LIMIT = 0.02
MOST_PAUSES, MOST_EVENTS, MOST_PLACES = 100, 20_000, 400

Place = tuple[str, int, str]
"""A file, a line, and the event: before the `line`, or at a `return` from it."""


class Windows(Instrument):
    """Options, all optional. With none it only records.

    - `place`: where to pause.
    - `among`: how many places follow a hand-off, and how many do not. Each trial then picks one.
    - `seconds`: lengths for the pause, of which each trial picks one. The nth pause takes an nth of it.
    """

    def install(self) -> None:
        self._sleep, self._dice = time.sleep, random.Random(os.getpid())
        self._limits: set[float] = set()
        self.context.replace(time, "sleep", self._sleeping)
        for clock in CLOCKS:
            self.context.replace(time, clock, self._timing)

    def start(self) -> None:
        self._kinds: tuple[list[Place], list[Place]] = ([], [])
        self._threads: dict[Place, set[int]] = {}
        self._functions: dict[Place, str] = {}
        self._handed: set[int] = set()
        self._shared = threading.active_count() > 1
        self._events = self._pauses = 0
        self._seconds = self._dice.choice(self.options.get("seconds", [0]))
        self._pick, self._place = None, None
        if place := self.options.get("place"):
            self._place = (os.path.normpath(os.path.join(self.project.root, place[0])), place[1], place[2])
        elif among := self.options.get("among"):
            kind = self._dice.choice([kind for kind, count in enumerate(among) if count])
            self._pick = kind, self._dice.randint(1, among[kind])
        _trace(self._on_call)

    def finish(self) -> Any:
        _trace(None)
        after, others = ([self._described(place) for place in list(kind)] for kind in self._kinds)
        return {
            "after_hand_offs": after,
            "others": sorted(others, key=lambda place: -place["threads"]),
            "paused": self._described(self._place) if self._place and self._pauses else None,
            "in_other_threads": any(each != {threading.get_ident()} for each in list(self._threads.values())),
            "limit": min(self._limits, default=None),
        }

    def _described(self, place: Place) -> dict[str, Any]:
        return {
            "place": [self.project.relative(place[0]), *place[1:]],
            "function": self._functions.get(place, ""),
            "statement": linecache.getline(*place[:2]).strip()[:100],
            "threads": len(self._threads.get(place, ())),
        }

    def _sleeping(self, sleep: Function) -> Function:
        def noted(seconds: float) -> Any:
            self._note_limit(seconds)
            return sleep(seconds)

        return noted

    def _timing(self, clock: Function) -> Function:
        def noted() -> Any:
            if sys._getframe(1).f_code.co_filename == self.project.test_file:
                self._limits.add(UNKNOWN_LIMIT)
            return clock()

        return noted

    def _note_limit(self, seconds: object) -> None:
        """The test's own waits. A pause that outlasts one would show impatience, and not a race."""
        if (
            type(seconds) in (int, float)
            and seconds
            and threading.current_thread() is threading.main_thread()
        ):
            self._limits.add(abs(seconds))  # type: ignore[arg-type]

    def _on_call(self, frame: FrameType, event: str, arg: Any) -> Any:
        code = frame.f_code
        if self._events < MOST_EVENTS and self.project.owns(code.co_filename):
            return self._on_line
        if self._place and code.co_filename == self._place[0] and self._pauses < MOST_PAUSES:
            return self._on_line
        if code.co_name in HAND_OFFS and code.co_filename.endswith(MODULES):
            self._shared = True
            self._handed.add(threading.get_ident())
            if frame.f_back and not frame.f_back.f_code.co_filename.endswith(MODULES):
                self._note_limit(frame.f_locals.get("timeout"))
        return None

    def _on_line(self, frame: FrameType, event: str, arg: Any) -> Any:
        place = (frame.f_code.co_filename, frame.f_lineno, event)
        self._events += 1
        if self._events < MOST_EVENTS and self._shared and event != "exception":
            self._note(place, frame)
        if place == self._place and self._seconds and self._pauses < MOST_PAUSES:
            self._pauses += 1
            self._sleep(self._seconds / self._pauses)
        if self._events >= MOST_EVENTS and (not self._place or self._pauses >= MOST_PAUSES):
            sys.settrace(None)  # Nothing is left to do, and tracing slows a long test down.
        return self._on_line

    def _note(self, place: Place, frame: FrameType) -> None:
        thread = threading.get_ident()
        handed = thread in self._handed
        self._handed.discard(thread)
        if place[2] == "line" and LOCKING.search(linecache.getline(*place[:2])):
            self._handed.add(thread)
        known, kind = self._kinds[not handed], int(not handed)
        if (handed or place[2] == "line") and len(known) < MOST_PLACES and place not in known:
            known.append(place)
            self._functions[place] = frame.f_code.co_name
            if self._pick == (kind, len(known)):
                self._place = place
        self._threads.setdefault(place, set()).add(thread)


def _trace(function: Any) -> None:
    """Before Python 3.12, threads that are already running cannot be reached."""
    getattr(threading, "settrace_all_threads", threading.settrace)(function)
    sys.settrace(function)
