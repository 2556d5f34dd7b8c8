"""Starting the project's code, either directly or inside a sandbox."""

import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Protocol

Stream = int | IO[bytes]


class Launcher(Protocol):
    """Paths mean the same to flakebot and to the process that it starts."""

    @property
    def environ(self) -> Mapping[str, str]:
        """The variables that every process starts with."""

    def has(self, program: str) -> bool:
        """Whether it is on their PATH."""

    def start(
        self,
        argv: Sequence[str],
        *,
        cwd: Path,
        env: Mapping[str, str],
        stdin: Stream = subprocess.DEVNULL,
        output: Stream = subprocess.DEVNULL,
        pass_fds: Sequence[int] = (),
    ) -> subprocess.Popen[bytes]:
        """Start a process in a session of its own, with `env` added and both streams sent to `output`."""


class LocalLauncher:
    """Runs code with the user's own rights and environment."""

    @property
    def environ(self) -> Mapping[str, str]:
        return os.environ

    def has(self, program: str) -> bool:
        return shutil.which(program, path=self.environ.get("PATH")) is not None

    def start(
        self,
        argv: Sequence[str],
        *,
        cwd: Path,
        env: Mapping[str, str],
        stdin: Stream = subprocess.DEVNULL,
        output: Stream = subprocess.DEVNULL,
        pass_fds: Sequence[int] = (),
    ) -> subprocess.Popen[bytes]:
        return spawn(
            argv, cwd=cwd, environ={**os.environ, **env}, stdin=stdin, output=output, pass_fds=pass_fds
        )


def spawn(
    argv: Sequence[str],
    *,
    cwd: Path,
    environ: Mapping[str, str],
    stdin: Stream,
    output: Stream,
    pass_fds: Sequence[int],
) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        argv,
        cwd=cwd,
        env=environ,
        stdin=stdin,
        stdout=output,
        stderr=subprocess.STDOUT,
        pass_fds=pass_fds,
        start_new_session=True,
    )


def kill(process: subprocess.Popen[bytes]) -> None:
    """End a started process and its group."""
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


@dataclass(frozen=True, slots=True)
class Finished:
    status: int | None
    """None when the time ran out."""
    output: str


def run_to_end(
    launcher: Launcher,
    argv: Sequence[str],
    *,
    cwd: Path,
    env: Mapping[str, str],
    timeout: float,
    keep: int = 64 * 1024,
    stop: threading.Event | None = None,
) -> Finished:
    """Run a command, leave none of its group behind, and keep the last `keep` bytes that it printed."""
    with tempfile.TemporaryFile() as output:
        process = launcher.start(argv, cwd=cwd, env=env, output=output)
        deadline, status = time.monotonic() + timeout, None
        try:
            while status is None and time.monotonic() < deadline and not (stop and stop.is_set()):
                with contextlib.suppress(subprocess.TimeoutExpired):
                    status = process.wait(min(0.05, timeout))
        finally:
            kill(process)
        return Finished(status, tail(output, keep))


def tail(output: IO[bytes], keep: int) -> str:
    output.seek(max(0, output.seek(0, os.SEEK_END) - keep))
    return output.read(keep).decode(errors="replace")
