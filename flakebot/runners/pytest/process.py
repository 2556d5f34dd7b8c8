"""One process of the probe, and the messages that it sends. They are untrusted."""

import contextlib
import json
import os
import select
import subprocess
import tempfile
import time
from collections import deque
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from flakebot.model.errors import CannotRun
from flakebot.probe.supervise import LAST_GRACE_SECONDS
from flakebot.runners.launcher import Launcher, kill, tail

BOOT = Path(__file__).parents[2] / "probe" / "boot.py"
LONGEST_MESSAGE = 64 << 20
# Short trials are read in bunches: waking up for each one would cost a fifth of their time.
BUNCH_SECONDS = 0.01


class ProcessEnded(Exception):
    """The process ended without saying why."""


class ProbeProcess:
    def __init__(
        self, launcher: Launcher, python: str, cwd: Path, env: Mapping[str, str], setup: dict[str, Any]
    ) -> None:
        self.collected: dict[str, Any] | None = None
        """What it said once it had collected the tests."""
        self.holding = False
        """Whether it has set up fixtures for its forks."""
        self._replies, writer = os.pipe()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._partial = bytearray()
        self._lines: deque[bytearray] = deque()
        try:
            self._process = launcher.start(
                [python, str(BOOT), str(writer)],
                cwd=cwd,
                env=env,
                stdin=subprocess.PIPE,
                output=self._log,
                pass_fds=[writer],
            )
        except OSError as error:
            os.close(self._replies)
            self._log.close()
            raise CannotRun(f"cannot run the interpreter {python}: {error.strerror}") from None
        finally:
            os.close(writer)
        self.send(setup)

    def send(self, message: dict[str, Any]) -> None:
        assert self._process.stdin is not None
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.write(json.dumps(message).encode() + b"\n")
            self._process.stdin.flush()

    def receive(self, timeout: float, bunch: bool = False) -> dict[str, Any] | None:
        """The next message, or None if none comes in time."""
        while True:
            while self._lines:
                with contextlib.suppress(ValueError, RecursionError):
                    if isinstance(message := json.loads(self._lines.popleft()), dict):
                        return message
            if bunch:
                time.sleep(BUNCH_SECONDS)
            poll = select.poll()
            poll.register(self._replies, select.POLLIN)
            if not poll.poll(timeout * 1000):
                return None
            chunk = os.read(self._replies, 1 << 20)
            if not chunk or len(self._partial) > LONGEST_MESSAGE:
                raise ProcessEnded
            self._partial += chunk
            if b"\n" not in chunk:
                return None
            *lines, self._partial = self._partial.split(b"\n")
            self._lines.extend(filter(None, lines))
            if not self._lines:
                return None

    def log(self) -> str:
        return tail(self._log, 2000).strip()

    def close(self) -> None:
        """The end of its input makes the probe shut pytest down, and kill all that it started."""
        assert self._process.stdin is not None
        if self._log.closed:
            return
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.close()
        poll = select.poll()
        poll.register(self._replies, select.POLLHUP)
        poll.poll((LAST_GRACE_SECONDS + 2) * 1000)
        kill(self._process)
        os.close(self._replies)
        self._log.close()
