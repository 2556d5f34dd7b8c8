"""Undoing what a trial wrote to its folder, so that the next one starts as CI's did."""

from __future__ import annotations

import contextlib
import os
import shutil
import sys
from typing import Any

WRITES = os.O_WRONLY | os.O_RDWR | os.O_CREAT
LARGEST_RESTORED = 16 << 20
# The audit events that may change a path, each with the positions of its paths and of their `dir_fd`.
EVENTS: dict[str, tuple[tuple[int, int | None], ...]] = {
    "open": ((0, None),),
    "os.mkdir": ((0, 2),),
    "os.remove": ((0, 1),),
    "os.rename": ((0, 2), (1, 3)),
    "os.symlink": ((1, 2),),
    "sqlite3.connect": ((0, None),),
}


class Litter:
    def __init__(self, *folders: str) -> None:
        self._folders = tuple(os.path.join(os.path.realpath(folder), "") for folder in folders)
        self._earlier: dict[str, bytes | None] = {}
        self._busy = False
        self._spared: tuple[str, ...] = ()
        sys.addaudithook(self._audit)

    def spare(self, folder: str) -> None:
        self._spared += (folder,)

    def undo(self) -> None:
        self._busy = True
        while self._earlier:
            path, content = self._earlier.popitem()
            folder = os.path.dirname(path)
            if os.path.realpath(folder) != folder:
                continue  # The trial has put a link there, which may lead anywhere.
            with contextlib.suppress(OSError):
                if content is not None:
                    if os.path.islink(path):
                        os.remove(path)
                    with open(path, "wb") as file:
                        file.write(content)
                elif os.path.isdir(path) and not os.path.islink(path):
                    shutil.rmtree(path)
                else:
                    os.remove(path)
        self._busy = False

    def _audit(self, event: str, args: tuple[Any, ...]) -> None:
        if event not in EVENTS or self._busy or (event == "open" and not args[2] & WRITES):
            return
        self._busy = True
        with contextlib.suppress(Exception):
            for path, folder_fd in EVENTS[event]:
                if folder_fd is None or args[folder_fd] in (None, -1):
                    self._remember(_target(event, os.fsdecode(args[path])))
        self._busy = False

    def _remember(self, path: str) -> None:
        if path in self._earlier or not path.startswith(self._folders):
            return
        if "__pycache__" in path or path.startswith(self._spared):
            return
        if os.path.islink(path):
            return
        if not os.path.lexists(path):
            self._earlier[path] = None
        elif os.path.isfile(path) and os.path.getsize(path) <= LARGEST_RESTORED:
            with open(path, "rb") as file:
                self._earlier[path] = file.read()


def _target(event: str, path: str) -> str:
    """What the event really changes. Through a link, that may lie outside the trial's folders."""
    if event in ("open", "sqlite3.connect"):
        return os.path.realpath(path)
    folder, name = os.path.split(os.path.abspath(path))
    return os.path.join(os.path.realpath(folder), name)
