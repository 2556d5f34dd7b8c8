"""What `flakebot run` concludes about one test command."""

from dataclasses import dataclass

from flakebot.model.failure import Failure
from flakebot.model.gap import Gap
from flakebot.model.result import Result


@dataclass(frozen=True, slots=True)
class Triaged:
    """One of the command's failures."""

    failure: Failure
    """As the command had it. Its file is relative to `root`."""
    result: Result | None
    """None if there were too many failures, or too little time."""
    root: str = "."
    """The project's folder in the repository, to which the test's id is relative."""
    worker: str = ""
    """The xdist worker that ran it."""
    time: float = 0.0
    """When it began, in seconds since 1970. Zero if that is not known."""


@dataclass(frozen=True, slots=True)
class StepReport:
    command: tuple[str, ...]
    status: int
    """The command's own, the first time that it ran."""
    failures: tuple[Triaged, ...] = ()
    gaps: tuple[Gap, ...] = ()
    """Why it blocks, beside what the results say."""
    head: str = ""
    """The commit that is checked out. A green run does not look it up."""
    base: str = ""
    on_default_branch: bool = False
    reruns: int = 0
    """How often the command ran again, to show that nothing else fails."""
    notes: tuple[str, ...] = ()

    @property
    def results(self) -> tuple[Result, ...]:
        return tuple(each.result for each in self.failures if each.result)

    @property
    def blocks(self) -> bool:
        excused = self.failures and all(each.result and not each.result.blocks for each in self.failures)
        return bool(self.status) and (bool(self.gaps) or not excused)
