"""The experiment behind `unseeded-rng` and `hash-order`: which of a trial's seeds does the outcome follow?"""

from dataclasses import dataclass, replace

from flakebot.causes.evidence import Evidence
from flakebot.causes.samples import SIGNIFICANT, SIGNIFICANT_AT_LAST, Sample
from flakebot.model.trial import Isolation, Seeds, Tally
from flakebot.stats.compare import p_higher

# Seven failures against seven passes are the fewest that reach SIGNIFICANT.
REPLAYS = 7


@dataclass(frozen=True, slots=True)
class Dependence:
    part: str | None
    """The field of `Seeds` that decides, if one does."""
    replayed: Tally
    """The count with the witness's seeds."""
    other: Seeds | None = None
    changed: Tally = Tally()
    """The count with the `other` seeds, which differ from the witness's in `part`."""
    natural: Tally = Tally()
    """The count with fresh seeds."""
    certain: bool = False
    """Whether the seeds decide the outcome, and not only how likely it is."""

    def leaves(self, evidence: Evidence) -> Evidence:
        """From here on the witness's seeds stay pinned."""
        tally = self.replayed if self.part and not self.certain else evidence.tally
        return replace(evidence, pinned=evidence.witness.seeds, certain=self.certain, tally=tally)


def dependence(evidence: Evidence) -> Dependence:
    failing, condition = evidence.witness.seeds, evidence.separately()
    # In Rust and Go a trial's seed reaches nothing but the shuffle.
    if not evidence.passed or evidence.certain or not evidence.trials.runner.seeded:
        return Dependence(None, Tally())
    passed, evidence = evidence.passed, replace(evidence, pinned=failing)
    replayed = evidence.run(condition, 2)
    if not replayed.passing:
        passing = passed.seeds
        # The test's own seed comes first: a random pick from a set follows the hash seed too.
        parts = ("test", "hash", "startup")
        crosses = [(part, failing._replace(**{part: getattr(passing, part)})) for part in parts]
        for part, other in dict.fromkeys([*crosses, ("test", passing)]):
            changed = evidence.run(condition, [other] * 2) if other != failing else Sample()
            if changed.passing and not changed.failing:
                replayed += evidence.run(condition, REPLAYS - 2)
                changed += evidence.run(condition, [other] * (REPLAYS - 2))
                if (
                    not replayed.passing
                    and not changed.failing
                    and p_higher(replayed.tally, changed.tally) < SIGNIFICANT_AT_LAST
                ):
                    return Dependence(part, replayed.tally, other, changed.tally, certain=True)
                break

    # The seed may still decide how likely a failure is, with scheduling doing the rest.
    if condition.isolation is not Isolation.PROCESS and evidence.tally.rate < 0.25:
        replayed += evidence.sample(condition, failures=12, most=40, seconds=1)
        if p_higher(replayed.tally, evidence.tally) < SIGNIFICANT:
            other = failing._replace(test=passed.seeds.test)
            changed = evidence.run(condition, [other] * replayed.tally.runs)
            if p_higher(replayed.tally, changed.tally) < SIGNIFICANT:
                return Dependence("test", replayed.tally, other, changed.tally)
    return Dependence(None, replayed.tally, natural=evidence.tally)
