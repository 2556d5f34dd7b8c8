"""Folders that several processes share. The locks are the kernel's, so they end with their holder."""

import contextlib
import fcntl
import hashlib
import json
import os
import re
import subprocess
import uuid
from collections.abc import Collection, Iterator
from pathlib import Path

from flakebot.workspaces.disk import raise_if_full


def folder_name(name: str) -> str:
    """Readable, harmless as a path, and different for different names."""
    readable = re.sub(r"[^A-Za-z0-9]+", "-", name).strip("-")[:30]
    return f"{readable}-{hashlib.sha256(name.encode()).hexdigest()[:16]}"


@contextlib.contextmanager
def hold(folder: Path, *, alone: bool = False) -> Iterator[int]:
    """Make the folder if need be, and keep `discard` from it. Yields the lock's descriptor."""
    while True:
        folder.mkdir(parents=True, exist_ok=True)
        with _locked(folder, fcntl.LOCK_EX if alone else fcntl.LOCK_SH) as lock:
            if lock is not None:
                os.utime(folder)  # The time of last use.
                yield lock
                return


def discard(folder: Path, trash: Path) -> bool:
    """Unless someone holds the folder, move it out in one step: half a build must never pass for one."""
    with _locked(folder, fcntl.LOCK_EX | fcntl.LOCK_NB) as lock:
        if lock is not None:
            folder.rename(trash / uuid.uuid4().hex)
        return lock is not None


def remove_unless_held(folder: Path) -> None:
    with _locked(folder, fcntl.LOCK_EX | fcntl.LOCK_NB) as lock:
        if lock is not None:
            remove(folder)


@contextlib.contextmanager
def _locked(folder: Path, mode: int) -> Iterator[int | None]:
    """None if the folder is taken, or was removed while we waited."""
    with contextlib.ExitStack() as stack:
        try:
            lock = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
            stack.callback(os.close, lock)
            fcntl.flock(lock, mode)
            held = os.path.samestat(os.fstat(lock), folder.stat())
        except (FileNotFoundError, BlockingIOError):
            held = False
        yield lock if held else None


def remove(folder: Path) -> None:
    # Unlike shutil, these cope with any depth. Go and tests leave folders that their owner may not write.
    if subprocess.run(["rm", "-rf", "--", folder], capture_output=True).returncode:
        subprocess.run(["chmod", "-R", "u+rwX", "--", folder], capture_output=True)
        subprocess.run(["rm", "-rf", "--", folder], capture_output=True)


def copy(source: Path, target: Path) -> None:
    """Keeps links as links, and the times by which build tools tell what is fresh."""
    command = ["cp", "-RPT", "--preserve=mode,timestamps,links", "--reflink=auto", "--"]
    done = subprocess.run([*command, source, target], capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise_if_full(target, done.stderr)
        raise OSError(done.stderr[-500:])


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def snapshot(tree: Path, within: Collection[str] | None = None) -> dict[str, int]:
    """When each file was last written; 0 for folders. Enters only folders `within`, and never a link."""
    found: dict[str, int] = {}
    folders = [""]
    while folders:
        folder = folders.pop()
        with os.scandir(tree / folder) as entries:
            for entry in entries:
                path = os.path.join(folder, entry.name)
                if not entry.is_dir(follow_symlinks=False):
                    found[path] = entry.stat(follow_symlinks=False).st_ctime_ns
                elif entry.name not in ("__pycache__", ".git"):
                    found[path] = 0
                    folders += [path] if within is None or path in within else []
    return found
