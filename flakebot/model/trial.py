"""One execution of a test."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple, Self

from flakebot.model.failure import Failure


class Outcome(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    CRASHED = "crashed"
    TIMED_OUT = "timed-out"
    SKIPPED = "skipped"
    NOT_RUN = "could-not-run"


class Isolation(StrEnum):
    """From cheapest to dearest."""

    BATCH = "batch"
    FORK = "fork"
    PROCESS = "process"


class Order(StrEnum):
    """Which other tests share the test's process."""

    ALONE = "alone"
    SUITE = "suite"
    """The tests in the scope, as the runner orders them. This is how CI runs a test."""
    SHUFFLED = "shuffled"
    """The tests in the scope, in an order that follows from the trial's seed."""
    LISTED = "listed"
    """The condition's siblings, before the test or, where the runner has threads, beside it."""


class RecordedSeed(int):
    """A test's seed that also stands for the states which the generators had as the test began."""

    states: Mapping[str, list[Any]]

    def __new__(cls, seed: int, states: Mapping[str, list[Any]] = {}) -> Self:
        self = super().__new__(cls, seed)
        self.states = states
        return self


class Seeds(NamedTuple):
    """All that replays a trial. Trials forked from one process share the last two."""

    test: int
    startup: int
    """Seeds the generators while the tests' modules are imported."""
    hash: int

    @property
    def states(self) -> Mapping[str, list[Any]]:
        return self.test.states if isinstance(self.test, RecordedSeed) else {}


@dataclass(frozen=True, slots=True)
class Trial:
    outcome: Outcome
    seeds: Seeds
    seconds: float = 0.0
    failure: Failure | None = None
    """Set exactly when the test failed, crashed or timed out."""
    note: str = ""
    """Why the test was skipped or could not run."""
    position: int = 0
    """How many trials the same process had run before this one."""
    siblings: tuple[str, ...] = ()
    """For a failure: the tests that ran before it or beside it."""
    seen: Mapping[str, Any] = field(default_factory=dict)
    """What each instrument recorded. Untrusted JSON."""
    parts: tuple[tuple[str, "Trial"], ...] = ()
    """Under `WholeSuite`: each test that was reached, in order. The trial passes if it reached the end."""
    set_up: float = 0.0
    """Seconds besides, for late imports and for wide fixtures. Cheaper kinds of trial share those."""

    @property
    def ran(self) -> bool:
        return self.outcome not in (Outcome.SKIPPED, Outcome.NOT_RUN)

    @property
    def own_seeds(self) -> Seeds:
        """Those that give the test the same draws without the tests that ran before it."""
        states = self.seen.get("states")
        recorded = RecordedSeed(self.seeds.test, states) if states and isinstance(states, dict) else None
        return self.seeds if recorded is None else self.seeds._replace(test=recorded)

    @property
    def xfailed(self) -> bool:
        """Whether the test's body failed where that is expected, so that CI would stay green."""
        return "xfail" in self.seen


@dataclass(frozen=True, slots=True)
class Tally:
    """Counts trials in which the test really ran."""

    failures: int = 0
    runs: int = 0

    @property
    def passes(self) -> int:
        return self.runs - self.failures

    @property
    def rate(self) -> float:
        return self.failures / self.runs if self.runs else 0.0

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(self.failures + other.failures, self.runs + other.runs)

    def __sub__(self, other: "Tally") -> "Tally":
        return Tally(self.failures - other.failures, self.runs - other.runs)

    def __str__(self) -> str:
        return f"{self.failures:,}/{self.runs:,}"
