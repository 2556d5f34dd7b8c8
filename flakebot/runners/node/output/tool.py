"""What the readers of the tools' output share."""

import textwrap
from abc import ABC, abstractmethod
from collections.abc import Callable

from flakebot.reports.transcript import MAX_FAILURES, Excerpt, Transcript

Fail = Callable[[str, str, str], None]
"""Takes a failure's file as it was printed, its name and its text. A file that does not load has no name."""


class ToolLog(ABC):
    """Follows one tool through its runs."""

    tool: str

    def __init__(self, transcript: Transcript, fail: Fail) -> None:
        self._transcript, self._fail = transcript, fail
        self.running = False
        self.text: Excerpt | None = None
        """Of the failure that is being read."""
        self._failures: list[tuple[str, str, Excerpt]] = []

    @abstractmethod
    def feed(self, line: str) -> None: ...

    def close(self) -> None:
        if self._failures:
            self._transcript.cut(f"the output of {self.tool} ends before its totals")
        self._finish(0)

    def _open(self, file: str, name: str, text: Excerpt | None = None) -> None:
        self.running, self.text = True, text or Excerpt()
        if len(self._failures) < MAX_FAILURES:
            self._failures.append((file, name, self.text))
        else:
            self._transcript.overflow()

    def _finish(self, failed: int) -> None:
        """`failed` is the tool's own count."""
        if len(self._failures) < failed:
            self._transcript.cut(f"{self.tool} counted {failed} failures, and its output shows fewer")
        for file, name, text in self._failures:
            self._fail(file, name, textwrap.dedent(str(text)))
        self.running, self.text, self._failures = False, None, []
