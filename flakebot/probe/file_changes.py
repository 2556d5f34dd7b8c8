"""Undoing what a trial did to its folder, so that the next one starts as CI's did."""

from __future__ import annotations

import contextlib
import functools
import os
import shutil
import stat
import sys
from collections.abc import Callable, Iterator
from typing import Any

# A link into this folder stands for a large file of the user's.
SHARED_VARIABLE = "FLAKEBOT_SHARED"
# The user's checkout, where no overlay protects it.
UNGUARDED_VARIABLE = "FLAKEBOT_UNGUARDED"

WRITES = os.O_WRONLY | os.O_RDWR | os.O_CREAT
LARGEST_IN_MEMORY = 16 << 20
# The audit events that change a path, each with the positions of its paths and of their `dir_fd`.
EVENTS: dict[str, tuple[tuple[int, int | None], ...]] = {
    "open": ((0, None),),
    "os.chmod": ((0, 2),),
    "os.link": ((1, 3),),
    "os.mkdir": ((0, 2),),
    "os.remove": ((0, 1),),
    "os.rename": ((0, 2), (1, 3)),
    "os.rmdir": ((0, 1),),
    "os.symlink": ((1, 2),),
    "os.truncate": ((0, None),),
    "os.utime": ((0, 3),),
    "sqlite3.connect": ((0, None),),
}
# These follow a link. The others act on the link itself.
IN_PLACE = ("open", "os.chmod", "os.truncate", "os.utime", "sqlite3.connect")


class FileChanges:
    """Sees what Python does in this process. Each change is noted with its undoing, and undone last first."""

    def __init__(self, *folders: str) -> None:
        self._folders = tuple(os.path.join(os.path.realpath(folder), "") for folder in folders)
        self._steps: list[tuple[str, Callable[[], object]]] = []
        self.paths: dict[str, bool] = {}
        """Those that have been changed, each with whether it existed before."""
        self._noted: set[str] = set()
        self._fresh: set[str] = set()
        """What the trial itself made. Nothing in it needs to be remembered."""
        self._busy = False
        self._spared: tuple[str, ...] = ()
        shared, unguarded = os.environ.get(SHARED_VARIABLE), os.environ.get(UNGUARDED_VARIABLE)
        self._shared = (shared + os.sep,) if shared else ()
        self._unguarded = (unguarded + os.sep,) if unguarded else ()
        sys.addaudithook(self._audit)

    def spare(self, folder: str) -> None:
        self._spared += (folder,)

    @contextlib.contextmanager
    def keeping(self) -> Iterator[None]:
        """The changes so far are not undone before the end of this."""
        kept, self._steps = self._steps, []
        self.undo()
        try:
            yield
        finally:
            self._steps[:0] = kept

    def undo(self) -> None:
        self._busy = True
        while self._steps:
            path, step = self._steps.pop()
            # Where the trial has put a link for a folder, it may lead anywhere.
            if _direct(path):
                with contextlib.suppress(OSError):
                    step()
        self.paths = {}
        self._noted.clear()
        self._fresh.clear()
        self._busy = False

    def undo_one(self, path: str) -> None:
        steps, self._steps = self._steps, [step for step in self._steps if step[0] == path]
        self.undo()
        self._steps = steps

    def remember(self, path: str) -> None:
        """For a path that another process may change."""
        if self._watched(path):
            self._remember(path, again=False, deep=True)

    def accept(self, paths: set[str]) -> None:
        """These changes stay. Later ones to the same paths, or inside them, are noted."""
        self._steps = [step for step in self._steps if step[0] not in paths]
        self.paths = {path: existed for path, existed in self.paths.items() if path not in paths}
        self._noted -= paths
        self._fresh.clear()

    def _audit(self, event: str, args: tuple[Any, ...]) -> None:
        if event not in EVENTS or self._busy or (event == "open" and not args[2] & WRITES):
            return
        self._busy, paths = True, []
        with contextlib.suppress(Exception):
            paths = [entry_named(args[at], None if fd is None else args[fd]) for at, fd in EVENTS[event]]
            if event in IN_PLACE:
                paths = [self._followed(paths[0], emptied=event == "open" and args[2] & os.O_TRUNC)]
            self._note(event, paths)
        self._busy = False
        for path in paths:
            if path.startswith(self._unguarded) and not _harmless(event, path):
                # A failure would be ours, and the same on both commits.
                _skip(f"it would change {path} in your checkout, and no overlay is here")

    def _watched(self, path: str) -> bool:
        return (
            path.startswith(self._folders) and "__pycache__" not in path and not path.startswith(self._spared)
        )

    def _is_fresh(self, path: str) -> bool:
        while len(path) > 1 and path not in self._fresh:
            path = os.path.dirname(path)
        return path in self._fresh

    def _followed(self, path: str, emptied: bool) -> str:
        """What a write really changes. A link to a large file of the user's first becomes a copy of it."""
        for _ in range(40):
            if not os.path.islink(path):
                break
            text = os.readlink(path)
            if not (text.startswith(self._shared) and path.startswith(self._folders)):
                path = entry_named(os.path.join(os.path.dirname(path), text), None)
                continue
            self._steps.append((path, functools.partial(_share_again, path, text)))
            self._noted.add(path)
            os.remove(path)
            shutil.copyfile(os.devnull if emptied else text, path)
            shutil.copystat(text, path)
        return path

    def _note(self, event: str, paths: list[str]) -> None:
        moves_ours = event == "os.rename" and os.path.lexists(paths[0]) and not self._is_fresh(paths[0])
        if moves_ours and all(map(self._watched, paths)):
            # Moving it back costs nothing, whatever it holds.
            self._remember(paths[1], again=True)
            self.paths.setdefault(paths[0], True)
            self._steps.append((paths[0], functools.partial(_move_back, *paths)))
            self._noted.clear()
            self._fresh.clear()
            return
        for path in filter(self._watched, paths):
            self._remember(
                path, again=event not in IN_PLACE, deep=event == "os.rename", kept=event in IN_PLACE
            )

    def _remember(self, path: str, again: bool, deep: bool = False, kept: bool = False) -> None:
        """`kept` says that the file itself is about to be changed, and not just its name."""
        if (path in self._noted and not again) or self._is_fresh(path):
            return
        self._noted.add(path)
        self.paths.setdefault(path, os.path.lexists(path))
        step: Callable[[], object]
        if not os.path.lexists(path):
            self._fresh.add(path)
            step = functools.partial(_clear, path)
        elif stat.S_ISLNK((status := os.lstat(path)).st_mode):
            step = functools.partial(_put_link, path, os.readlink(path))
        elif stat.S_ISDIR(status.st_mode):
            for name in os.listdir(path) if deep else ():
                self._remember(os.path.join(path, name), again=True, deep=True)
            step = functools.partial(_put_folder, path, status)
        elif not stat.S_ISREG(status.st_mode):
            return
        elif status.st_size <= LARGEST_IN_MEMORY:
            with open(path, "rb") as file:
                step = functools.partial(_put_file, path, status, file.read())
        elif kept:
            step = functools.partial(self._after_large_write, path, status)
        else:
            step = functools.partial(_put_large_file, path, status, os.open(path, os.O_RDONLY))
        self._steps.append((path, step))

    def _after_large_write(self, path: str, status: os.stat_result) -> None:
        """The checkout has what it held, if it came from there."""
        for shared in self._shared:
            original = shared + path[len(self._folders[0]) :]
            if path.startswith(self._folders[0]) and _stamp(os.stat(original)) == _stamp(status):
                _share_again(path, original)


def _skip(reason: str) -> None:
    if f"{__package__}.session" in sys.modules:
        sys.modules["pytest"].skip(reason)
    raise sys.modules["unittest"].SkipTest(reason)


def _harmless(event: str, path: str) -> bool:
    return "__pycache__" in path or (event == "os.mkdir" and os.path.exists(path))


def entry_named(path: Any, folder_fd: int | None) -> str:
    """The entry that a call names, by a path with no link above it."""
    name = os.fsdecode(path)
    if folder_fd not in (None, -1):
        name = os.path.join(_folder_of(folder_fd), name)
    folder, last = os.path.split(name.rstrip(os.sep))
    return os.path.normpath(os.path.join(os.path.realpath(folder), last))


def _folder_of(fd: Any) -> str:
    if sys.platform == "darwin":
        import fcntl

        return os.fsdecode(fcntl.fcntl(fd, fcntl.F_GETPATH, bytes(1024)).rstrip(b"\0"))
    return os.readlink(f"/proc/self/fd/{fd}")


def _direct(path: str) -> bool:
    return os.path.realpath(os.path.dirname(path)) == os.path.dirname(path)


def _stamp(status: os.stat_result) -> tuple[int, int]:
    return status.st_size, status.st_mtime_ns


def _clear(path: str) -> None:
    if os.path.isdir(path) and not os.path.islink(path):
        shutil.rmtree(path)
    elif os.path.lexists(path):
        os.remove(path)


def _move_back(source: str, target: str) -> None:
    if _direct(target) and not os.path.lexists(source):
        os.rename(target, source)


def _share_again(path: str, original: str) -> None:
    """A copy that is unchanged stays, so a test that only reads a large database pays for it once."""
    status = os.stat(original)
    if os.path.islink(path) or not os.path.exists(path) or _stamp(os.stat(path)) != _stamp(status):
        _put_link(path, original)
        if os.environ.get(UNGUARDED_VARIABLE):  # The repro will write there too, with no probe to step in.
            os.remove(path)
            shutil.copy2(original, path)
    else:
        _put_status(path, status)


def _put_link(path: str, text: str) -> None:
    _clear(path)
    os.symlink(text, path)


def _put_folder(path: str, status: os.stat_result) -> None:
    if os.path.islink(path) or not os.path.isdir(path):
        _clear(path)
        os.mkdir(path)
    os.chmod(path, stat.S_IMODE(status.st_mode))


def _put_file(path: str, status: os.stat_result, content: bytes) -> None:
    """In place if it is still the same file, which the process may hold open."""
    if not _same(path, status) or not os.access(path, os.W_OK):
        _clear(path)
    with open(path, "wb") as file:
        file.write(content)
    _put_status(path, status)


def _put_large_file(path: str, status: os.stat_result, fd: int) -> None:
    with open(fd, "rb") as old:
        if not _same(path, status):
            _clear(path)
            with open(path, "wb") as new:
                shutil.copyfileobj(old, new)
            _put_status(path, status)


def _same(path: str, status: os.stat_result) -> bool:
    """A link may have been given the number of a file that was deleted."""
    return os.path.isfile(path) and not os.path.islink(path) and os.path.samestat(os.stat(path), status)


def _put_status(path: str, status: os.stat_result) -> None:
    os.chmod(path, stat.S_IMODE(status.st_mode))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
