"""Finding a condition under which the test fails: first as CI runs it, then under ever more pressure."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from flakebot.causes.amplify import HEAVY_LOAD, loaded
from flakebot.causes.evidence import Evidence
from flakebot.method.change import may_be_inert
from flakebot.method.replay import replay_order
from flakebot.method.scopes import Scopes, passes_in_order, widen
from flakebot.method.search_plan import Option, choose_options, pressures
from flakebot.method.side_by_side import find_collision, takes_turns
from flakebot.method.survey import Survey
from flakebot.model.failure import Signature
from flakebot.model.interventions import RaceDetector
from flakebot.model.question import Replay
from flakebot.model.trial import Isolation, Order, Seeds, Tally, Trial
from flakebot.stats.compare import p_higher
from flakebot.trials.budget import Budget
from flakebot.trials.counting import AuditedCount, Controls
from flakebot.trials.counts import Counts
from flakebot.trials.trials import Trials

SEARCH_SHARE = 0.75
"""Of the budget."""
FIRST_TRIALS, ORDINARY_TRIALS, FEW = 100, 25, 3
# Seconds for one turn at a condition.
FIRST_TURN, LONGEST_TURN = 0.3, 3.0
COMMON_ENOUGH, MOST_HASH_SEEDS = 3, 150
LOADS = (1, 2, 3, 4, 6)


@dataclass(frozen=True, slots=True)
class Reproduction:
    count: AuditedCount
    signature: Signature
    as_ci: Tally | None = None
    """The count as CI runs the test, if the other count runs it in some other way."""

    def evidence(self, budget: Budget) -> Evidence:
        count = self.count
        return Evidence.of(count.trials, budget, count.condition, count.counts(), self.signature, self.as_ci)


class Search:
    def __init__(
        self,
        trials: Trials,
        signature: Signature | None = None,
        replay: Replay | None = None,
        surveyed: bool = True,
    ) -> None:
        self._trials, self._signature, self._replay = trials, signature, replay or Replay()
        self._budget = trials.budget.until(SEARCH_SHARE)
        self.scopes = Scopes()
        self._options: list[Option] = []
        # A rare failure needs cheap trials, whatever the signs. A slow test gains nothing from them.
        cheapest = trials.source.profile.isolation or (Isolation.PROCESS if trials.slow else Isolation.BATCH)
        self.alone = AuditedCount(trials, trials.natural(), cheapest=cheapest, controls=Controls(4, 1.0))
        self.survey = Survey(self.alone, signature, self._replay, self._budget)
        self.survey.due = 0.0 if surveyed else math.inf

    def run(self, first: Trial | None = None, recorded: Seeds | None = None) -> Reproduction | None:
        """`first` is a trial that the test has already had, alone and in a fresh process."""
        if first:
            self.alone.include(first)
        self._trials.show("running it alone")
        if takes_turns(self._trials, first):
            self.alone.go_solo()
        self.alone.extend(FIRST_TRIALS, 1.5, until=self._wanted, step="running it alone")
        self._try_the_cheapest()
        # Only now, because a plain seed makes a shorter repro than a generator's whole state.
        if recorded and not self.alone.counts().signatures(self._signature):
            self._trials.show("replaying CI's run")
            for trial in self._trials.run(self._trials.natural(), [recorded], self._left / 2):
                self.alone.include(trial)
        self._confirmed(self.alone)  # Other conditions start from the isolation that this settles on.
        self._seek_a_pass()
        if narrowed := self._among_others():
            return narrowed
        for reproduction in filter(None, self._reproductions()):
            reproduction = self._made_common(reproduction) if reproduction.as_ci is None else reproduction
            # More trials may have shown that the failure was flakebot's own doing.
            if reproduction.count.tally(reproduction.signature).failures:
                return reproduction
        return None

    def _among_others(self) -> Reproduction | None:
        """Sets `scopes`. Where a few of the tests that CI ran first make it fail, no scope needs to run."""
        alone, ci_order = self.alone, None
        if not alone.tally(self._signature).failures:
            ci_order = replay_order(alone, self._signature, self._replay, self._left / 3)
        if not (ci_order and ci_order.narrowed):
            self.scopes = replace(widen(alone, self._signature), ci_order=ci_order)
            return None
        self.scopes = Scopes(accompanied=True, ci_order=ci_order)
        signature = ci_order.narrowed.counts().signatures(self._signature)[0]
        as_usual = ci_order.condition.order is Order.SUITE
        return Reproduction(ci_order.narrowed, signature, None if as_usual else alone.tally(signature))

    def _side_by_side(self) -> Reproduction | None:
        if not (self._replay.distribution or self.alone.startup.get("distributed")):
            return None
        time = self._budget.part(self._left * 2 / 3)
        if not (condition := find_collision(self._trials, self._replay, self._wanted, time)):
            return None
        count = AuditedCount(self._trials, condition, cheapest=Isolation.FORK, controls=Controls(0))
        count.extend(FEW, limit=self._left)
        found = count.counts().signatures(self._signature)
        if not found:
            return None
        # Where both commits always collide, a rarer fault of the change would hide.
        if self._trials.base and not may_be_inert(self._trials.source.changed):
            self.alone.extend(ORDINARY_TRIALS, limit=self._left / 3, until=self._wanted)
        if ordinary := self._confirmed(self.alone):
            return Reproduction(self.alone, ordinary)
        return self._amplified(count, found[0])

    def _reproductions(self) -> Iterator[Reproduction | None]:
        yield self._found_naturally()
        if self._signature and self.unamplified().runs > 1 and not self.unamplified().passing:
            return  # It never gets as far as CI's failure.
        yield self._side_by_side()
        self._options = choose_options(self.alone, self.scopes, self._replay)
        while self._left > 0 and (options := [g for g in self._options if not g.exhausted]):
            option = min(options, key=lambda option: option.due)
            yield self._surveyed() if self.survey.goes_before(option) else self._search(option)
        while self._left > 0 and self.survey.due < math.inf:
            yield self._surveyed()

    def unamplified(self) -> Counts:
        natural = {self.alone, self.scopes.suite, *(g.count for g in self._options if not g.amplifies)}
        return sum((count.counts() for count in natural if count), Counts())

    def tried(self) -> list[str]:
        return [
            f"{option.count.condition.words}: {option.count.tally(self._signature)}"
            for option in self._options
            if option.amplifies and option.count.tally().runs
        ] + self.survey.tried()

    @property
    def _left(self) -> float:
        return self._budget.left

    def _wanted(self, trial: Trial) -> bool:
        return trial.failure is not None and (
            not self._signature or self._signature.matches(trial.failure.signature)
        )

    def _try_the_cheapest(self) -> None:
        """On a busy machine the time ends before that. Later counts would then rely on it unaudited."""
        alone = self.alone
        for _ in Isolation:
            if self._trials.slow or alone.counts(isolation=alone.condition.isolation).runs:
                return
            alone.extend(FIRST_TRIALS, FIRST_TURN, until=self._wanted, step="running it alone")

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
            for trial in self._trials.run(alone.condition.unbatched(), 4, self._left / 4)
            if trial.failure
        }
        fresh = alone.counts(isolation=Isolation.PROCESS).failing.values()
        messages = {t.failure.message for ran in fresh for t in ran if t.failure}
        varies = len(_plain(forked)) == 1 and len(_plain(forked | messages)) > 1
        if varies and not passes_in_order(self._trials, self._budget.part(self._left / 4)):
            time = self._budget.part(self._left / 2)
            while not alone.tally().passes and alone.tally().runs < MOST_HASH_SEEDS and time.left:
                alone.extend(seconds=0.3, step="trying hash seeds", fresh=True)

    def _found_naturally(self) -> Reproduction | None:
        alone, suite = self.alone, self.scopes.suite
        found = self._confirmed(alone)
        matters = suite and (self.scopes.accompanied or not suite.tally().passes)
        if suite and matters and (in_suite := self._confirmed(suite)):
            if not suite.tally().passes and alone.tally().passes:
                return Reproduction(suite, in_suite)
            for signature in suite.counts().signatures(self._signature):
                if not self._fails_alone(suite, signature):
                    return Reproduction(suite, signature)
            if suite.tally().failures > 2 and suite.tally().passes and not self._trials.slow:
                alone.extend(FIRST_TRIALS * 2, 0.5)
            if p_higher(suite.tally(), alone.tally()) < 0.05:
                return Reproduction(suite, in_suite)
            found = self._confirmed(alone)
        if not found:
            return None
        if not suite or suite.tally().failures or alone.tally().passes:
            return Reproduction(alone, found)
        # A slow test has had so few trials that its never passing alone may be chance.
        alone.extend(FEW, limit=self._left / 4)
        return Reproduction(alone, found, None if alone.tally().passes else suite.tally(found))

    def _fails_alone(self, count: AuditedCount, signature: Signature) -> bool:
        """A failure that follows its seed can turn up under any condition, and owes nothing to it."""
        if not self.alone.tally(signature).failures:
            self.alone.try_seeds(count.counts().failing[signature][0].own_seeds)
        return self.alone.tally(signature).failures > 0

    def _confirmed(self, count: AuditedCount) -> Signature | None:
        """The count's commonest wanted failure, once it is clear that parallel trials did not make it."""
        time = self._trials.budget.part(self._left / 2)
        while found := count.counts().signatures(self._signature):
            if count.confirmed(found[0]) or not time.left:
                return found[0]
            runs = count.tally().runs
            count.extend(runs + max(runs // 2, 8), 0.5, step="confirming the failure")
        return None

    def _made_common(self, reproduction: Reproduction) -> Reproduction:
        """A rare failure that no seed replays is too rare to compare, unless pressure makes it common."""
        count, signature = reproduction.count, reproduction.signature
        if count.repeats(signature) or self._trials.slow or count.condition.order is not Order.ALONE:
            return reproduction

        def common(count: AuditedCount, seconds: float) -> bool:
            for _ in range(5):
                if count.tally(signature).failures < COMMON_ENOUGH:
                    step = f"measuring the rate {count.condition.words}"
                    count.extend(seconds=seconds / 5, limit=self._left, step=step)
            return count.tally(signature).failures >= COMMON_ENOUGH

        if common(count, 1.5):
            return reproduction
        for option in reversed(pressures(self.alone, self.scopes)):
            # The race detector finds failures of its own.
            other = option.count.condition.get(RaceDetector)
            if not other and common(option.count, min(self._left / 4, 8 * option.weight)):
                return self._amplified(option.count, signature)
        return reproduction

    def _search(self, option: Option) -> Reproduction | None:
        count, step = option.count, f"searching {option.count.condition.words}"
        self._trials.show(step)
        seconds = min(max(option.spent, FIRST_TURN), LONGEST_TURN)
        limit = min(max(self._trials.budget.total / 8, option.spent, 4 * self.alone.pace), self._left)
        started = self._budget.spent
        count.extend(seconds=seconds, limit=limit, until=self._wanted, step=step, fresh=option.fresh)
        never_runs = count.never_runs()
        option.spent += math.inf if never_runs else max(self._budget.spent - started, seconds)
        if not count.tally().runs:  # Other trials in a scope this wide would not end in time either.
            for other in [other for other in self._options if other.wait >= option.wait > 0]:
                other.wait += limit / 2
        found = self._confirmed(count)
        if not found:
            return None
        if self._fails_alone(count, found):
            return Reproduction(self.alone, found)
        if not option.amplifies:
            return Reproduction(count, found)
        return self._amplified(count, found)

    def _surveyed(self) -> Reproduction | None:
        if not (provoked := self.survey.turn()):
            return None
        if self.survey.contested:  # Where both commits always fail, a rarer fault of the change would hide.
            self.alone.extend(ORDINARY_TRIALS, limit=self._left / 2, until=self._wanted)
        if found := self._confirmed(self.alone):
            return Reproduction(self.alone, found)
        return self._amplified(provoked.count, provoked.signature)

    def _amplified(self, count: AuditedCount, signature: Signature) -> Reproduction:
        if count.condition.load > self._trials.natural().load:
            count = self._lightest_load(count, signature)
        return Reproduction(count, signature, self.unamplified().tally(signature))

    def _lightest_load(self, heavy: AuditedCount, signature: Signature) -> AuditedCount:
        """Enough load fails any timeout on both commits, and would hide that one is slower."""
        heavy.extend(8, 1.0, limit=self._left)
        if heavy.tally(signature).rate < 0.6:
            return heavy
        for burners in (n for n in LOADS if self._trials.natural().load < n < HEAVY_LOAD):
            lighter = heavy.successor(condition=loaded(heavy.condition, burners))
            lighter.extend(12, 1.0, limit=self._left, step=f"searching {lighter.condition.words}")
            if lighter.tally(signature).failures > 1:
                return lighter
        return heavy


def _plain(messages: set[str]) -> set[str]:
    """Without the addresses of objects and the paths of workers."""
    return {re.sub(r"0x[0-9a-f]+|/\S+", "", message) for message in messages}
