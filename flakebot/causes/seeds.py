"""The experiment behind `unseeded-rng` and `hash-order`: which of a trial's seeds does the outcome follow?"""

from dataclasses import dataclass

from flakebot.causes.inquiry import SIGNIFICANT, SIGNIFICANT_AT_LAST, Inquiry, Sample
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


def dependence(inquiry: Inquiry) -> Dependence:
    """From here on the witness's seeds stay pinned."""
    failing, condition = inquiry.witness.seeds, inquiry.separately()
    # In Rust and Go a trial's seed reaches nothing but the shuffle.
    if inquiry.certain or not inquiry.passed or not (inquiry.offers("draws") or inquiry.offers("seed")):
        return Dependence(None, Tally())
    inquiry.pinned = failing
    replayed = inquiry.run(condition, 2)
    if not replayed.passing:
        passing = inquiry.passed.seeds
        # The test's own seed comes first: a random pick from a set follows the hash seed too.
        parts = ("test", "hash", "startup")
        crosses = [(part, failing._replace(**{part: getattr(passing, part)})) for part in parts]
        for part, other in dict.fromkeys([*crosses, ("test", passing)]):
            changed = inquiry.run(condition, [other] * 2) if other != failing else Sample()
            if changed.passing and not changed.failing:
                replayed += inquiry.run(condition, REPLAYS - 2)
                changed += inquiry.run(condition, [other] * (REPLAYS - 2))
                if (
                    not replayed.passing
                    and not changed.failing
                    and p_higher(replayed.tally, changed.tally) < SIGNIFICANT_AT_LAST
                ):
                    inquiry.certain = True
                    return Dependence(part, replayed.tally, other, changed.tally)
                break

    # The seed may still decide how likely a failure is, with scheduling doing the rest.
    if condition.isolation is not Isolation.PROCESS and inquiry.tally.rate < 0.25:
        replayed += inquiry.sample(condition, failures=12, most=40, seconds=1)
        if p_higher(replayed.tally, inquiry.tally) < SIGNIFICANT:
            other = failing._replace(test=inquiry.passed.seeds.test)
            changed = inquiry.run(condition, [other] * replayed.tally.runs)
            if p_higher(replayed.tally, changed.tally) < SIGNIFICANT:
                inquiry.tally = replayed.tally
                return Dependence("test", replayed.tally, other, changed.tally)
    return Dependence(None, replayed.tally, natural=inquiry.tally)
