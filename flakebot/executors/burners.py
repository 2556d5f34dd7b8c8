"""CPU burners."""

import os
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from flakebot.runners.shell import BURNER


@contextmanager
def burners(count: int, cores: Sequence[int] = ()) -> Iterator[None]:
    """`count` busy loops on each of `cores`, or free to roam. They end even if flakebot is killed."""
    running: list[subprocess.Popen[bytes]] = []
    try:
        places: Sequence[int | None] = cores or [None]
        for core in [*places] * count:
            # A session each, because Linux shares a core out by session before it does by process.
            argv = ["sh", "-c", BURNER, str(os.getpid())]
            quiet = subprocess.DEVNULL
            running.append(subprocess.Popen(argv, env={}, stdout=quiet, stderr=quiet, start_new_session=True))
            if core is not None:
                os.sched_setaffinity(running[-1].pid, {core})
        yield
    finally:
        for burner in running:
            burner.kill()
        for burner in running:
            burner.wait()
