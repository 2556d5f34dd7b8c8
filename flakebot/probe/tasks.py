"""Records the order in which the project's asyncio tasks take their steps, and can hold one step back."""

from __future__ import annotations

import collections
from typing import Any

from .imports import when_imported
from .patching import Function, Instrument
from .task_steps import step_of

MOST_STEPS = 60


class TaskOrder(Instrument):
    """The options `hold`, a step as it is recorded, and `seconds` are optional."""

    def install(self) -> None:
        self._running = False
        when_imported(
            "asyncio.events", lambda events: self.context.replace(events.Handle, "_run", self._wrap)
        )

    def start(self) -> None:
        self._steps: list[dict[str, Any]] = []
        self._counts: collections.Counter[tuple[str, int]] = collections.Counter()
        self._first: Any = None
        self._running = True

    def finish(self) -> Any:
        self._running = False
        return self._steps

    def _wrap(self, run: Function) -> Function:
        def watched(handle: Any) -> None:
            if self._running and self.context.safely(self._note, handle):
                handle._loop.call_later(self.options["seconds"], run, handle)
            else:
                run(handle)

        return watched

    def _note(self, handle: Any) -> bool:
        """Whether to hold it."""
        frame, name = step_of(handle)
        if not frame or not self.project.owns(frame.f_code.co_filename):
            return False
        self._counts[name, frame.f_lineno] += 1
        step = [name, frame.f_lineno, self._counts[name, frame.f_lineno]]
        # The first is the test's own task, which starts the others.
        self._first = self._first or frame
        if frame is not self._first and len(self._steps) < MOST_STEPS:
            self._steps.append({"step": step, "site": self.project.site(frame)})
        return bool(step == self.options.get("hold"))
