"""Running a test in a fork that stands for another pytest process in the same folder."""

from __future__ import annotations

import json
import os
import tempfile
from collections.abc import Callable
from typing import Any

from .file_changes import FileChanges
from .patching import Context


class OtherProcess:
    """It has the memory of the moment at which it was made, and does its work once it is started."""

    def __init__(self, context: Context, work: Callable[[], Any]) -> None:
        orders, self._orders = os.pipe()
        answer, answering = os.pipe()
        seed = int.from_bytes(os.urandom(3), "big")
        self._pid = os.fork()
        if self._pid:
            os.close(orders)
            os.close(answering)
            self._answer = os.fdopen(answer)
            return
        try:
            # With the same seed, both processes would make up the same names for their files.
            context.seeding.start_trial(seed, {})
            os.read(orders, 1)
            changes = FileChanges(context.project.tree, tempfile.gettempdir())
            with os.fdopen(answering, "w") as pipe:
                print(json.dumps(work()), file=pipe)
            os.read(orders, 1)
            changes.undo()
        finally:
            os._exit(0)

    def start(self) -> None:
        os.write(self._orders, b".")

    def finish(self) -> Any:
        """What the work returned, or None if the process died. Its changes to files are then undone."""
        with self._answer:
            line = self._answer.readline()
        if line:
            os.write(self._orders, b".")
        os.close(self._orders)
        os.waitpid(self._pid, 0)
        return json.loads(line) if line else None
