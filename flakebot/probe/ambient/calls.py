"""Where the project reads the clock, the zone or the locale, lists a folder, or makes a query."""

from __future__ import annotations

import builtins
import datetime
import io
import locale
import os
import re
import sys
import time
from collections.abc import Callable
from types import FrameType
from typing import Any

from ..project import ProjectCode
from .clock import put

CLOCK, ZONE, LOCALE, LISTINGS, ROWS = "clock", "zone", "locale", "listings", "rows"
MOST_CALLS, LONGEST_QUERY = 12, 300
COLUMNS = re.compile(r"(?i)^SELECT (?:(?! FROM ).){60,} FROM")
# What these read or list on the project's behalf does not reach its results.
BYSTANDERS = ("_pytest", "logging", "importlib", "pkgutil", "shutil", "tempfile", "linecache")
OTHER_CLOCKS = {"subprocess.Popen", "os.system", "os.posix_spawn", "socket.connect", "sqlite3.connect"}
FILE_TIMES = {"st_mtime", "st_mtime_ns", "st_ctime", "st_atime"}


class Calls:
    def __init__(self, project: ProjectCode) -> None:
        self.testing = False
        self.places: dict[str, dict[str, str]] = {}
        """For each kind of call, the last places that made it, in order, with the query if it is one."""
        self.early: set[str] = set()
        """The kinds of call that came before the test began."""
        self.reads = 0
        """Of the clock, by the test."""
        self.other_clocks = False
        """Whether the test may learn the true time: from a file, a database or another process."""
        self.drivers: set[str] = set()
        self._project = project

    def note(self, kind: str, query: str = "") -> str:
        """Returns the place, or nothing if the call is not the project's."""
        place = self._place()
        if not place:
            return ""
        known = self.places.setdefault(kind, {})
        known.pop(place, None)
        known[place] = query and COLUMNS.sub("SELECT … FROM", " ".join(query.split()))[:LONGEST_QUERY]
        if len(known) > MOST_CALLS:
            known.pop(next(iter(known)), None)
        if not self.testing:
            self.early.add(kind)
        elif kind == CLOCK:
            self.reads += 1
        return place

    def watch(self) -> None:
        """The calls that no intervention changes from inside the process."""
        self._watch(ZONE, datetime.datetime, "timestamp", lambda self: self.tzinfo is None)
        self._watch(ZONE, datetime.datetime, "astimezone", _converts_locally)
        self._watch(ZONE, datetime.datetime, "fromtimestamp", lambda _, at, tz=None: tz is None)
        self._watch(ZONE, datetime.date, "fromtimestamp")
        for name in ("localtime", "mktime", "ctime"):
            self._watch(ZONE, time, name)
        for module in (builtins, io):
            self._watch(LOCALE, module, "open", _opens_in_the_locale)
        for name in ("setlocale", "getlocale", "getdefaultlocale", "getpreferredencoding", "getencoding"):
            self._watch(LOCALE, locale, name)
        self._watch("", os, "stat", self._on_stat)
        sys.addaudithook(self._on_event)

    def _watch(self, kind: str, owner: Any, name: str, when: Callable[..., object] | None = None) -> None:
        real = vars(owner).get(name)

        def watched(real: Any, /, *args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            try:
                if when is None or when(*args, **kwargs):
                    self.note(kind)
            except (TypeError, AttributeError):
                pass  # The arguments are wrong, as the real function will say.
            return real(*args, **kwargs)

        def method(*args: Any, **kwargs: Any) -> Any:
            return watched(real, *args, **kwargs)

        if isinstance(owner, type):
            put(owner, name, classmethod(method) if name.startswith("from") else method)
        elif real:
            put(owner, name, watched.__get__(real))
            for supported in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks):
                if real in supported:
                    supported.add(getattr(owner, name))

    def _on_stat(self, *_: Any, **__: Any) -> None:
        frame: FrameType | None = sys._getframe(2)
        for _depth in range(2):
            if frame and self.testing and not FILE_TIMES.isdisjoint(frame.f_code.co_names) and self._place():
                self.other_clocks = True
            frame = frame and frame.f_back

    def _on_event(self, event: str, _: object) -> None:
        if event in OTHER_CLOCKS and self.testing:
            self.other_clocks = True

    def _place(self) -> str:
        frame: FrameType | None = sys._getframe(1)
        while frame:
            code = frame.f_code
            if code.co_filename.startswith("<doctest "):
                name = code.co_filename[len("<doctest ") :].rpartition("[")[0]
                return f"{self._project.relative(self._project.test_file)} in the doctest of {name}"
            if self._project.owns(code.co_filename):
                return self._project.site(frame)
            if code.co_name == "<module>" or str(frame.f_globals.get("__name__")).startswith(BYSTANDERS):
                return ""
            frame = frame.f_back
        return ""


def _converts_locally(moment: datetime.datetime, tz: object = None) -> bool:
    return moment.tzinfo is None or tz is None or "local" in type(tz).__name__.lower()


def _opens_in_the_locale(
    file: object, mode: str = "r", buffering: int = -1, encoding: str | None = None, *_: Any, **__: Any
) -> bool:
    return "b" not in mode and file != os.devnull and encoding in (None, "locale")
