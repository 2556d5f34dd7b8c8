"""Trying a test at other times, in other zones and locales, and with files and rows in other orders.

Each variation gives the same outcome every time, so it gets one trial, and only a failure gets more.

A failure counts only if it comes again in a fresh process. Two zones and the `C` locale are always tried,
since C code uses them unseen. Before a change is excused, head runs under the other variations too, and base
wherever head fails.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from flakebot.causes.ambient.bench import Bench
from flakebot.causes.evidence import Evidence
from flakebot.method.change import Change
from flakebot.method.search_plan import Option
from flakebot.model.ambient import Variation, WatchAmbient, is_hooked, is_instant, near, variation_of
from flakebot.model.failure import Signature
from flakebot.model.question import Replay
from flakebot.model.result import Cause
from flakebot.model.trial import Isolation, Tally, Trial
from flakebot.trials.budget import Budget
from flakebot.trials.counting import NO_CONTROLS, AuditedCount
from flakebot.trials.source import Revision

TURN_SECONDS, HEAD_START = 0.5, 3.0
# Its share of the search, while it has variations that the test's calls suggest, and after that.
LIKELY, UNLIKELY = 6.0, 0.5
COUNTED = 4
WAYS = {
    Cause.CLOCK: "at other times",
    Cause.TIMEZONE: "in other time zones",
    Cause.LOCALE: "in other locales",
    Cause.FILE_ORDER: "with folders listed in other orders",
    Cause.ROW_ORDER: "with the rows of unordered queries reversed",
}


@dataclass(frozen=True, slots=True)
class Provoked:
    count: AuditedCount
    signature: Signature


class Survey:
    def __init__(
        self, alone: AuditedCount, signature: Signature | None, replay: Replay, budget: Budget
    ) -> None:
        self._budget = budget
        self._alone, self._trials, self._signature = alone, alone.trials, signature
        self._ci_time = replay.time
        self._passed: Counter[Cause] = Counter()
        self.due = 0.0
        """When its next turn comes, on the scale of `Option.due`."""
        self.notes: list[str] = []

    @property
    def contested(self) -> bool:
        """Whether there is a change that may be at fault."""
        trials = self._trials
        change = Change(trials.checkout.tree, trials.source.changed)
        return trials.base not in (None, trials.subject) and not change.is_inert(trials.read)

    def goes_before(self, option: Option) -> bool:
        """What the test's calls suggest has time for a few processes before anything is tried blindly."""
        early = self.due * LIKELY < HEAD_START + 4 * self._trials.startup
        return self.due < option.due or (option.blind and early and self._suggested)

    def turn(self) -> Provoked | None:
        """For a test that passes as it is."""
        self._trials.show("varying the clock, the zone, the locale and orders")
        time, bench = self._budget.part(TURN_SECONDS), self._bench
        while bench and self._waiting and self._budget.left:
            variation = next(iter(self._waiting))
            weight = self._waiting.pop(variation)
            if found := self._provoked(bench, variation, self._signature):
                return self._worst(bench, found, variation)
            self._note(bench, variation)
            if not time.left:
                self.due += time.spent / weight
                return None
        self.due = math.inf
        return None

    def tried(self) -> list[str]:
        return [f"{WAYS[cause]}: {Tally(0, runs)}" for cause, runs in self._passed.items() if runs]

    def only_base_passes(self, failing: Trial, budget: Budget) -> Provoked | None:
        """For a test that always fails on both commits. On another day it may still catch the change."""
        self._trials.show("looking for a time or a place at which base passes")
        head = Bench(self._trials, self._alone.condition, failing.seeds, budget, Revision.HEAD)
        base = head.on(Revision.BASE)
        for variation in filter(base.passes, base.variations.likely_to_pass()):
            if head.failure(variation) and (fresh := head.again(variation)):
                return self._counted(head, variation, fresh)
        return None

    def on_head(self, evidence: Evidence, budget: Budget) -> Provoked | None:
        """For a fix, which may only have moved the failure to another day, zone or order."""
        was, causes = variation_of(evidence.condition), varied_causes(evidence)
        if not causes:
            return None
        self._trials.show("trying the fix under the other variations")
        head = Bench(self._trials, self._alone.condition, evidence.witness.seeds, budget, Revision.HEAD)
        variations = _like(was, [*head.variations.likely_to_fail(), *head.variations.unlikely_to_fail()])
        same_kind = (each for each in variations if all(part.cause in causes for part in each))
        return next(filter(None, (self._provoked(head, each) for each in same_kind)), None)

    @cached_property
    def _bench(self) -> Bench | None:
        passed, trials = next(iter(self._alone.counts().passing), None), self._trials
        if passed is None:
            return None
        bench = Bench(trials, self._alone.condition, passed.seeds, self._budget, trials.subject)
        bench.know((), passed)
        return bench

    @cached_property
    def _suggested(self) -> bool:
        if not (bench := self._bench):
            return False
        fresh = bench.condition.isolation is Isolation.PROCESS  # Then a glance would save nothing.
        return bool((bench.variations.signs if fresh else bench.glance()).places)

    @cached_property
    def _waiting(self) -> dict[Variation, float]:
        """In the order in which they are tried, each with its weight."""
        assert self._bench
        variations, time = self._bench.variations, self._ci_time
        likely = variations.likely_to_fail(time)
        sooner = [each for each in likely if not time or near(each, time)]
        waiting = dict.fromkeys(sooner, LIKELY if variations.signs.watched else 1.0)
        for later in (*variations.unlikely_to_fail(), *likely):
            waiting.setdefault(later, UNLIKELY)
        # A test that minds the hooks themselves would fail under all that need them.
        minds = variations.signs.watched and not self._bench.passes((WatchAmbient(),))
        return {each: weight for each, weight in waiting.items() if not (minds and is_hooked(each))}

    def _note(self, bench: Bench, variation: Variation) -> None:
        self._passed[variation[-1].cause] += bench.passes(variation)
        faithful = bench.variations.signs.faithful
        if bench.failure(variation) and bench.passes(faithful(variation)):
            # The test sets its own time against that of the imports, so it is no use to move only one.
            self._waiting = {each: weight for each, weight in self._waiting.items() if each == faithful(each)}

    def _provoked(self, bench: Bench, variation: Variation, like: Signature | None = None) -> Provoked | None:
        if not bench.failure(variation):
            return None
        variation = bench.variations.signs.faithful(variation)
        signature = bench.failure(variation)
        wanted = signature and (not like or like.matches(signature))
        fresh = bench.again(variation) if wanted and any(bench.pairs(variation)) else None
        return self._counted(bench, variation, fresh) if fresh else None

    def _counted(self, bench: Bench, variation: Variation, fresh: Trial) -> Provoked:
        assert fresh.failure
        condition, signature = bench.condition.plus(*variation), fresh.failure.signature
        count = AuditedCount(
            self._trials, condition, [bench.revision], cheapest=condition.isolation, controls=NO_CONTROLS
        )
        count.include(fresh)
        if not self._trials.slow:
            count.extend(COUNTED, limit=self._trials.budget.left / 2)
        return Provoked(count, signature)

    def _worst(self, head: Bench, found: Provoked, variation: Variation) -> Provoked:
        """Both commits may fail on the 31st, and only head at weekends. The comparison must be made there."""
        if not self.contested:
            return found
        self._trials.show("looking for a variation under which only head fails")
        head.budget = head.budget.part(head.budget.left / 2)
        for each in self._only_head_fails(head, _like(variation, [variation, *self._waiting])):
            if worse := found if each == variation else self._provoked(head, each):
                return worse
        return found

    def _only_head_fails(self, head: Bench, variations: Iterable[Variation]) -> Iterator[Variation]:
        base = head.on(Revision.BASE)
        for count, variation in enumerate(variations):
            if not head.budget.left:
                self.notes.append(f"There was time to compare the commits under only {count} variations.")
                return
            faithful = head.variations.signs.faithful(variation)
            signature = head.failure(variation) and head.failure(faithful)
            if signature and base.trial(faithful) and not base.fails(faithful, signature):
                yield variation


def varied_causes(evidence: Evidence) -> list[Cause]:
    """Those of the survey's causes that have a part in the failure."""
    applied = {each.cause for each in variation_of(evidence.condition)}
    return [cause for cause in WAYS if cause in applied or evidence.found(cause)]


def _like(known: Variation, variations: Iterable[Variation]) -> list[Variation]:
    """A failure at one instant is too rare to hold against a change, unless that is the failure at issue."""
    return [each for each in variations if is_instant(known) or not is_instant(each)]
