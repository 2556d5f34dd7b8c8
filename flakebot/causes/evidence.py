"""What is known about one failure, and the experiments that causes share."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from flakebot.causes.samples import SIGNIFICANT_AT_LAST, Contrast, Sample, lasts, removes
from flakebot.model.condition import Condition, Intervention
from flakebot.model.failure import Signature
from flakebot.model.result import Arm, Cause, Finding
from flakebot.model.schedules import Schedule
from flakebot.model.trial import Isolation, Seeds, Tally, Trial
from flakebot.stats.compare import p_higher
from flakebot.trials.budget import Budget
from flakebot.trials.counts import Counts
from flakebot.trials.trials import Trials

# One experiment may use this share of the time that is left.
SHARE = 0.3
TIME_WORDS = re.compile(
    r"time(out|d out|delta)|elapsed|deadline|duration|total_seconds|\.now\(", re.IGNORECASE
)

Observed = TypeVar("Observed")


@dataclass(frozen=True, slots=True)
class Found:
    finding: Finding
    leaves: "Evidence | None" = None
    """What the next cause starts from, if this one has learnt something that it can use."""
    with_seeds: Callable[[str], Finding] | None = None
    """For a finding that can name seeds: its wording, given a command that failed with just those set."""
    with_state: "Callable[[Evidence], Found] | None" = None
    """For an order: the same with the state that was left. That can wait until the verdict is known."""


@dataclass(frozen=True, slots=True)
class RuledOut:
    """Like a finding, this needs a contrast."""

    what: Cause | str
    contrast: tuple[Arm, Arm]
    leaves: "Evidence | None" = None

    def __str__(self) -> str:
        counts = ", and ".join(f"{arm.tally} {arm.label}" for arm in self.contrast)
        return f"{f'`{self.what}`' if isinstance(self.what, Cause) else self.what}: it failed {counts}"


@dataclass(frozen=True, slots=True)
class Unsettled:
    leaves: "Evidence | None" = None


Answer = Found | RuledOut | Unsettled


@dataclass(frozen=True, slots=True)
class Evidence:
    trials: Trials
    budget: Budget
    """For all the experiments that are still to come."""
    signature: Signature
    witness: Trial
    """A trial that failed."""
    passed: Trial | None
    """One that passed under the same condition."""
    found_under: Condition
    """The condition of both, at an isolation whose rate can be believed."""
    condition: Condition
    """The condition that makes the failure commonest, so far. Experiments start from it."""
    tally: Tally
    """The failure's count under `condition`."""
    unamplified: Tally | None = None
    """Its count as CI runs the test, if `found_under` is something else."""
    worse: bool = False
    """Whether the change made the failure commoner. Advice must then not hide it."""
    pinned: Seeds | None = None
    """Once set, every experiment has these seeds."""
    pins: frozenset[str] = frozenset()
    """What a repro must pin of the witness's seeds."""
    certain: bool = False
    """Whether `condition` and `pins` make the test fail every time."""
    forced: tuple[Condition, Tally] | None = None
    """A forced interleaving: good for a repro or a proof, but no basis for other experiments."""
    replays: tuple[Intervention, ...] = ()
    """Each stands in for the witness's seeds, and makes a plainer repro. The best comes first."""
    leaves_files: bool = False
    """Whether a repro would leave files that disturb later trials."""
    answers: tuple[Found | RuledOut, ...] = ()
    notes: tuple[str, ...] = ()
    """What the report must say about the search itself."""
    _observed: dict[object, Any] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        trials: Trials,
        budget: Budget,
        condition: Condition,
        counts: Counts,
        signature: Signature,
        unamplified: Tally | None = None,
    ) -> "Evidence":
        witness, passed = counts.failing[signature][0], next(iter(counts.passing), None)
        return cls(
            trials,
            budget,
            signature,
            witness,
            passed,
            condition,
            condition,
            counts.tally(signature),
            unamplified,
        )

    def under(self, condition: Condition, sample: Sample) -> "Evidence":
        """The failure has been narrowed down to this condition, which gave this sample."""
        passed = next(iter(sample.passing), None)
        narrowed = replace(self, condition=condition, found_under=condition, tally=sample.tally)
        return replace(narrowed, witness=sample.failing[0], passed=passed, certain=passed is None)

    @property
    def left(self) -> float:
        return self.budget.left

    @property
    def varies(self) -> bool:
        """Whether the outcome still varies, with all that is known held fixed."""
        return self.passed is not None and not self.certain

    @property
    def findings(self) -> tuple[Finding, ...]:
        return tuple(answer.finding for answer in self.answers if isinstance(answer, Found))

    @property
    def ruled_out(self) -> tuple[str, ...]:
        return tuple(str(answer) for answer in self.answers if isinstance(answer, RuledOut))

    @property
    def untreated(self) -> str:
        """What to call `condition` in a contrast. It may hold pressure that no ordinary run has."""
        pressed = self.condition.load > self.trials.natural().load or self.condition.get(Schedule)
        return "under pressure" if pressed else "as it is"

    @property
    def speaks_of_time(self) -> bool:
        failure = self.witness.failure
        return bool(failure and TIME_WORDS.search(f"{failure.signature.statement} {failure.message}"))

    def found(self, *causes: Cause) -> bool:
        return any(finding.cause in causes for finding in self.findings)

    def once(self, experiment: Callable[["Evidence"], Observed]) -> Observed:
        """The result of an experiment that several causes read. It is run for the first that asks."""
        if experiment not in self._observed:
            self._observed[experiment] = experiment(self)
        observed: Observed = self._observed[experiment]
        return observed

    def fails(self, trial: Trial) -> bool:
        return trial.failure is not None and self.signature.matches(trial.failure.signature)

    def unpinned(self) -> "Evidence":
        return replace(self, pinned=None)

    def separately(self) -> Condition:
        return self.condition.unbatched()

    def run(self, condition: Condition, seeds: Sequence[Seeds] | int, seconds: float | None = None) -> Sample:
        if isinstance(seeds, int) and self.pinned:
            seeds = [self.pinned] * seeds
        time = self.budget.part(seconds or self.left * 2 * SHARE)
        ran = self.trials.run(condition, seeds, time.left)
        failing = [trial for trial in ran if self.fails(trial)]
        passing = [trial for trial in ran if trial.ran and not trial.failure]
        return Sample(failing, passing, sum(1 for trial in ran if trial.failure) - len(failing), time.spent)

    def sample(
        self,
        condition: Condition,
        failures: int = 8,
        passes: int = 0,
        most: int = 3000,
        seconds: float = math.inf,
    ) -> Sample:
        """Until there are enough of both outcomes, or the experiment's share of the time is spent."""
        sample, seconds = Sample(), min(seconds, self.left * SHARE)
        size = self._first_size(condition)
        while sample.seconds < seconds and sample.tally.runs < most and self.left:
            more = self.run(condition, size)
            sample += more
            if not more.tally.runs or (len(sample.failing) >= failures and len(sample.passing) >= passes):
                break
            size = _next_size(size, more.seconds, seconds - sample.seconds, most - sample.tally.runs)
        return sample

    def contrast(self, control: Condition, treated: Condition, most: int = 4000) -> Contrast:
        """Until the treatment is seen to all but remove the failure, or the failure to outlast it."""
        with_it, without, share = Sample(), Sample(), self.left * SHARE
        seconds, size = share, self._first_size(control)
        while (
            (spent := with_it.seconds + without.seconds) < seconds and with_it.tally.runs < most and self.left
        ):
            with_it += self.run(control, size)
            without += self.run(treated, size)
            if removes(with_it.tally, without.tally):
                return Contrast(with_it, without, removed=True)
            if (
                lasts(with_it.tally, without.tally)
                or without.other > len(without.passing)
                or len(without.failing) >= 20
            ):
                return Contrast(with_it, without, removed=False)
            # A rare failure that the treatment has not had once is worth more time.
            seconds = share * (2 if len(with_it.failing) > 1 and not without.failing else 1)
            took = with_it.seconds + without.seconds - spent
            size = _next_size(size, took, seconds - spent - took, most - with_it.tally.runs)
        return Contrast(with_it, without, removes(with_it.tally, without.tally, SIGNIFICANT_AT_LAST))

    def outlasted(self, cause: Cause, contrast: Contrast, remedy: str) -> Answer:
        """A cause is ruled out if the failure outlasts its remedy."""
        if lasts(contrast.control.tally, contrast.treated.tally):
            return RuledOut(cause, contrast.arms(self.untreated, remedy))
        return Unsettled()

    def _first_size(self, condition: Condition) -> int:
        slow = condition.isolation is Isolation.PROCESS or self.trials.slowest > 0.2
        return self.trials.source.jobs if slow else max(8, self.trials.source.jobs)


def despite_pinning(what: Cause | str, pinned: Arm, free: Arm) -> Answer:
    """It is ruled out if the test passes about as often with it held as it was in a failing trial."""
    passes = [Tally(arm.tally.passes, arm.tally.runs) for arm in (free, pinned)]
    unmoved = free.tally.runs and lasts(*passes) and p_higher(pinned.tally, free.tally) > 0.1
    return RuledOut(what, (pinned, free)) if unmoved else Unsettled()


def _next_size(size: int, took: float, seconds: float, runs: int) -> int:
    return int(max(min(2 * size, size * seconds / max(took, 1e-6), runs), 2))
