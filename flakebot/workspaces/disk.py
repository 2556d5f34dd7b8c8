"""Telling a full disk, which passes, from a fault of the project's."""

import errno
import os
import re
from pathlib import Path

SIGNS = re.compile(r"No space left on device|Disk quota exceeded|database or disk is full|\bENOSPC\b")
# Below this a program may have had no room even to say why it failed.
NEXT_TO_NOTHING = 4 << 20
# An installer removes what it could not finish, so there may be room again. With more, it wrote elsewhere.
AMPLE = 16 << 30


def raise_if_full(folder: Path, said: str) -> None:
    """Call it when a program has failed, before its files are removed. `said` is what it printed."""
    disk = os.statvfs(next(path for path in (folder, *folder.parents) if os.path.exists(path)))
    free = disk.f_bavail * disk.f_frsize
    exhausted = free < NEXT_TO_NOTHING or (disk.f_files and disk.f_favail < 100)
    if exhausted or ((sign := SIGNS.search(said)) and (free < AMPLE or "quota" in sign[0])):
        raise OSError(errno.ENOSPC, "the disk is full", str(folder))
