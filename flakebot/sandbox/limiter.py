"""A process beside the bot that holds sandboxes to their limits, and ends them when the bot is gone.

The kernel's limits are not enough. Those on memory count one process and its reserved addresses, which
CUDA and Go take by the gigabyte; the one on processes exempts root; and cgroups need rights that an
ordinary user lacks. This file runs as a script, with the standard library alone.
"""

import contextlib
import json
import os
import re
import resource
import select
import signal
import socket
import sys
import time
from dataclasses import dataclass
from pathlib import Path

GIB = 1024**3
PERIOD = 0.05
LONGEST_START = 30
SPARE_PROCESSES = 16
"""The kernel's limit sits this far above ours, so that a sandbox that hits it is stopped and told why."""
FIGURE = re.compile(rb"^(Threads|Rss(?:Anon|Shmem)|VmSwap|Pss_(?:Anon|Shmem)|SwapPss):\s*(\d+)", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Limits:
    """For each started process, together with all that it starts."""

    seconds: float = 6 * 3600
    memory: int = 8 * GIB
    """Bytes, with the files in /tmp and /dev/shm."""
    processes: int = 2048
    """Threads count too."""
    output: int = GIB // 4
    file_size: int = 8 * GIB


class Cell:
    """A process group, and the sandbox in it unless the operator opted out."""

    def __init__(self, order: bytes, fds: list[int]) -> None:
        fields = json.loads(order)
        self.group: int = fields["group"]
        self.limits = Limits(**fields["limits"])
        self.started = time.monotonic()
        self.fds = dict(zip(fields["fds"], fds, strict=True))
        """`info` and `gate` until the sandbox starts, then `init` and `root`; `output` if that is a file."""
        self.info = b""
        self.init = 0

    def admit(self) -> None:
        """bubblewrap names its first process, which then waits at the gate while we bind it."""
        if more := os.read(self.fds["info"], 4096):
            self.info += more
            return
        os.close(self.fds.pop("info"))
        try:
            self.init = json.loads(self.info)["child-pid"]
            self.fds["init"] = os.open(f"/proc/{self.init}", os.O_RDONLY)
            self._bind()
        except (json.JSONDecodeError, ProcessLookupError, FileNotFoundError):
            pass  # bubblewrap gave up, and says why itself.
        except OSError as error:
            self.stop(f"its limits could not be set: {error}")
        os.close(self.fds.pop("gate"))

    def _bind(self) -> None:
        for kind, most in (
            (resource.RLIMIT_NPROC, self.limits.processes + SPARE_PROCESSES),
            (resource.RLIMIT_FSIZE, self.limits.file_size),
            (resource.RLIMIT_CORE, 0),
        ):
            allowed = resource.getrlimit(kind)[1]
            limit = most if allowed == resource.RLIM_INFINITY else min(most, allowed)
            resource.prlimit(self.init, kind, (limit, limit))
        # If the machine runs short all the same, the kernel should take a sandbox and not the bot.
        with contextlib.suppress(PermissionError):
            Path(f"/proc/{self.init}/oom_score_adj").write_text("1000")

    def alive(self) -> bool:
        try:
            if "init" in self.fds:
                # A process that ends gives up its memory before its mounts, so this is the first sign.
                return b"\nVmRSS:" in _read("status", self.fds["init"])
            os.killpg(self.group, 0)
        except OSError:
            return False
        return True

    def breach(self) -> str | None:
        limits, age = self.limits, time.monotonic() - self.started
        if age > limits.seconds:
            return f"it ran past the time limit of {limits.seconds:g} s"
        if "output" in self.fds and os.fstat(self.fds["output"]).st_size > limits.output:
            return f"it printed past the output limit of {limits.output / 1024**2:g} MiB"
        if (root := self._root()) is None:
            return "its processes could not be watched" if age > LONGEST_START else None
        pids = _pids(root)
        usage = [_figures(root, pid, "status") for pid in pids[: limits.processes]]
        if max(len(pids), sum(one.get(b"Threads", 0) for one in usage)) > limits.processes:
            return f"it passed the limit of {limits.processes} processes and threads"
        if _memory(root, usage) > limits.memory:
            # Forks share pages. Counting each page once is slow, so it waits until it matters.
            exact = [_figures(root, pid, "smaps_rollup") or _figures(root, pid, "status") for pid in pids]
            if _memory(root, exact) > limits.memory:
                return f"it passed the memory limit of {limits.memory / 1024**2:g} MiB"
        return None

    def _root(self) -> int | None:
        """The sandbox's own `/`, once bubblewrap has built it."""
        if "root" not in self.fds and "init" in self.fds:
            with contextlib.suppress(OSError):
                if os.stat("root/proc/1", dir_fd=self.fds["init"]).st_dev != os.stat("/proc").st_dev:
                    self.fds["root"] = os.open("root", os.O_RDONLY, dir_fd=self.fds["init"])
        return self.fds.get("root")

    def stop(self, reason: str | None = None) -> None:
        with contextlib.suppress(OSError):
            if reason and "output" in self.fds:
                os.write(self.fds["output"], f"\nflakebot: the sandbox was stopped: {reason}\n".encode())
        with contextlib.suppress(OSError):
            if self.init and self.alive():
                os.kill(self.init, signal.SIGKILL)  # The kernel ends the rest of its namespace.
        with contextlib.suppress(OSError):
            os.killpg(self.group, signal.SIGKILL)

    def watch(self) -> bool:
        """False once there is nothing left to watch."""
        if "info" in self.fds:
            return True
        if self.alive():
            try:
                reason = self.breach() if self.init else None
            except OSError as error:
                reason = f"it could not be watched: {error}" if self.alive() else None
            if reason is None:
                return True
            self.stop(reason)
        for fd in self.fds.values():
            os.close(fd)
        return False


def _read(path: str, folder: int) -> bytes:
    with open(os.open(path, os.O_RDONLY, dir_fd=folder), "rb", buffering=0) as file:
        return file.readall()


def _list(path: str, folder: int) -> list[str]:
    fd = os.open(path, os.O_RDONLY, dir_fd=folder)
    try:
        return os.listdir(fd)
    finally:
        os.close(fd)


def _pids(root: int) -> list[str]:
    return [name for name in _list("proc", root) if name.isdigit()]


def _figures(root: int, pid: str, file: str) -> dict[bytes, int]:
    try:
        found = dict(FIGURE.findall(_read(f"proc/{pid}/{file}", root)))
        if found.keys() == {b"Threads"}:  # The first thread has ended, and the others hold the memory.
            thread = _list(f"proc/{pid}/task", root)[-1]
            found = dict(FIGURE.findall(_read(f"proc/{pid}/task/{thread}/{file}", root)))
    except (OSError, IndexError):
        return {}
    return {name: int(value) for name, value in found.items()}


def _memory(root: int, usage: list[dict[bytes, int]]) -> int:
    def total(*names: bytes) -> int:
        return 1024 * sum(one.get(name, 0) for one in usage for name in names)

    disks = [os.statvfs(f"/proc/self/fd/{root}/{path}") for path in ("tmp", "dev/shm")]
    files = sum((disk.f_blocks - disk.f_bfree) * disk.f_frsize for disk in disks)
    # Shared memory is mostly those same files, mapped.
    shared = max(files, total(b"RssShmem", b"Pss_Shmem"))
    return shared + total(b"RssAnon", b"VmSwap", b"Pss_Anon", b"SwapPss")


def serve(bot: socket.socket) -> None:
    cells: list[Cell] = []
    due = 0.0
    try:
        while True:
            arriving = {cell.fds["info"]: cell for cell in cells if "info" in cell.fds}
            poll = select.poll()
            for fd in (bot.fileno(), *arriving):
                poll.register(fd, select.POLLIN)
            for fd, _ in poll.poll(max(0.0, due - time.monotonic()) * 1000 if cells else None):
                if fd in arriving:
                    arriving[fd].admit()
                    continue
                order, fds, _, _ = socket.recv_fds(bot, 65536, 3)
                if not order:
                    return
                cells.append(Cell(order, fds))
            if time.monotonic() >= due:
                cells = [cell for cell in cells if cell.watch()]
                due = time.monotonic() + PERIOD
    finally:
        for cell in cells:
            cell.stop()


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # The bot drains on it, and its trials go on meanwhile.
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    serve(socket.socket(fileno=sys.stdin.fileno()))
