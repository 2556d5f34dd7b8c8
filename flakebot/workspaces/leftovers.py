"""A run's temporary folder, and the removal of those whose run was killed."""

import os
import stat
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from flakebot.model.errors import UserError
from flakebot.workspaces.folders import hold, remove, remove_unless_held

PREFIX = "flakebot-copies-"


@contextmanager
def run_folder(checkout: Path) -> Iterator[Path]:
    places = (Path(name).resolve() for name in (tempfile.gettempdir(), "/tmp", "/var/tmp"))
    parent = next((place for place in places if place.is_dir() and not place.is_relative_to(checkout)), None)
    if parent is None:
        raise UserError(f"there is no folder for temporary files outside {checkout}; set TMPDIR")
    for left in parent.glob(f"{PREFIX}*"):
        with suppress(OSError):
            status = left.lstat()
            # A new and empty one may belong to a run that is just about to take its lock.
            begun = any(left.iterdir()) or time.time() - status.st_mtime > 60
            if stat.S_ISDIR(status.st_mode) and status.st_uid == os.getuid() and begun:
                remove_unless_held(left)
    folder = Path(tempfile.mkdtemp(prefix=PREFIX, dir=parent))
    with hold(folder):
        try:
            yield folder
        finally:
            remove(folder)


def cache_folder(checkout: Path) -> Path | None:
    """For what a later run can use again. None if there is no such place outside the checkout."""
    with suppress(OSError, RuntimeError):
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "flakebot").resolve()
        if not folder.is_relative_to(checkout):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            return folder if os.access(folder, os.W_OK) else None
    return None
