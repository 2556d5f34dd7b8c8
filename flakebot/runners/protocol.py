"""What the engine needs from a test runner."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from flakebot.model.condition import Condition
from flakebot.model.failure import Failure
from flakebot.model.gap import Gap
from flakebot.model.profile import Profile
from flakebot.model.trial import Isolation, Seeds, Trial
from flakebot.runners.launcher import Finished, Launcher, LocalLauncher


@dataclass(frozen=True, slots=True)
class Checkout:
    """One commit's files, set up and ready to run. The engine may write to them, and never runs git there."""

    tree: Path
    scratch: Path
    """An empty folder outside `tree`. The launcher's processes can write to both."""
    launcher: Launcher = field(default_factory=LocalLauncher)
    root: str = "."
    """The project's folder inside the tree. Test ids are relative to it."""
    runner: str | None = None
    """`pytest`, `unittest`, `cargo`, `go` or `command`. None detects it."""
    python: str | None = None
    command: str | None = None
    """Shell text for the `command` runner."""
    junit: str | None = None
    """The report that `command` writes, if its exit status is not enough."""
    origin: Path | None = None
    """The folder that `tree` is a copy of. An editable install may point there."""
    flaws: tuple[Gap, ...] = ()
    """How it is known to differ from what it stands for. No failure is excused on a copy with a flaw."""
    lent: bool = False
    """Whether it runs on another commit's environment and builds, and not on a set-up of its own."""
    notes: tuple[str, ...] = ()
    """What every report on it must say, though it blocks nothing."""
    around: Path | None = None
    """A folder that holds `tree` and stands in for its surroundings. A job's copy takes all of it."""


@dataclass(frozen=True, slots=True)
class Request:
    """One trial for each of `seeds`, in that order."""

    test: str
    condition: Condition
    seeds: Sequence[Seeds]
    timeout: float
    """Seconds after which a trial is a hang."""
    deadline: float
    """On `time.monotonic`. A trial that is still running then is dropped, not counted."""
    stop: threading.Event
    """Like the deadline, but at any moment."""
    core: int | None = None
    """The one core that the trials must run on."""
    watched: Sequence[str] = ()
    """Paths in the tree, whose use is to be recorded."""
    set_up_timeout: float = 0.0
    """A longer limit, if any, for each fixture that is wider than the test."""

    @property
    def over(self) -> bool:
        return self.stop.is_set() or time.monotonic() >= self.deadline


@dataclass(frozen=True, slots=True)
class Recipe:
    """What a repro has to bring about."""

    test: str
    condition: Condition
    seeds: Seeds | None = None
    """None when the failure does not follow the seeds."""
    pins: frozenset[str] = frozenset()
    """What of `seeds` matters: `hash`, and for a generator G, `G`, `G at import` and `import G`."""
    repeats: int = 1
    """Tries before the command gives up and passes. It stops at the first failure."""
    timeout: float | None = None
    """For a hang: the seconds after which a try has failed."""


Shell = Callable[[str, Mapping[str, str]], Finished]
"""Runs a command as a user would, at the tree's root and with these further variables."""


class Worker(Protocol):
    """Runs trials one after another, in a folder that no other worker uses."""

    def run(self, request: Request) -> Iterator[Trial]:
        """A test that is absent gives `NOT_RUN`; one that does not build or import fails as `BUILD`."""

    def close(self) -> None:
        """Leave no process behind."""


class Runner(Protocol):
    """One checkout's tests. A runner is built from a `Checkout` and a `Profile`."""

    name: str
    isolations: tuple[Isolation, ...]
    """The kinds that it offers, cheapest first."""
    instruments: frozenset[str]
    """With these it declares which interventions it can apply."""
    serial: bool
    """Whether the tests of one process run one after another, and never side by side."""
    seeded: bool
    """Whether a trial's seed reaches the test's generators."""
    sees_reads: bool
    """Whether `Trial.seen["footprint"]` says which of the request's watched paths were read."""

    def worker(self, tree: Path, scratch: Path) -> Worker:
        """`tree` is the checkout's tree or a copy of it."""

    def tests(self, selection: Sequence[str]) -> list[str]:
        """The ids that files, folders or partial ids stand for; all for none. Raises `CannotRun`."""

    def scopes(self, test: str, changed: Sequence[str]) -> list[tuple[str, ...]]:
        """Ever wider values for `Condition.scope`, up to the one that CI runs."""

    def with_options(self, options: Sequence[str]) -> dict[str, str]:
        """Variables that make it take these options too, in trials and in repros. Empty if there are none."""

    def amplifiers(self, condition: Condition) -> list[Condition]:
        """Variations, other than load, that are natural for this runner and may raise a failure rate."""

    def repro(self, recipe: Recipe) -> str | None:
        """A command for `sh` at the tree's root that does not need flakebot, if there is one."""

    def shows(self, command: str, failure: Failure, condition: Condition, run: Shell) -> bool:
        """Runs a repro, and says whether it fails in the way that was seen under `condition`."""


class RunnerFactory(Protocol):
    def __call__(self, checkout: Checkout, profile: Profile) -> Runner: ...
