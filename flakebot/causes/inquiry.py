"""What is known about one failure while its cause is sought, and the experiments that causes share."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from flakebot.model.failure import Signature
from flakebot.model.result import Arm, Cause, Finding
from flakebot.model.trial import Condition, Isolation, Seeds, Tally, Trial
from flakebot.soak.bench import Bench
from flakebot.stats.compare import p_higher

# A contrast must be this unlikely by chance. An inquiry tries about ten.
SIGNIFICANT = 0.001
# With no time for more trials, this will do.
SIGNIFICANT_AT_LAST = 0.02
# One experiment may use this share of the time that is left.
SHARE = 0.3
# An outcome outlasts a treatment when it still comes this many times, and at over half its rate.
LASTING = 4


@dataclass
class Sample:
    failing: list[Trial] = field(default_factory=list)
    passing: list[Trial] = field(default_factory=list)
    other: int = 0
    """Failures with another signature."""
    seconds: float = 0.0

    @property
    def tally(self) -> Tally:
        return Tally(len(self.failing), len(self.failing) + len(self.passing))

    def __iadd__(self, more: "Sample") -> "Sample":
        self.failing += more.failing
        self.passing += more.passing
        self.other += more.other
        self.seconds += more.seconds
        return self


def readings(trials: Sequence[Trial], probe: str) -> list[Any]:
    return [trial.seen[probe] for trial in trials if trial.seen.get(probe) is not None]


@dataclass
class Inquiry:
    bench: Bench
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
    deadline: float = math.inf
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
    findings: list[Finding] = field(default_factory=list)
    with_seeds: dict[Cause, Callable[[str], Finding]] = field(default_factory=dict)
    """For a finding that can name seeds: its wording, given a command that failed with just `pins` set."""
    ruled_out: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What the report must say about the search itself."""
    _compared: list[tuple[Condition, Sample, Sample]] = field(default_factory=list)
    _shared: dict[object, Any] = field(default_factory=dict)

    @property
    def left(self) -> float:
        return min(self.bench.left, max(self.deadline - self.bench.lab.clock(), 0.0))

    @property
    def untreated(self) -> str:
        """What to call `condition` in a contrast. It may hold pressure that no ordinary run has."""
        pressed = self.condition.load > self.bench.natural().load or self.condition.probes.get("schedule")
        return "under pressure" if pressed else "as it is"

    def offers(self, *probes: str) -> bool:
        return self.bench.subject.runner.probes.issuperset(probes)

    def found(self, *causes: Cause) -> bool:
        return any(finding.cause in causes for finding in self.findings)

    def rule_out(self, what: Cause | str, *contrast: Arm) -> None:
        """Like a finding, this needs counts to show."""
        if len(contrast) > 1 and all(arm.tally.runs for arm in contrast):
            counts = ", and ".join(f"{arm.tally} {arm.label}" for arm in contrast)
            self.ruled_out.append(f"{f'`{what}`' if isinstance(what, Cause) else what}: it failed {counts}")

    def rule_out_remedy(self, cause: Cause, treated: Condition, label: str) -> None:
        """If `contrast` tried the remedy, and the failure outlasted it."""
        for tried, with_it, without in self._compared:
            if tried == treated and lasts(with_it.tally, without.tally):
                self.rule_out(cause, *arms((with_it, without), self.untreated, label))
                return

    def rule_out_pinning(self, what: Cause | str, pinned: Arm, free: Arm) -> None:
        """If the test passes about as often with something held as it was in a failing trial."""
        passes = [Tally(arm.tally.passes, arm.tally.runs) for arm in (free, pinned)]
        if lasts(*passes) and p_higher(pinned.tally, free.tally) > 0.1:
            self.rule_out(what, pinned, free)

    def once(self, experiment: Callable[["Inquiry"], Any]) -> Any:
        """The result of an experiment that several causes read."""
        if experiment not in self._shared:
            self._shared[experiment] = experiment(self)
        return self._shared[experiment]

    def fails(self, trial: Trial) -> bool:
        return trial.failure is not None and self.signature.matches(trial.failure.signature)

    def run(self, condition: Condition, seeds: Sequence[Seeds] | int, seconds: float | None = None) -> Sample:
        if isinstance(seeds, int) and self.pinned:
            seeds = [self.pinned] * seeds
        started = self.bench.lab.clock()
        trials = self.bench.run(condition, seeds, min(self.left, seconds or self.left * 2 * SHARE))
        failing = [trial for trial in trials if self.fails(trial)]
        passing = [trial for trial in trials if trial.ran and not trial.failure]
        other = sum(1 for trial in trials if trial.failure) - len(failing)
        return Sample(failing, passing, other, self.bench.lab.clock() - started)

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
        size = self.first_size(condition)
        while sample.seconds < seconds and sample.tally.runs < most and self.left:
            more = self.run(condition, size)
            sample += more
            if not more.tally.runs or (len(sample.failing) >= failures and len(sample.passing) >= passes):
                break
            size = _next_size(size, more.seconds, seconds - sample.seconds, most - sample.tally.runs)
        return sample

    def contrast(
        self, control: Condition, treated: Condition, most: int = 4000
    ) -> tuple[Sample, Sample] | None:
        """Both samples, if the treatment all but removes the failure."""
        with_it, without, share = Sample(), Sample(), self.left * SHARE
        self._compared.append((treated, with_it, without))
        seconds = share
        size = self.first_size(control)
        while (
            (spent := with_it.seconds + without.seconds) < seconds and with_it.tally.runs < most and self.left
        ):
            with_it += self.run(control, size)
            without += self.run(treated, size)
            if removes(with_it.tally, without.tally):
                return with_it, without
            lasting = lasts(with_it.tally, without.tally)
            if lasting or without.other > len(without.passing) or len(without.failing) >= 20:
                return None
            # A rare failure that the treatment has not had once is worth more time.
            seconds = share * (2 if len(with_it.failing) > 1 and not without.failing else 1)
            took = with_it.seconds + without.seconds - spent
            size = _next_size(size, took, seconds - spent - took, most - with_it.tally.runs)
        if removes(with_it.tally, without.tally, SIGNIFICANT_AT_LAST):
            return with_it, without
        return None

    def first_size(self, condition: Condition) -> int:
        slow = condition.isolation is Isolation.PROCESS or (self.bench.slowest or 0) > 0.2
        return self.bench.lab.jobs if slow else max(8, self.bench.lab.jobs)

    def separately(self) -> Condition:
        return self.condition.unbatched()


def removes(control: Tally, treated: Tally, level: float = SIGNIFICANT) -> bool:
    return p_higher(control, treated) < level and treated.rate <= control.rate / 4


def lasts(control: Tally, treated: Tally) -> bool:
    return treated.failures >= LASTING and treated.rate > control.rate / 2


def arms(contrast: tuple[Sample, Sample], with_it: str, without: str) -> tuple[Arm, ...]:
    return Arm(with_it, contrast[0].tally), Arm(without, contrast[1].tally)


def _next_size(size: int, took: float, seconds: float, runs: int) -> int:
    return int(max(min(2 * size, size * seconds / max(took, 1e-6), runs), 2))


def culprit(site: str) -> str:
    """From `file:line in function` to `file::function`, which outlasts an edit."""
    place, _, function = site.partition(" in ")
    return f"{place.rpartition(':')[0]}::{function}"
