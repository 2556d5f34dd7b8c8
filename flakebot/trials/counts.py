"""Counts of trials by signature, in memory that does not grow with their number."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from flakebot.model.failure import Signature
from flakebot.model.trial import Tally, Trial

EXAMPLES = 4


@dataclass
class Counts:
    runs: int = 0
    failures: Counter[Signature] = field(default_factory=Counter)
    shared: Counter[Signature] = field(default_factory=Counter)
    """Failures that the other side had too, from the same seeds."""
    failing: dict[Signature, list[Trial]] = field(default_factory=dict)
    passing: list[Trial] = field(default_factory=list)
    absent: int = 0
    """Trials in which the test did not run."""
    why_absent: Trial | None = None

    @classmethod
    def of(cls, trials: Iterable[Trial], other: Iterable[Trial] = ()) -> "Counts":
        """`other` are the other side's trials, on some or all of the same seeds."""
        counts = cls()
        theirs = {(trial.seeds, trial.failure.signature) for trial in other if trial.failure}
        for trial in trials:
            if trial.failure:
                counts.failures[trial.failure.signature] += 1
                if (trial.seeds, trial.failure.signature) in theirs:
                    counts.shared[trial.failure.signature] += 1
                examples = counts.failing.setdefault(trial.failure.signature, [])
            elif trial.ran:
                examples = counts.passing
            else:
                counts.absent, counts.why_absent = counts.absent + 1, trial
                continue
            counts.runs += 1
            if len(examples) < EXAMPLES:
                examples.append(trial)
        return counts

    def __add__(self, other: "Counts") -> "Counts":
        failing = {
            s: (self.failing.get(s, []) + other.failing.get(s, []))[:EXAMPLES]
            for s in self.failing | other.failing
        }
        return Counts(
            self.runs + other.runs,
            self.failures + other.failures,
            self.shared + other.shared,
            failing,
            (self.passing + other.passing)[:EXAMPLES],
            self.absent + other.absent,
            other.why_absent or self.why_absent,
        )

    def tally(self, signature: Signature | None = None) -> Tally:
        """Of the failures that match, or of all."""
        return Tally(sum(self.failures[s] for s in self.signatures(signature)), self.runs)

    def unshared(self, signature: Signature) -> Tally:
        """Of the failures that the other side is not known to have had from the same seeds."""
        return Tally(self.failures[signature] - self.shared[signature], self.runs)

    def signatures(self, like: Signature | None = None) -> list[Signature]:
        """The commonest first."""
        return [s for s, _ in self.failures.most_common() if like is None or like.matches(s)]
