"""What a scan of a whole suite found, and how far it got."""

from dataclasses import dataclass

from flakebot.model.failure import Failure
from flakebot.model.result import Result
from flakebot.model.trial import Tally


@dataclass(frozen=True, slots=True)
class Entry:
    result: Result
    seen: Tally
    """The test's count over all the ways in which the suite ran, without second runs."""


@dataclass(frozen=True, slots=True)
class Margin:
    """How near a passing check came to its bound."""

    test: str
    site: str
    parameter: str
    error: float
    """The worst, or against a floor the lowest value."""
    bound: float
    runs: int


@dataclass(frozen=True, slots=True)
class Covered:
    """One way of running the tests."""

    name: str
    words: str
    """Completes "The tests ran"."""
    tests: int
    """How many ran in this way."""
    runs: int
    """How many times each did, on average."""
    complete: bool
    """Whether all that was planned has run."""


@dataclass(frozen=True, slots=True)
class Scan:
    rounds: int = 0
    """How many times a test ran, on average."""
    entries: tuple[Entry, ...] = ()
    """One for each test that failed and can pass, the likeliest to fail in CI first."""
    not_reproduced: tuple[Entry, ...] = ()
    """Tests that failed in the suite, and not in the triage that followed."""
    always_fail: tuple[Failure, ...] = ()
    margins: tuple[Margin, ...] = ()
    tests: int = 0
    covered: tuple[Covered, ...] = ()
    neighbours: float | None = None
    """Of the ordered pairs of tests, the share in which one ran right after the other."""
    neighbours_in_files: float | None = None
    not_covered: tuple[str, ...] = ()
    """Each a sentence."""
    seconds: float = 0.0
    interrupted: bool = False

    @property
    def results(self) -> tuple[Result, ...]:
        return tuple(entry.result for entry in self.entries)

    @property
    def failures(self) -> tuple[Failure, ...]:
        """Of the results, where an ordinary run can have one."""
        return tuple(result.failure for result in self.results if result.failure)
