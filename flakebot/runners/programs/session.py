"""One launched shell that runs many programs, so that a trial costs a fork and not a sandbox.

A worker's trials share one process group, which is killed after a hang and when flakebot ends. Outside the
bot's sandbox, a process that leaves the group with `setsid` escapes that.
"""

import contextlib
import fcntl
import os
import re
import select
import shlex
import socket
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

from flakebot.runners.launcher import Launcher, kill

TICK = 0.05
LIFETIME = 2.0
# Each may hold a compiler, and hundreds of megabytes with it.
MOST_KEPT = 2
KEEP = 4 * 2**20
MAX_OUTPUT = 256 * 2**20
"""A program that prints more is taken to be stuck in a loop."""
ALIVE = 1000
"""A program that is `kept` answers with this much more than its exit status would be."""
NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)

# Only flakebot holds the pipe's other end. However it dies, the read returns and the group is ended.
WATCHDOG = "ulimit -c 0; (read -r _ </dev/fd/{fd}; kill -s KILL 0) &\n"


class SessionStopped(Exception):
    """The deadline came, or the work was stopped."""


class Program(NamedTuple):
    argv: tuple[str, ...]
    cwd: Path
    env: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True, slots=True)
class ProgramResult:
    status: int | None
    """As a shell gives it. None for a hang."""
    output: str
    seconds: float
    started: bool = True
    """False if the program had been kept from an earlier run."""

    @property
    def signalled(self) -> bool:
        return self.status is not None and 128 < self.status <= 128 + 64


class ShellSession:
    """The shell starts when it is first needed, and again after a hang."""

    def __init__(
        self,
        launcher: Launcher,
        folder: Path,
        stop: threading.Event,
        deadline: float,
        core: int | None = None,
    ) -> None:
        self._launcher, self._folder, self._core = launcher, folder, core
        self._stop, self._deadline = stop, deadline
        self._shell: _Shell | None = None
        self._kept: dict[object, ShellSession] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        for each in (self, *self._kept.values()):
            each.end_processes()

    def keeping(self, key: object) -> "ShellSession":
        """A session for the one program, known by `key`, that is to be `kept` between trials."""
        key = key, self._core
        kept = self._kept.pop(key, None) or ShellSession(
            self._launcher, self._folder, self._stop, 0, self._core
        )
        kept._stop, kept._deadline = self._stop, self._deadline
        self._kept[key] = kept
        if len(self._kept) > MOST_KEPT:
            self._kept.pop(next(iter(self._kept))).close()
        return kept

    def renew(self, stop: threading.Event, deadline: float, core: int | None) -> None:
        """Serve another request. A shell is not kept for long, since it holds what tests left running."""
        if core != self._core or (self._shell and time.monotonic() - self._shell.born > LIFETIME):
            self.end_processes()
        self._stop, self._deadline, self._core = stop, deadline, core

    def end_processes(self) -> None:
        if self._shell:
            self._shell.close()
            self._shell = None

    def check(self) -> None:
        if self._stop.is_set() or time.monotonic() >= self._deadline:
            self.end_processes()
            raise SessionStopped

    def write(self, path: Path, text: str) -> None:
        """Through the shell, so that a link in the project's tree leads nowhere outside its sandbox."""
        self.run(Program(("rm", "-f"), self._folder), [str(path)])
        append = Program(("sh", "-c", 'printf %s "$2" >> "$1"', "sh"), self._folder)
        for start in range(0, len(text), 16_000):
            self.run(append, [str(path), text[start : start + 16_000]])

    def run(
        self,
        program: Program,
        args: Sequence[str] = (),
        env: Mapping[str, str] = {},
        *,
        timeout: float = float("inf"),
        keep: int = KEEP,
        progress: Path | None = None,
        startup: float = 0.0,
        kept: bool = False,
    ) -> ProgramResult:
        """`program` is sent to the shell once. Only `args` and `env` are sent for each run.

        `timeout` begins anew whenever the file `progress` grows. Until it first does, `startup` is added.

        A program that is `kept` may answer on descriptor 3 and stay. The next run then only sends it a line.
        """
        self.check()
        if self._shell and self._shell.occupied and self._shell.wait(0) is not None:
            self.end_processes()
        if self._shell is None:
            self._shell = _Shell(self._launcher, self._folder, self._core)
        shell, started = self._shell, not self._shell.occupied
        shell.begin(program, args, env, kept)
        began = time.monotonic()
        ends, size = began + startup + timeout, 0
        while (status := shell.wait(min(TICK, timeout))) is None:
            self.check()
            if progress and (grown := _size(progress)) > size:
                ends, size = time.monotonic() + timeout, grown
            if time.monotonic() >= ends or shell.printed > MAX_OUTPUT:
                break
        shell.occupied = status is not None and status >= ALIVE
        ending = ProgramResult(
            status and status % ALIVE, shell.take_output(keep), time.monotonic() - began, started
        )
        if status is None or ending.signalled or (kept and not shell.occupied):
            self.end_processes()
        return ending


class _Shell:
    def __init__(self, launcher: Launcher, folder: Path, core: int | None) -> None:
        pin = [] if core is None else ["taskset", "-c", str(core)]
        self.born = time.monotonic()
        self.occupied = False
        self._functions: dict[Program, str] = {}
        with contextlib.ExitStack() as stack, contextlib.ExitStack() as theirs:
            self._output = stack.enter_context(tempfile.TemporaryFile()).fileno()
            fcntl.fcntl(self._output, fcntl.F_SETFL, os.O_APPEND)
            # The shell reads its script from this socket and writes each status back to it.
            self._socket, far = socket.socketpair()
            stack.enter_context(self._socket)
            theirs.enter_context(far)
            watched, held = os.pipe()
            stack.callback(os.close, held)
            theirs.callback(os.close, watched)
            process = launcher.start(
                [*pin, "sh", "-s"],
                cwd=folder,
                env={},
                stdin=far.fileno(),
                output=self._output,
                pass_fds=[watched],
            )
            stack.callback(kill, process)
            self.close = stack.pop_all().close
        self._poll = select.poll()
        self._poll.register(self._socket, select.POLLIN)
        self._send(WATCHDOG.format(fd=watched))

    def begin(self, program: Program, args: Sequence[str], env: Mapping[str, str], kept: bool) -> None:
        if self.occupied:
            self._send("\n")
            return
        if program not in self._functions:
            name = self._functions[program] = f"program{len(self._functions)}"
            command = f"{_assignments(dict(program.env))}{shlex.join(program.argv)}"
            self._send(f'{name}() {{ cd {shlex.quote(str(program.cwd))} || return 127; {command} "$@"; }}\n')
        call = f"{_assignments(env)}{self._functions[program]} {shlex.join(args)}"
        self._send(f"{call} {'3<&0 ' * kept}</dev/null; echo $? >&0\n")

    def wait(self, seconds: float) -> int | None:
        if not self._poll.poll(seconds * 1000):
            return None
        try:
            return int(self._socket.recv(16))
        except (ValueError, OSError):
            return 128 + 9  # The program took the shell with it.

    @property
    def printed(self) -> int:
        return os.fstat(self._output).st_size

    def take_output(self, keep: int) -> str:
        """All of it, or its start and its end."""
        size, half = self.printed, keep // 2
        spans = [(size, 0)] if size <= keep else [(half, 0), (half, size - half)]
        output = b"\n".join(os.pread(self._output, *span) for span in spans)
        os.ftruncate(self._output, 0)
        return output.decode(errors="replace")

    def _send(self, script: str) -> None:
        with contextlib.suppress(OSError):  # It has died, which `wait` reports.
            self._socket.sendall(os.fsencode(script))


def _size(path: Path) -> int:
    with contextlib.suppress(OSError):
        return path.lstat().st_size
    return 0


def _assignments(env: Mapping[str, str]) -> str:
    """`env` costs a process, so it is used only for names that a shell cannot assign."""
    plain = [f"{name}={shlex.quote(value)} " for name, value in env.items() if NAME.fullmatch(name)]
    other = [f"{shlex.quote(f'{name}={value}')} " for name, value in env.items() if not NAME.fullmatch(name)]
    return "".join([*plain, *(["env ", *other] if other else [])])
