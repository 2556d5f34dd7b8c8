"""Running head and base on the same fresh seeds until the verdict is settled."""

import math
import statistics
from collections.abc import Callable
from dataclasses import dataclass, replace

from flakebot.method.gate import FEWEST, Pairs
from flakebot.method.search import Reproduction
from flakebot.method.verdict import EARLY, FULL_COMPARISON, MODEST_RISE, Counted, Decision, judge, looks
from flakebot.model.condition import Condition
from flakebot.model.failure import Signature
from flakebot.model.result import Verdict
from flakebot.model.trial import Isolation, Tally
from flakebot.stats.compare import p_higher
from flakebot.trials.counting import AuditedCount, Controls
from flakebot.trials.counts import Counts
from flakebot.trials.source import Revision
from flakebot.trials.trials import Trials

# Shares of the budget: for a verdict that only needs narrowing, and for one that is still open.
NARROWING_SHARE, LAST_SHARE = 0.25, 0.85
# "Every time" must hold across hash seeds and imports, which only fresh processes vary.
CONTROLS_FOR_ALWAYS = 8
SLOWER = 1.25
# A second, rarer fault can hide behind a common flake. So none is excused while the next look is this cheap.
CHEAP_SECONDS, MOST_CHEAP_TRIALS = 0.5, 1600


@dataclass(frozen=True, slots=True)
class Comparison:
    condition: Condition
    signature: Signature
    pairs: Pairs
    decision: Decision
    notes: tuple[str, ...] = ()


def compare(
    found: Reproduction,
    condition: Condition,
    base: Revision | None,
    known: Counted,
    inert: Callable[[], bool],
    more_to_come: bool = False,
) -> Comparison:
    """`known` holds what is known beside the counts. `more_to_come` says that trials in CI's order follow."""
    trials = found.count.trials
    started, comparer = trials.budget.spent, _Comparer(found, condition, base, known, inert)
    if base and comparer.is_dear(more_to_come) and (cheaply := comparer.head_first(more_to_come)):
        return cheaply
    if base and comparer.known.scheduled and trials.startup < trials.budget.left / 20:
        trials.source.dice.renew()  # Head's processes have been through the search, and base's have not.
    comparison = comparer.in_pairs()
    pairs, verdict = comparison.pairs, comparison.decision.verdict
    # Forks of one process are not quite independent, so a modest rise must hold in new processes too.
    if (
        pairs.base
        and comparison.condition.isolation is not Isolation.PROCESS
        and verdict is Verdict.NEW_FLAKE
    ):
        head, other = (side.tally(comparison.signature) for side in (pairs.head, pairs.base))
        if head.rate < MODEST_RISE * other.rate and trials.budget.left > 3 * (trials.budget.spent - started):
            trials.source.dice.renew()
            return comparer.in_pairs()
    if base and condition.load and not pairs.head.passing and not verdict.blocks and not inert():
        return replace(comparison, decision=_slowdown(trials, base, condition) or comparison.decision)
    return comparison


class _Comparer:
    def __init__(
        self,
        found: Reproduction,
        condition: Condition,
        base: Revision | None,
        known: Counted,
        inert: Callable[[], bool],
    ) -> None:
        self._found, self._condition, self._base, self._inert = found, condition, base, inert
        self._trials = found.count.trials
        scheduled = not condition.undisturbed or not found.count.repeats(found.signature)
        self.known = replace(known, scheduled=scheduled)
        self._on_base = {found.signature} if known.known_on_base else set()
        self._replayed = set(self._on_base)
        self._budget = self._trials.budget.until(LAST_SHARE)

    def is_dear(self, more_to_come: bool) -> bool:
        """Whether the pairs that the gate wants would take much of the time that is left."""
        trials = self._trials
        plain = self._condition == self._found.count.condition and not self.known.scheduled
        if self.known.base_passes and not self.known.head_passes:
            return False  # Base's failures would then be the surprise, and only pairs are audited.
        pace = max(self._found.count.pace, trials.slowest / trials.source.jobs)
        return plain and 2 * FEWEST * pace > trials.budget.left / (6 if more_to_come else 3)

    def head_first(self, more_to_come: bool) -> Comparison | None:
        """A seed on which head passes can show no harm, so base runs only those on which head fails.

        None once base passes on one of them: only counts of both sides can then tell.
        """
        trials, condition, base = self._trials, self._condition.unbatched(), self._base
        assert base
        head, other = self._found.count.counts(), Counts()
        waiting = [trial for ran in head.failing.values() for trial in ran]
        while True:
            (replays,) = trials.run_on([base], condition, [trial.seeds for trial in waiting])
            shared = Counts.of(waiting, replays).shared
            head, other = head + Counts(shared=shared), other + Counts.of(replays)
            self._on_base.update(shared)
            if shared.total() < len(waiting) and len(replays) == len(waiting):
                return None
            comparison = self._judge(Pairs(head, other, replayed=True), condition, last=False)
            settled = self._settled(comparison) or (
                more_to_come and comparison.decision.verdict is Verdict.FLAKE
            )
            if settled or not self._budget.left:
                return comparison
            trials.show("running head, and base where head fails", head.tally(), other.tally())
            jobs = trials.source.jobs
            wanted = min(FEWEST - head.runs, (4 if head.passing else 1) * jobs)
            size = math.ceil(max(wanted, 1) / jobs) * jobs
            (ran,) = trials.run_on([trials.subject], condition, size, self._budget.left, finish=True)
            head, waiting = head + Counts.of(ran), [trial for trial in ran if trial.failure]

    def in_pairs(self) -> Comparison:
        trials, base = self._trials, self._base
        # Where base passes, only head's "every time" is in question, and the search has looked at that.
        searched = self._found.count.counts(isolation=Isolation.PROCESS).runs if self.known.base_passes else 0
        fresh = 0 if self.known.head_passes else max(CONTROLS_FOR_ALWAYS - searched, 0)
        if self.known.base_passes:  # Then the cheap trials that blame the change matter more.
            fresh = min(fresh, int(self._budget.left / 4 / max(trials.startup, 0.001)))
        controls = Controls(fresh, trials.budget.total * NARROWING_SHARE)
        revisions = [trials.subject, base] if base else [trials.subject]
        count = self._found.count.successor(revisions, self._condition, controls)
        narrowed = trials.budget.part(min(trials.budget.total * NARROWING_SHARE, trials.budget.left / 3))
        halfway = trials.budget.part((narrowed.left + self._budget.left) / 2)
        for size in looks():
            for time in (narrowed, halfway, self._budget):
                step = "comparing head with base" if base else "counting"
                count.extend(size, time.left, limit=trials.budget.left, step=step)
                if count.tally().runs >= size:
                    break
                # Stopping between looks, for a verdict that blames nobody, adds no false blame.
                early = self._look(count, last=False)
                head, other = (count.tally(self._found.signature, side) for side in (0, -1))
                thin = head.runs < FULL_COMPARISON and head.failures > other.failures and time is narrowed
                if self._settled(early) and (self._inert() or not thin):
                    return early
            complete = count.tally().runs >= size
            comparison = self._look(count, last=not complete)
            verdict = comparison.decision.verdict
            cheap = (
                size < MOST_CHEAP_TRIALS and count.pace * size < CHEAP_SECONDS and verdict is Verdict.FLAKE
            )
            doubt = base and not verdict.blocks and (cheap or not (comparison.pairs.enough or self._inert()))
            # More of the same code, from seeds that decide the outcome, would only narrow the rate.
            sure = verdict is Verdict.FLAKE and not self.known.scheduled and self._inert()
            if not complete or (sure and not cheap) or (comparison.decision.final and not doubt):
                break
        return comparison

    def _settled(self, comparison: Comparison) -> bool:
        """Whether counting may stop short. "Every time" needs its trials, whatever the change is."""
        verdict = comparison.decision.verdict
        return not verdict.blocks and (
            comparison.pairs.enough or (verdict is Verdict.FLAKE and self._inert())
        )

    def _look(self, count: AuditedCount, last: bool) -> Comparison:
        head = count.counts()
        if not self._base:
            return self._judge(Pairs(head), count.condition, last, count.notes)
        if count.never_runs(side=1) and head.runs:
            self.known = replace(self.known, new_test=True, why_new="Base skips the test")
            return self._judge(Pairs(head), count.condition, last, count.notes)
        base = count.counts(1)
        # One replay can show on base a failure that thousands of fresh seeds would miss.
        searched = self._found.count.counts().failing
        for signature in list(searched)[:4]:
            if self.known.head_passes and signature not in {*self._replayed, *base.failures}:
                seeds = [searched[signature][0].seeds]
                (again,) = self._trials.run_on([self._base], count.condition.unbatched(), seeds)
                self._replayed.add(signature)
                self._on_base.update(Counts.of(again).failures)
        return self._judge(Pairs(head, base), count.condition, last, count.notes)

    def _judge(
        self, pairs: Pairs, condition: Condition, last: bool, notes: list[str] | None = None
    ) -> Comparison:
        pairs = replace(
            pairs,
            also_on_base=frozenset(self._on_base),
            searched=frozenset(self._found.count.counts().failures),
            seconds=self._trials.budget.spent,
        )
        known = replace(self.known, inert=self._inert())
        signature, decision = judge(pairs, self._found.signature, known, last)
        return Comparison(condition, signature, pairs, decision, tuple(notes or ()))


def _slowdown(trials: Trials, base: Revision, condition: Condition) -> Decision | None:
    """Under a load that always fails both commits, only their times when idle can tell them apart."""
    revisions = trials.run_on([trials.subject, base], condition.idle(), 24, trials.budget.left / 4)
    new, old = ([trial.seconds for trial in side] for side in revisions)
    if not new or not old:
        return None
    middle = statistics.median(new + old)
    slow, quick = (Tally(sum(seconds > middle for seconds in side), len(side)) for side in (new, old))
    ratio = statistics.median(new) / max(statistics.median(old), 1e-9)
    if ratio < SLOWER or p_higher(slow, quick) > EARLY:
        return None
    reason = f"It misses a time limit under load, and the change makes it take {ratio:.1f} times as long."
    return Decision(Verdict.NEW_FLAKE, reason, True)
