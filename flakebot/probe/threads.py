"""The threads that the project starts as it is imported. Those of pytest's plugins are not its own."""

from __future__ import annotations

import sys
import threading
import traceback

from .project import ProjectCode


class ProjectThreads:
    def __init__(self, project: ProjectCode) -> None:
        self._started: list[threading.Thread] | None = []
        start = threading.Thread.start

        def noting(thread: threading.Thread) -> None:
            if (started := self._started) is not None and (
                threading.current_thread() in started
                or any(project.owns(f.f_code.co_filename) for f, _ in traceback.walk_stack(sys._getframe()))
            ):
                started.append(thread)
            start(thread)

        self._start, self._noting = start, noting
        threading.Thread.start = noting  # type: ignore[method-assign, assignment]

    def any_running(self) -> bool:
        """Ends the watch."""
        if threading.Thread.start is self._noting:
            threading.Thread.start = self._start  # type: ignore[method-assign]
        started, self._started = self._started or [], None
        return any(thread.is_alive() for thread in started)
