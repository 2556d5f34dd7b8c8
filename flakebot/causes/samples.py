"""What an experiment gives: a sample of trials, or two that are set against each other."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from flakebot.model.condition import Intervention
from flakebot.model.result import Arm
from flakebot.model.trial import Tally, Trial
from flakebot.stats.compare import p_higher

# A contrast must be this unlikely by chance. A triage tries about ten.
SIGNIFICANT = 0.001
# With no time for more trials, this will do.
SIGNIFICANT_AT_LAST = 0.02
# An outcome outlasts a treatment when it still comes this many times, and at over half its rate.
LASTING = 4
MOST_NAMED = 5


@dataclass(frozen=True, slots=True)
class Sample:
    failing: list[Trial] = field(default_factory=list)
    passing: list[Trial] = field(default_factory=list)
    other: int = 0
    """Failures with another signature."""
    seconds: float = 0.0

    @property
    def tally(self) -> Tally:
        return Tally(len(self.failing), len(self.failing) + len(self.passing))

    def __add__(self, more: "Sample") -> "Sample":
        failing, passing = self.failing + more.failing, self.passing + more.passing
        return Sample(failing, passing, self.other + more.other, self.seconds + more.seconds)


@dataclass(frozen=True, slots=True)
class Contrast:
    control: Sample
    treated: Sample
    removed: bool
    """Whether the treatment all but removed the failure."""

    def arms(self, control: str, treated: str) -> tuple[Arm, Arm]:
        return Arm(control, self.control.tally), Arm(treated, self.treated.tally)


def removes(control: Tally, treated: Tally, level: float = SIGNIFICANT) -> bool:
    return p_higher(control, treated) < level and treated.rate <= control.rate / 4


def lasts(control: Tally, treated: Tally) -> bool:
    return treated.failures >= LASTING and treated.rate > control.rate / 2


def readings(trials: Sequence[Trial], of: type[Intervention]) -> list[Any]:
    """What an intervention's instrument recorded."""
    return [trial.seen[of.instrument] for trial in trials if trial.seen.get(of.instrument) is not None]


def culprit(site: str) -> str:
    """From `file:line in function` to `file::function`, which outlasts an edit."""
    place, _, function = site.partition(" in ")
    return f"{place.rpartition(':')[0]}::{function}"


def named(tests: Sequence[str]) -> str:
    first = ", ".join(f"`{test}`" for test in tests[:MOST_NAMED])
    return first + (f" and {len(tests) - MOST_NAMED} more" if len(tests) > MOST_NAMED else "")
