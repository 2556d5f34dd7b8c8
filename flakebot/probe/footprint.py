"""Which of some watched paths the process has run or read."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterable
from typing import Any

UNKNOWN = "*"
"""Stands among the paths once another program has been started, whose reads cannot be seen."""
READS = {"open", "os.listdir", "os.scandir", "sqlite3.connect", "ctypes.dlopen"}
STARTS = {"subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.spawn"}
EVENTS = READS | STARTS | {"exec", "import"}


class Footprint:
    def __init__(self, tree: str, origin: str | None, watched: Iterable[str]) -> None:
        """`watched` are files and folders, relative to `tree`. A test may also reach them in its `origin`."""
        self.read: set[str] = set()
        self._trees = tuple(os.path.join(os.path.realpath(top), "") for top in (tree, origin) if top)
        self._watched = {path.rstrip("/") for path in watched}
        if self._watched:
            sys.addaudithook(self._audit)

    def _audit(self, event: str, args: tuple[Any, ...]) -> None:
        if event not in EVENTS:
            return
        if event in STARTS:
            self.read.add(UNKNOWN)
            return
        with contextlib.suppress(Exception):
            # A module that comes from cached bytecode is executed without its source being opened.
            name = args[0].co_filename if event == "exec" else args[1] if event == "import" else args[0]
            path = os.path.abspath(os.fsdecode(name))
            if path.startswith(self._trees):
                self._note(path)
                self._note(os.path.realpath(path))

    def _note(self, path: str) -> None:
        inside = next((path[len(top) :] for top in self._trees if path.startswith(top)), "")
        while inside:
            if inside in self._watched:
                self.read.add(inside)
            inside = os.path.dirname(inside)
