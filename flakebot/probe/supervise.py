"""Running work in a forked child that can be interrupted and leaves no process behind."""

from __future__ import annotations

import contextlib
import ctypes
import faulthandler
import os
import select
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from typing import NamedTuple

from . import stopping
from .channel import Channel

PR_SET_CHILD_SUBREAPER = 36
DUMP_STACK = getattr(signal, "SIGRTMAX", signal.SIGUSR2)
# How long a child may take to tear down and shut down: when it is interrupted, and when flakebot is done.
GRACE_SECONDS, LAST_GRACE_SECONDS = 2.0, 10.0


class ChildExit(NamedTuple):
    returned: str | None
    """What the work returned. None if the child died first."""
    interrupted: bool
    status: int
    stack: str


class Supervisor:
    def __init__(self, channel: Channel, interruptible: bool = True) -> None:
        """One that is not interruptible leaves requests to its child, and stops only at their end."""
        self._channel = channel
        self._events = select.POLLIN if interruptible else select.POLLHUP
        self._dump = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        if sys.platform == "linux":
            # Orphans become our children, even those that started a session of their own.
            ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        self.spare_children()

    def spare_children(self) -> None:
        """Those that exist now are no strays."""
        self._spared = _children()

    def run(self, work: Callable[[], str]) -> ChildExit:
        reader, writer = os.pipe()
        child = os.fork()
        if child == 0:
            os.close(reader)
            self._live(work, writer)
        os.close(writer)
        try:
            return self._watch(child, reader)
        finally:
            os.close(reader)
            self._sweep(child)

    def arm(self) -> None:
        """Call in the child, after whatever else may claim the fault handler."""
        faulthandler.enable(self._dump)
        faulthandler.register(DUMP_STACK, self._dump)

    def _live(self, work: Callable[[], str], writer: int) -> None:
        me, leave, write = os.getpid(), os._exit, os.write
        try:
            os.setpgid(0, 0)
            self.arm()
            stopping.stop.listen()
            returned = work()
            if os.getpid() == me:
                write(writer, returned.encode() + b"\0")
            leave(0)
        except BaseException:
            traceback.print_exc()
        finally:
            leave(70)

    def _watch(self, child: int, reader: int) -> ChildExit:
        poll = select.poll()
        poll.register(reader, select.POLLIN)
        poll.register(self._channel.requests, self._events)
        said = b""
        pause = 50
        while True:
            ready = dict(poll.poll(pause))
            if reader in ready:
                chunk = os.read(reader, 1 << 16)
                said += chunk
                if said.endswith(b"\0"):
                    os.waitpid(child, 0)
                    return ChildExit(said[:-1].decode(), False, 0, "")
                if chunk:
                    continue
                poll.unregister(reader)
                pause = 1
            ended, status = os.waitpid(child, os.WNOHANG)
            if ended:
                if select.select([reader], [], [], 0)[0]:
                    said += os.read(reader, 1 << 16)
                returned = said[:-1].decode() if said.endswith(b"\0") else None
                return ChildExit(returned, False, os.waitstatus_to_exitcode(status), self._stack())
            asked = ready.get(self._channel.requests, 0)
            if asked or (self._channel.pending and self._events == select.POLLIN):
                if not asked & select.POLLHUP:
                    os.kill(child, DUMP_STACK)
                    self._await_dump()
                _end(child, LAST_GRACE_SECONDS if asked & select.POLLHUP else GRACE_SECONDS)
                return ChildExit(None, True, 0, self._stack())

    def _await_dump(self) -> None:
        size = 0
        for _ in range(100):
            time.sleep(0.01)
            size, earlier = os.fstat(self._dump.fileno()).st_size, size
            if size and size == earlier:
                return

    def _stack(self) -> str:
        self._dump.seek(0)
        stack = self._dump.read(1 << 16).decode(errors="replace")
        self._dump.seek(0)
        self._dump.truncate()
        return stack

    def _sweep(self, child: int) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(child, signal.SIGKILL)
        while strays := _children() - self._spared:
            for stray in strays:
                with contextlib.suppress(ProcessLookupError, ChildProcessError):
                    os.kill(stray, signal.SIGKILL)
                    os.waitpid(stray, 0)


def _end(child: int, grace: float) -> None:
    os.kill(child, stopping.SIGNAL)
    deadline = time.monotonic() + grace
    while not os.waitpid(child, os.WNOHANG)[0]:
        if time.monotonic() > deadline:
            os.kill(child, signal.SIGKILL)
        time.sleep(0.001)


def _children() -> set[int]:
    if sys.platform != "linux":
        return set()
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return set()
    found = set()
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{pid}/stat", "rb") as stat:
            if int(stat.read().rpartition(b")")[2].split()[1]) == os.getpid():
                found.add(int(pid))
    return found
