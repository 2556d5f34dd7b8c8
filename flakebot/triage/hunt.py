"""Finding a condition under which the test fails: first as CI runs it, then under ever more pressure."""

import functools
import math
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace

from flakebot.causes.amplify import HEAVY_LOAD, loaded
from flakebot.model.errors import CannotRun
from flakebot.model.failure import Signature
from flakebot.model.question import Replay
from flakebot.model.trial import Condition, Isolation, Order, Tally, Trial
from flakebot.soak.bench import Bench
from flakebot.soak.counts import Counts
from flakebot.soak.series import Controls, Series
from flakebot.stats.compare import p_higher
from flakebot.triage.conditions import describe

# Shares of the budget: for the whole hunt, and for going outward through the suite.
HUNT_SHARE, SUITE_SHARE = 0.75, 0.2
FIRST_TRIALS = 100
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


@dataclass
class Ground:
    """A condition to search."""

    series: Series
    weight: float
    """Its share of the time."""
    amplifies: bool = True
    fresh: bool = False
    wait: float = 0.0
    """Dear trials wait, so that cheap ones have had their chance first."""
    spent: float = 0.0

    @property
    def due(self) -> float:
        return self.wait + self.spent / self.weight


class Hunt:
    def __init__(
        self, bench: Bench, signature: Signature | None = None, replay: Replay | None = None
    ) -> None:
        self._bench, self._signature, self._replay = bench, signature, replay or Replay()
        self._ends = bench.started + bench.budget * HUNT_SHARE
        self._scopes: list[tuple[str, ...]] = []
        self._costs: dict[tuple[str, ...], float] = {}
        self._grounds: list[Ground] = []
        # A rare failure needs cheap trials, whatever the signs. A slow test gains nothing from them.
        cheapest = bench.lab.profile.isolation or (Isolation.PROCESS if bench.slow else Isolation.BATCH)
        self.alone = Series(bench, bench.natural(), cheapest=cheapest, controls=Controls(4, 1.0))
        self.suite: Series | None = None
        self.notes: list[str] = []

    def run(self, first: Trial | None = None) -> Lead | None:
        """`first` is a trial that the test has already had, alone and in a fresh process."""
        if first:
            self.alone.include(first)
        self._bench.show("running it alone")
        self.alone.extend(FIRST_TRIALS, 1.5, until=self._wanted, step="running it alone")
        self._confirmed(self.alone)  # Other conditions start from the isolation that this settles on.
        self._seek_a_pass()
        self._go_outward()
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
        self._grounds = self._choose_grounds()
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
        return min(self._bench.left, self._ends - time.monotonic())

    @property
    def _accompanied(self) -> bool:
        """Whether the suite runs or imports another test first. If not, the test is as good as alone."""
        bench = self._bench
        if not self.suite or "suite" not in bench.subject.runner.probes:
            return self.suite is not None
        try:
            tests = bench.subject.runner.tests(self.suite.condition.scope)
        except CannotRun:
            return True
        return tests[:1] != [bench.test] or len({test.partition("::")[0] for test in tests}) > 1

    def _wanted(self, trial: Trial) -> bool:
        return trial.failure is not None and (
            not self._signature or self._signature.matches(trial.failure.signature)
        )

    def _series(self, condition: Condition, cheapest: Isolation = Isolation.FORK) -> Series:
        return self.alone.successor(condition=condition, cheapest=cheapest)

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
            ends = time.monotonic() + self._left / 2
            while (
                not alone.tally().passes
                and alone.tally().runs < MOST_HASH_SEEDS
                and time.monotonic() < ends
                and self._left
            ):
                alone.extend(seconds=0.3, step="trying hash seeds", fresh=True)

    def _go_outward(self) -> None:
        """Run the test after those that precede it, in the widest scope that time allows."""
        bench, natural = self._bench, self._bench.natural()
        scopes = bench.subject.runner.scopes(bench.test, bench.lab.changed)
        ends = time.monotonic() + max(bench.budget * SUITE_SHARE, 3 * self.alone.pace)
        for scope in scopes:
            bench.show("running it as CI does")
            series, started = self._series(replace(natural, order=Order.SUITE, scope=scope)), time.monotonic()
            series.extend(2, limit=min(ends - started, self._left))
            if not series.tally().runs:
                break
            self.suite = series
            self._scopes.append(scope)
            self._costs[scope] = time.monotonic() - started
            # The next scope costs more than this one did.
            if not series.tally(self._signature).passes and self.alone.tally().passes:
                break
            if ends - time.monotonic() < 1.5 * self._costs[scope]:
                break
        if self.suite and self.suite.pace < 0.2 and (self._accompanied or not self.suite.tally().passes):
            self.suite.extend(30, 0.4, limit=min(self._left, LONGEST_TURN))
        if self._scopes != scopes and not (self.suite and self.suite.tally().failures):
            far = describe(self.suite.condition) if self.suite else "alone"
            self.notes.append(f"There was no time for the whole suite. The test ran as far as: {far}.")

    def _natural_lead(self) -> Lead | None:
        alone, suite = self.alone, self.suite
        found = self._confirmed(alone)
        if suite and (self._accompanied or not suite.tally().passes) and (in_suite := self._confirmed(suite)):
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
        only_alone = (
            suite and suite.tally().passes and not alone.tally().passes and not suite.tally().failures
        )
        return Lead(alone, found, suite.tally(found) if suite and only_alone else None)

    def _fails_alone(self, series: Series, signature: Signature) -> bool:
        """A failure that follows its seed can turn up under any condition, and owes nothing to it."""
        if not self.alone.tally(signature).failures:
            self.alone.try_seeds(series.counts().failing[signature][0].seeds)
        return self.alone.tally(signature).failures > 0

    def _confirmed(self, series: Series) -> Signature | None:
        """The series' commonest wanted failure, once it is clear that parallel trials did not make it."""
        ends = time.monotonic() + self._left / 2
        while found := series.counts().signatures(self._signature):
            if series.confirmed(found[0]) or time.monotonic() > ends or not self._bench.left:
                return found[0]
            runs = series.tally().runs
            series.extend(runs + max(runs // 2, 8), 0.5, step="confirming the failure")
        return None

    def _choose_grounds(self) -> list[Ground]:
        runner = self._bench.subject.runner
        # With an unseeded generator, the likeliest way to a failure is one more seed.
        grounds = [Ground(self.alone, 8.0 if self.alone.draws_unseeded else 2.0, amplifies=False)]
        if self._replay != Replay():
            grounds.insert(0, self._replayed())
        among_others = [ground for scope in self._scopes for ground in self._reordered(scope)]
        if self.suite and self._accompanied:
            weight = 0.15 if len(runner.isolations) > 1 else 1.0
            among_others.append(Ground(self.suite, weight, amplifies=False))
        for ground in among_others:
            cost = self._costs[ground.series.condition.scope]
            grounds.append(replace(ground, wait=max(cost - LONGEST_TURN, 0) / 2))
        grounds += self._pressures()
        if self.alone.condition.isolation is not runner.isolations[-1]:
            # Only fresh processes vary the hash seed, and what happens as the tests are imported.
            weight = 3.0 if self.alone.startup.get("drew") or self.alone.startup.get("threads") else 1.0
            grounds.append(Ground(self.alone, weight, amplifies=False, fresh=True))
        return grounds

    def _pressures(self) -> list[Ground]:
        natural, runner = self._bench.natural(), self._bench.subject.runner
        # Where tests run side by side, pressure on the suite finds more than pressure on one test.
        if self._scopes and "suite" not in runner.probes:
            natural = replace(natural, order=Order.SUITE, scope=self._scopes[0])
        grounds = [Ground(self._series(c, Isolation.BATCH), 0.3) for c in runner.amplifiers(natural)]
        return [*grounds, Ground(self._series(loaded(natural), Isolation.BATCH), self._weight_of_load)]

    @functools.cached_property
    def _weight_of_load(self) -> float:
        """Load is the first suspect for a test that reads a clock."""
        if self._bench.slow or "patience" not in self._bench.subject.runner.probes:
            return 1.0
        trials = self._bench.run(self.alone.condition.unbatched().probed(patience=1), 1, self._left / 8)
        return 6.0 if any(trial.seen.get("patience") for trial in trials) else 1.0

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
        for ground in reversed(self._pressures()):
            # The race detector finds failures of its own.
            other = ground.series.condition.probes.get("race")
            if not other and common(ground.series, min(self._left / 4, 8 * ground.weight)):
                return self._amplified(ground.series, signature)
        return lead

    def _replayed(self) -> Ground:
        replay, seeds = self._replay, self._bench.lab.seeds(1, Isolation.PROCESS)[0]
        seeds = seeds._replace(test=seeds.test if replay.seed is None else replay.seed)
        seeds = seeds._replace(hash=seeds.hash if replay.hash_seed is None else replay.hash_seed)
        order = Order.LISTED if replay.before else Order.SUITE if replay.seed is None else Order.SHUFFLED
        scope = () if replay.before or not self._scopes else self._scopes[-1]
        condition = replace(self._bench.natural(), order=order, siblings=replay.before, scope=scope)
        series = Series(self._bench, condition, cheapest=Isolation.FORK, controls=Controls(1), first=seeds)
        series.extend(1, limit=self._left / 3)
        return Ground(series, 0.1, amplifies=order is not Order.SUITE)

    def _reordered(self, scope: tuple[str, ...]) -> list[Ground]:
        bench = self._bench
        try:
            others = tuple(test for test in bench.subject.runner.tests(scope) if test != bench.test)
        except CannotRun:
            return []
        if not others:
            return []
        shuffled = Ground(self._series(replace(bench.natural(), order=Order.SHUFFLED, scope=scope)), 0.7)
        if "suite" not in bench.subject.runner.probes:
            return [shuffled]
        # Running last finds most polluters in one trial.
        last = replace(bench.natural(), order=Order.LISTED, scope=scope, siblings=others)
        return [Ground(self._series(last), 0.02), shuffled]

    def _search(self, ground: Ground) -> Lead | None:
        series, step = ground.series, f"searching {describe(ground.series.condition)}"
        self._bench.show(step)
        seconds = min(max(ground.spent, FIRST_TURN), LONGEST_TURN)
        limit = min(max(self._bench.budget / 8, ground.spent, 4 * self.alone.pace), self._left)
        started = time.monotonic()
        series.extend(seconds=seconds, limit=limit, until=self._wanted, step=step, fresh=ground.fresh)
        never_runs = series.counts().absent > 1 and not series.tally().runs
        ground.spent += math.inf if never_runs else max(time.monotonic() - started, seconds)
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
