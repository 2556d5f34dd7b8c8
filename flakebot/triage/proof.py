"""Whether counts prove a fix. Like verdicts, they are looked at only at planned sizes."""

from dataclasses import dataclass

from flakebot.model.result import Proof
from flakebot.model.trial import Tally
from flakebot.stats.compare import p_higher
from flakebot.stats.intervals import upper_bound

# An unfixed test may be called fixed at most once in 20: the early looks share a part, and the last has the rest.
EARLY, LAST = 0.001, 0.03
# Stopping at the first proof would miss a fix that only makes the failure ten times rarer.
THOROUGH = 30


@dataclass(frozen=True, slots=True)
class Judgement:
    proof: Proof
    reason: str
    final: bool


def judge(base: Tally, head: Tally, last: bool = False) -> Judgement:
    if head.failures:
        return Judgement(Proof.STILL_FAILING, f"It failed {head} with the change, and {base} without.", True)
    if p_higher(base, head) < (LAST if last else EARLY):
        reason = f"It failed {base} without the change and {head} with it, so now less than {upper_bound(head):.2%}."
        return Judgement(Proof.FIXED, reason, base.failures >= THOROUGH)
    if not base.failures:
        return Judgement(
            Proof.UNPROVEN, f"Base did not fail either ({base}), so the passes prove nothing.", False
        )
    chance = (1 - base.rate) ** head.runs
    reason = (
        f"It failed {base} without the change and {head} with it, but unfixed code passes {head.runs:,} runs "
        f"{chance:.0%} of the time. About {max(runs_to_prove(base) - head.runs, 1):,} more runs on each commit would settle it."
    )
    return Judgement(Proof.UNPROVEN, reason, False)


def runs_to_prove(base: Tally) -> int:
    """On each commit, if base keeps its rate and head never fails."""
    failures = base.failures + 1
    while True:
        runs = round(failures / base.rate)
        if p_higher(Tally(failures, runs), Tally(0, runs)) < LAST:
            return runs
        failures += 1
