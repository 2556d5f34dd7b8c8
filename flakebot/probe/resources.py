"""Recording the ports and paths that a test uses, and the lines that it runs around each use."""

from __future__ import annotations

import linecache
import os
import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any

from . import distribution
from .conductor import Conductor, RunTest, hookwrapper
from .distribution import PORT
from .file_changes import EVENTS, WRITES, entry_named

READS = {"os.listdir", "os.scandir", "os.stat"}
SOCKETS = {"socket.bind", "socket.connect", "socket.sendto"}
MOST_RESOURCES, MOST_LINES = 200, 5000


class ResourceWatching(Conductor):
    def install(self) -> None:
        self._uses: dict[str, dict[str, Any]] | None = None
        self._of_fixtures: dict[str, dict[str, dict[str, Any]]] = {}
        self._lines: dict[tuple[str, int], None] = {}
        self._asked_for_a_port = False
        """After a bind to port 0, a number is likely to be the free one that the system gave."""
        homes = {sys.prefix, sys.base_prefix, "/dev", "/proc", "/sys", os.environ["FLAKEBOT_BASETEMP"]}
        self._unshared = tuple(os.path.realpath(home) + os.sep for home in homes)
        self._tops = self.project.tree, self.project.temporary + os.sep
        sys.addaudithook(self._audit)
        self.context.observe(os, "stat", lambda path, **_: self._note("os.stat", (path,)))

    @hookwrapper
    def pytest_fixture_setup(self, fixturedef: Any) -> Iterator[None]:
        """Every worker sets a wide fixture up for itself, whichever of its tests comes first."""
        known = set(self._uses or ())
        yield
        if fixturedef.scope != "function":
            uses = {name: use for name, use in (self._uses or {}).items() if name not in known}
            self._of_fixtures[fixturedef.argname] = uses

    def conduct(self, item: Any, following: Any, run: RunTest) -> dict[str, Any]:
        uses = self._uses = {}
        self._lines = {}
        if self.options["lines"]:
            sys.settrace(self._trace)
        result = run(item, following, True)
        sys.settrace(None)
        self._uses = None
        for fixture in getattr(item, "fixturenames", ()):
            uses = {**self._of_fixtures.get(fixture, {}), **uses}
        result.setdefault("seen", {})["resources"] = {
            "uses": uses,
            "lines": [(self.project.relative(f), n, linecache.getline(f, n).strip()) for f, n in self._lines],
            "unit": distribution.unit(item, self.options["in_ci"]),
            "has_workers": distribution.has_workers(item.config),
        }
        return result

    def _trace(self, frame: FrameType, event: str, _: Any) -> Any:
        if len(self._lines) > MOST_LINES or not self.project.owns(frame.f_code.co_filename):
            return None
        if event == "line":
            self._lines[frame.f_code.co_filename, frame.f_lineno] = None
        return self._trace

    def _audit(self, event: str, args: tuple[Any, ...]) -> None:
        if event in EVENTS or event in SOCKETS or event in READS:
            self.context.safely(self._note, event, args)

    def _note(self, event: str, args: tuple[Any, ...]) -> None:
        if self._uses is None:
            return
        for name in self._names(event, args):
            if name not in self._uses and len(self._uses) < MOST_RESOURCES:
                self._uses[name] = {"writes": False, "site": "", "after": []}
            if use := self._uses.get(name):
                writes = self._takes(event, args)
                if (caller := self.project.caller()) and (not use["site"] or writes > use["writes"]):
                    use["site"] = self.project.site(caller)
                use["writes"] |= writes
                if len(self._lines) not in use["after"]:
                    use["after"].append(len(self._lines))

    def _takes(self, event: str, args: tuple[Any, ...]) -> bool:
        """Whether the call changes the resource, or keeps others from it."""
        if event in SOCKETS:
            return event == "socket.bind" and not self._asked_for_a_port
        if event == "open":
            return bool(args[2] & WRITES)
        return event not in READS and not (event == "os.mkdir" and os.path.isdir(args[0]))

    def _names(self, event: str, args: tuple[Any, ...]) -> Iterator[str]:
        if event in SOCKETS and isinstance(args[1], tuple):
            self._asked_for_a_port |= not args[1][1]
            yield from [f"{PORT}{args[1][1]}"] if args[1][1] else []
            return
        for at, fd in ((1, None),) if event in SOCKETS else EVENTS.get(event, ((0, None),)):
            if isinstance(args[at], int) or args[at] == ":memory:":
                continue
            path = entry_named(args[at] or ".", None if fd is None else args[fd])
            code = path.endswith((".py", ".pyc")) or "__pycache__" in path or "site-packages" in path
            # A look at a folder that is always there says nothing of what is in it.
            idle = event in ("os.stat", "os.mkdir") and any(
                top.startswith(path + os.sep) for top in self._tops
            )
            if not (code or idle or (path + os.sep).startswith(self._unshared)):
                yield self.project.shown_path(path)
