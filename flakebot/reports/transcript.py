"""What the readers of a log collect, within limits that keep a log of any size in little memory."""

from collections import deque
from collections.abc import Iterable
from typing import Protocol

from flakebot.reports.commands import Commands
from flakebot.reports.report import Case, firmer

MAX_PASSES = 200_000
MAX_FAILURES = 2000
MAX_REPLAYS = 100
"""Failures that come with the tests before them. More would make a log's cost quadratic."""
MAX_EXCERPT = 32 * 1024


class Transcript:
    def __init__(self, commands: Commands) -> None:
        self.cases: list[Case] = []
        self.failures = 0
        self.cut_short = ""
        self.commands = commands
        self.quoter: LogReader | None = None
        """The reader to whose test's own output the last line belonged."""

    def add(self, case: Case) -> None:
        if case.failure is None:
            if len(self.cases) < MAX_PASSES:
                self.cases.append(case)
        elif self.failures < MAX_FAILURES:
            self.failures += 1
            self.cases.append(case)
        else:
            self.overflow()

    def overflow(self) -> None:
        self.cut(f"only the log's first {MAX_FAILURES:,} failures were read")

    def cut(self, reason: str) -> None:
        self.cut_short = firmer(self.cut_short, reason)

    def before(self, tests: Iterable[str]) -> tuple[str, ...]:
        return tuple(tests) if self.failures < MAX_REPLAYS else ()


class Excerpt:
    """The start and the end of a test's output."""

    def __init__(self) -> None:
        self._start: list[str] = []
        self._end: deque[str] = deque()
        self._sizes = [0, 0]

    def add(self, line: str) -> None:
        if self._sizes[0] < MAX_EXCERPT // 2:
            self._start.append(line)
            self._sizes[0] += len(line) + 8
            return
        self._end.append(line)
        self._sizes[1] += len(line) + 8
        while self._sizes[1] > MAX_EXCERPT // 2:
            self._sizes[1] -= len(self._end.popleft()) + 8

    def __str__(self) -> str:
        return "\n".join([*self._start, *self._end])


class LogReader(Protocol):
    """Follows one runner's output through a log that may hold anything else."""

    openings: tuple[str, ...]
    """How the lines begin that matter while it is idle."""
    cues: tuple[str, ...]
    """What other such lines hold."""

    @property
    def idle(self) -> bool:
        """Whether all other lines mean nothing to it."""

    @property
    def quoting(self) -> bool:
        """Whether the last line belongs to a test's own output."""

    def feed(self, line: str) -> None: ...

    def close(self) -> None: ...
