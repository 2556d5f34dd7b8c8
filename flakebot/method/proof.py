"""Whether counts prove a fix. Like verdicts, they are looked at only at planned sizes."""

from dataclasses import dataclass

from flakebot.model.result import Proof
from flakebot.model.trial import Tally
from flakebot.model.words import plural
from flakebot.stats.compare import p_higher
from flakebot.stats.intervals import interval, percent
from flakebot.trials.counts import Counts

# An unfixed test may be called fixed at most once in 20. This is what each look spends of that.
EARLY, LAST = 0.001, 0.03
# Stopping at the first proof would miss a fix that only makes the failure ten times rarer.
THOROUGH = 30


@dataclass(frozen=True, slots=True)
class Judgement:
    proof: Proof
    reason: str
    final: bool


def judge(base: Tally, head: Tally, last: bool = False) -> Judgement:
    counts = f"It failed {base} without the change and {head} with it"
    if head.failures:
        return Judgement(Proof.STILL_FAILING, f"{counts}.", True)
    if p_higher(base, head) < (LAST if last else EARLY):
        reason = f"{counts}, so its rate is now below {percent(interval(head)[1])}."
        return Judgement(Proof.FIXED, reason, base.failures >= THOROUGH)
    if not base.failures:
        return Judgement(
            Proof.UNPROVEN, f"Base did not fail either ({base}), so passes prove nothing.", False
        )
    chance, more = (1 - base.rate) ** head.runs, max(runs_to_prove(base) - head.runs, 1)
    reason = (
        f"{counts}, but unfixed code passes {plural(head.runs, 'run')} {chance:.0%} of the time. "
        f"About {plural(more, 'more run')} on each commit would settle it."
    )
    return Judgement(Proof.UNPROVEN, reason, False)


def skips_more(head: Counts, base: Counts) -> bool:
    """Whether the change may skip the trials that would fail. Chance alone gives either side a few more."""
    new, old = (Tally(side.absent, side.absent + side.runs) for side in (head, base))
    return head.absent > base.absent + 1 and (not base.absent or p_higher(new, old) < LAST)


def runs_to_prove(base: Tally) -> int:
    """On each commit, if base keeps its rate and head never fails."""
    failures = base.failures + 1
    while True:
        runs = round(failures / base.rate)
        if p_higher(Tally(failures, runs), Tally(0, runs)) < LAST:
            return runs
        failures += 1
