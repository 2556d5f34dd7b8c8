"""Running the test while another runs in a second process, as on two of xdist's or Django's workers.

One of the two is held at a line until the other has ended. The second process is a fresh one, since a
fork would share whatever was chosen at import, such as a free port.
"""

from __future__ import annotations

import contextlib
import json
import linecache
import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any, ClassVar

from . import distribution
from .conductor import Conductor, RunTest
from .patching import Context
from .project import PROBE

HELD, ENDED = b"h", b"e"
PARTNER = "FLAKEBOT_PARTNER"
LONGEST_START, LONGEST_END = 120.0, 5.0


class SideBySide(Conductor):
    _partner: ClassVar[subprocess.Popen[bytes] | None] = None

    @classmethod
    def prepare(cls, context: Context) -> None:
        """Start the second process. It collects once, forks for each trial, and ends with this one."""
        if cls._partner or PARTNER in os.environ:
            return
        setup, basetemp = context.setup, os.path.join(context.project.temporary, "popen-gw1")
        arguments = setup["args"] if "program" in setup else [*setup["args"], f"--basetemp={basetemp}"]
        seed = setup["startup_seed"] + 1
        with open(os.devnull, "wb") as replies:
            cls._partner = subprocess.Popen(
                [sys.executable, os.path.join(PROBE, "boot.py"), str(replies.fileno())],
                stdin=subprocess.PIPE,
                pass_fds=[replies.fileno()],
                cwd=context.project.root,
                env={**os.environ, **_variables("gw1"), "FLAKEBOT_BASETEMP": basetemp, PARTNER: "1"},
            )
        cls._tell({**setup, "args": arguments, "startup_seed": seed, "request": None})

    @classmethod
    def dismiss(cls) -> None:
        """Wait for the second process to remove what it has made."""
        if cls._partner:
            cls._partner.communicate(timeout=LONGEST_END)

    @classmethod
    def _tell(cls, message: dict[str, Any]) -> None:
        assert cls._partner and cls._partner.stdin
        cls._partner.stdin.write(json.dumps(message).encode() + b"\n")
        cls._partner.stdin.flush()

    def conduct(self, item: Any, following: Any, run: RunTest) -> dict[str, Any]:
        options = self.options
        if "address" in options:
            self._link = socket.create_connection(tuple(options["address"]))
            return self._take_part(item, following, run, "gw1")
        if not options["test"]:
            with self._held(lambda: time.sleep(options["seconds"])):
                return run(item, following, True)
        if not self._may_overlap(item):
            return run(item, following, True)
        for name in options["resources"]:  # This process is the last to undo its changes.
            self.stage.changes.remember(os.path.abspath(name.replace("$TMPDIR", self.project.temporary)))
        with self.stage.off_the_clock():
            self._link = self._call_partner()
        result = self._take_part(item, following, run, "gw0")
        self._wait(None)  # For the other's fork to end.
        return result

    def _may_overlap(self, item: Any) -> bool:
        others = self.stage.named(self.options["test"])
        ours, *theirs = (distribution.unit(each, self.options["in_ci"]) for each in (item, *others[:1]))
        return bool(theirs) and ours != theirs[0]

    def _call_partner(self) -> socket.socket:
        self.prepare(self.context)
        with socket.create_server(("127.0.0.1", 0)) as server:
            options = {**self.options, "address": server.getsockname(), "held": not self.options["held"]}
            request = {
                "test": options["test"],
                "seeds": [seed + 1 for seed in self.stage.request["seeds"][:1]],
                "isolation": "fork",
                "hold": None,
            }
            self._tell({**self.stage.request, **request, "instruments": {"beside": options}})
            server.settimeout(LONGEST_START)
            return server.accept()[0]

    def _take_part(self, item: Any, following: Any, run: RunTest, worker: str) -> dict[str, Any]:
        os.environ.update(_variables(worker))
        item.config.workerinput = {"workerid": worker, "workercount": 2, "testrunuid": "flakebot"}
        item.config.workeroutput = {}
        self._heard: set[bytes] = set()

        def give_way() -> None:
            self._say(HELD)
            self._wait(
                ENDED, self.options["seconds"]
            )  # The other may rightly wait for a lock that this holds.

        if not self.options["held"]:
            self._wait(HELD)
        with self._held(give_way) if self.options["held"] else contextlib.nullcontext():
            result = run(item, following, True)
        self._say(HELD + ENDED)
        self._wait(ENDED)  # Neither undoes its changes while the other runs.
        return result

    def _say(self, words: bytes) -> None:
        with contextlib.suppress(OSError):
            self._link.sendall(words)

    def _wait(self, word: bytes | None, seconds: float | None = None) -> None:
        """Until the other says the word, or has gone."""
        self._link.settimeout(seconds)
        with self.stage.off_the_clock(), contextlib.suppress(OSError):
            while word not in self._heard and (said := self._link.recv(1)):
                self._heard.add(said)

    @contextlib.contextmanager
    def _held(self, pause: Callable[[], None]) -> Iterator[None]:
        file = os.path.normpath(os.path.join(self.project.root, self.options["file"]))
        line = _line_now(file, self.options["line"], self.options["statement"])

        def trace(frame: FrameType, event: str, _: Any) -> Any:
            if frame.f_code.co_filename != file:
                return None
            if event == "line" and frame.f_lineno == line:
                sys.settrace(None)
                pause()
            return trace

        sys.settrace(trace)
        yield
        sys.settrace(None)


def _line_now(file: str, line: int, statement: str) -> int:
    """On the other commit the statement may have moved, or been edited where it stands."""
    same = [number for number, text in enumerate(linecache.getlines(file), 1) if text.strip() == statement]
    return min(same, key=lambda number: abs(number - line), default=line)


def _variables(worker: str) -> dict[str, str]:
    return {
        "PYTEST_XDIST_WORKER": worker,
        "PYTEST_XDIST_WORKER_COUNT": "2",
        "PYTEST_XDIST_TESTRUNUID": "flakebot",
    }
