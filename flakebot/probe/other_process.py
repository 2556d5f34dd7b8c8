"""Work in a fork, which leaves no trace in this process or in the folder."""

from __future__ import annotations

import json
import os
import random
import select
import signal
from collections.abc import Callable
from typing import Any

from .file_changes import FileChanges
from .project import ProjectCode

# An earlier test may have left a mock in place of any of these.
_fork, _pipe, _read, _write, _close, _exit = os.fork, os.pipe, os.read, os.write, os.close, os._exit
_dumps, _loads = json.dumps, json.loads


class OtherProcess:
    """It has the memory of the moment at which it was made, and waits until it is asked for its answer."""

    def __init__(self, project: ProjectCode, work: Callable[[], Any]) -> None:
        (orders, self._orders), (self._answers, answers) = _pipe(), _pipe()
        dice = random.getstate()
        self._pid = _fork()
        if self._pid:
            _close(orders)
            _close(answers)
            return
        try:
            random.setstate(dice)  # A fork seeds it anew.
            _read(orders, 1)
            changes = FileChanges(project.tree, project.temporary)
            try:
                answer = work()
            finally:
                changes.undo()
            said = _dumps(answer, default=str).encode() + b"\n"
            while said:
                said = said[_write(answers, said) :]
        finally:
            _exit(0)

    def answer(self, seconds: float | None = None) -> Any:
        """What the work returned. None if the process died, or was too slow."""
        _write(self._orders, b".")
        said = b""
        while not said.endswith(b"\n") and select.select([self._answers], [], [], seconds)[0]:
            if not (chunk := _read(self._answers, 1 << 16)):
                break
            said += chunk
        os.kill(self._pid, signal.SIGKILL)
        os.waitpid(self._pid, 0)
        _close(self._orders)
        _close(self._answers)
        return _loads(said) if said.endswith(b"\n") else None
