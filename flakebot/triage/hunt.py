"""Finding a condition under which the test fails: first as CI runs it, then under ever more pressure."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass

from flakebot.causes.amplify import HEAVY_LOAD, loaded
from flakebot.model.failure import Signature
from flakebot.model.question import Replay
from flakebot.model.trial import Isolation, Order, Tally, Trial
from flakebot.soak.bench import Bench
from flakebot.soak.counts import Counts
from flakebot.soak.series import Controls, Series
from flakebot.stats.compare import p_higher
from flakebot.triage.conditions import describe
from flakebot.triage.grounds import Ground, choose_grounds, pressures
from flakebot.triage.outward import Reach, go_outward

HUNT_SHARE = 0.75
"""Of the budget."""
FIRST_TRIALS, FEW = 100, 3
# Seconds for one turn at a condition.
FIRST_TURN, LONGEST_TURN = 0.3, 3.0
COMMON_ENOUGH, MOST_HASH_SEEDS = 3, 150
LOADS = (1, 2, 3, 4, 6)


@dataclass(frozen=True, slots=True)
class Lead:
    series: Series
    signature: Signature
    as_ci: Tally | None = None
    """The count as CI runs the test, if the series runs it in some other way."""


class Hunt:
    def __init__(
        self, bench: Bench, signature: Signature | None = None, replay: Replay | None = None
    ) -> None:
        self._bench, self._signature, self._replay = bench, signature, replay or Replay()
        self._ends = bench.started + bench.budget * HUNT_SHARE
        self.reach = Reach()
        self._grounds: list[Ground] = []
        # A rare failure needs cheap trials, whatever the signs. A slow test gains nothing from them.
        cheapest = bench.lab.profile.isolation or (Isolation.PROCESS if bench.slow else Isolation.BATCH)
        self.alone = Series(bench, bench.natural(), cheapest=cheapest, controls=Controls(4, 1.0))

    @property
    def suite(self) -> Series | None:
        return self.reach.suite

    @property
    def notes(self) -> list[str]:
        return self.reach.notes

    def run(self, first: Trial | None = None) -> Lead | None:
        """`first` is a trial that the test has already had, alone and in a fresh process."""
        if first:
            self.alone.include(first)
        self._bench.show("running it alone")
        self.alone.extend(FIRST_TRIALS, 1.5, until=self._wanted, step="running it alone")
        self._confirmed(self.alone)  # Other conditions start from the isolation that this settles on.
        self._seek_a_pass()
        self.reach = go_outward(self.alone, self._signature)
        for lead in filter(None, self._leads()):
            lead = self._made_common(lead) if lead.as_ci is None else lead
            # More trials may have shown that the failure was flakebot's own doing.
            if lead.series.tally(lead.signature).failures:
                return lead
        return None

    def _leads(self) -> Iterator[Lead | None]:
        yield self._natural_lead()
        if self._signature and self.unamplified().runs > 1 and not self.unamplified().passing:
            return  # It never gets as far as CI's failure.
        self._grounds = choose_grounds(self.alone, self.reach, self._replay)
        while self._left > 0 and (grounds := [g for g in self._grounds if g.spent < math.inf]):
            yield self._search(min(grounds, key=lambda ground: ground.due))

    def unamplified(self) -> Counts:
        natural = {self.alone, self.suite, *(g.series for g in self._grounds if not g.amplifies)}
        return sum((series.counts() for series in natural if series), Counts())

    def tried(self) -> list[str]:
        return [
            f"{describe(ground.series.condition)}: {ground.series.tally(self._signature)}"
            for ground in self._grounds
            if ground.amplifies and ground.series.tally().runs
        ]

    @property
    def _left(self) -> float:
        return min(self._bench.left, self._ends - self._bench.lab.clock())

    def _wanted(self, trial: Trial) -> bool:
        return trial.failure is not None and (
            not self._signature or self._signature.matches(trial.failure.signature)
        )

    def _seek_a_pass(self) -> None:
        """A message that is the same in every fork, and differs between processes, follows the hash seed.

        Such a test may pass under only one order in dozens.
        """
        alone = self.alone
        if alone.tally().passes or alone.condition.isolation is Isolation.PROCESS:
            return
        alone.extend(alone.tally().runs + 4, 1.0, fresh=True)
        forked = {
            trial.failure.message
            for trial in self._bench.run(alone.condition.unbatched(), 4, self._left / 4)
            if trial.failure
        }
        fresh = alone.counts(isolation=Isolation.PROCESS).failing.values()
        messages = {t.failure.message for trials in fresh for t in trials if t.failure}
        if len(_plain(forked)) == 1 and len(_plain(forked | messages)) > 1:
            ends = self._bench.lab.clock() + self._left / 2
            while (
                not alone.tally().passes
                and alone.tally().runs < MOST_HASH_SEEDS
                and self._bench.lab.clock() < ends
                and self._left
            ):
                alone.extend(seconds=0.3, step="trying hash seeds", fresh=True)

    def _natural_lead(self) -> Lead | None:
        alone, suite = self.alone, self.suite
        found = self._confirmed(alone)
        matters = suite and (self.reach.accompanied or not suite.tally().passes)
        if suite and matters and (in_suite := self._confirmed(suite)):
            if not suite.tally().passes and alone.tally().passes:
                return Lead(suite, in_suite)
            for signature in suite.counts().signatures(self._signature):
                if not self._fails_alone(suite, signature):
                    return Lead(suite, signature)
            if suite.tally().failures > 2 and suite.tally().passes and not self._bench.slow:
                alone.extend(FIRST_TRIALS * 2, 0.5)
            if p_higher(suite.tally(), alone.tally()) < 0.05:
                return Lead(suite, in_suite)
            found = self._confirmed(alone)
        if not found:
            return None
        if not suite or suite.tally().failures or alone.tally().passes:
            return Lead(alone, found)
        # A slow test has had so few trials that its never passing alone may be chance.
        alone.extend(FEW, limit=self._left / 4)
        return Lead(alone, found, None if alone.tally().passes else suite.tally(found))

    def _fails_alone(self, series: Series, signature: Signature) -> bool:
        """A failure that follows its seed can turn up under any condition, and owes nothing to it."""
        if not self.alone.tally(signature).failures:
            self.alone.try_seeds(series.counts().failing[signature][0].seeds)
        return self.alone.tally(signature).failures > 0

    def _confirmed(self, series: Series) -> Signature | None:
        """The series' commonest wanted failure, once it is clear that parallel trials did not make it."""
        ends = self._bench.lab.clock() + self._left / 2
        while found := series.counts().signatures(self._signature):
            if series.confirmed(found[0]) or self._bench.lab.clock() > ends or not self._bench.left:
                return found[0]
            runs = series.tally().runs
            series.extend(runs + max(runs // 2, 8), 0.5, step="confirming the failure")
        return None

    def _made_common(self, lead: Lead) -> Lead:
        """A rare failure that no seed replays is too rare to compare, unless pressure makes it common."""
        series, signature = lead.series, lead.signature
        if series.repeats(signature) or self._bench.slow or series.condition.order is not Order.ALONE:
            return lead

        def common(series: Series, seconds: float) -> bool:
            for _ in range(5):
                if series.tally(signature).failures < COMMON_ENOUGH:
                    step = f"measuring the rate {describe(series.condition)}"
                    series.extend(seconds=seconds / 5, limit=self._left, step=step)
            return series.tally(signature).failures >= COMMON_ENOUGH

        if common(series, 1.5):
            return lead
        for ground in reversed(pressures(self.alone, self.reach)):
            # The race detector finds failures of its own.
            other = ground.series.condition.probes.get("race")
            if not other and common(ground.series, min(self._left / 4, 8 * ground.weight)):
                return self._amplified(ground.series, signature)
        return lead

    def _search(self, ground: Ground) -> Lead | None:
        series, step = ground.series, f"searching {describe(ground.series.condition)}"
        self._bench.show(step)
        seconds = min(max(ground.spent, FIRST_TURN), LONGEST_TURN)
        limit = min(max(self._bench.budget / 8, ground.spent, 4 * self.alone.pace), self._left)
        started = self._bench.lab.clock()
        series.extend(seconds=seconds, limit=limit, until=self._wanted, step=step, fresh=ground.fresh)
        never_runs = series.never_runs()
        ground.spent += math.inf if never_runs else max(self._bench.lab.clock() - started, seconds)
        if not series.tally().runs:  # Other trials in a scope this wide would not end in time either.
            for other in [other for other in self._grounds if other.wait >= ground.wait > 0]:
                other.wait += limit / 2
        found = self._confirmed(series)
        if not found:
            return None
        if self._fails_alone(series, found):
            return Lead(self.alone, found)
        if not ground.amplifies:
            return Lead(series, found)
        return self._amplified(series, found)

    def _amplified(self, series: Series, signature: Signature) -> Lead:
        if series.condition.load > self._bench.natural().load:
            series = self._lightest_load(series, signature)
        return Lead(series, signature, self.unamplified().tally(signature))

    def _lightest_load(self, heavy: Series, signature: Signature) -> Series:
        """Enough load fails any timeout on both commits, and would hide that one is slower."""
        heavy.extend(8, 1.0, limit=self._left)
        if heavy.tally(signature).rate < 0.6:
            return heavy
        for burners in (n for n in LOADS if self._bench.natural().load < n < HEAVY_LOAD):
            lighter = heavy.successor(condition=loaded(heavy.condition, burners))
            lighter.extend(12, 1.0, limit=self._left, step=f"searching {describe(lighter.condition)}")
            if lighter.tally(signature).failures > 1:
                return lighter
        return heavy


def _plain(messages: set[str]) -> set[str]:
    """Without the addresses of objects and the paths of workers."""
    return {re.sub(r"0x[0-9a-f]+|/\S+", "", message) for message in messages}
