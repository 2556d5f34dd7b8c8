"""One test's trials, within one budget."""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from flakebot.model.condition import Condition, Intervention, Load, Threads, Variables
from flakebot.model.gap import Gap
from flakebot.model.question import Replay
from flakebot.model.result import Progress, Proof, Verdict
from flakebot.model.trial import Isolation, Outcome, Seeds, Tally, Trial
from flakebot.trials.budget import Budget
from flakebot.trials.limits import TimeLimit
from flakebot.trials.source import Batch, Revision, TrialSource

# Failures that follow the scheduler come in bursts. A longer turn would give one side a whole burst.
TURN_SECONDS = 0.08
# Where each batch sets up fixtures of its own, it lasts this many times as long as that takes.
SET_UPS = 5
# A database takes long to build. So under a provisional limit, such a fixture gets this many times as long.
SET_UP_PATIENCE = 6

Until = Callable[[Trial], bool]


class Trials:
    """It learns from each trial how long the test takes and what it reads. Nothing else changes it."""

    def __init__(
        self,
        source: TrialSource,
        test: str,
        seconds: float | None,
        *,
        subject: Revision = Revision.HEAD,
        replay: Replay = Replay(),  # noqa: B008
        watch: Callable[[Progress], None] | None = None,
    ) -> None:
        """`subject` is the revision that is searched and experimented on."""
        self.source, self.test, self.subject = source, test, subject
        self.runner, self.checkout = source.runner(subject), source.checkouts[subject]
        self.budget = Budget.of(seconds, source.now, source.stop, lambda: min(self._quickest, self.slowest))
        self.variables = self.runner.with_options(replay.options) if replay.options else {}
        """Those that make the runner take CI's options. Empty if it cannot."""
        self._as_in_ci = replay.variables | self.variables
        self.startup = 0.0
        """Seconds from starting a fresh process to the start of its test."""
        self.shortest_batch = 0.0
        """In seconds, if it is to be worth its set-up."""
        self.foreign: set[str] = set()
        """The project's packages that come from an installed build, and not from the tree."""
        self._limit = TimeLimit(self.budget.total, source.profile.timeout, replay.seconds)
        self._read: set[str] = set()
        self._quickest = math.inf
        self._fresh_passes: dict[Revision, Trial] = {}
        self._watch, self._shown = watch, Progress(test, "starting", Tally(), None, 0.0)

    def anew(self, seconds: float) -> "Trials":
        """With all that has been learnt, and a budget of its own."""
        again = copy.copy(self)
        again.budget = Budget.of(seconds, self.source.now, self.source.stop, self.budget.least)
        return again

    def on(self, source: TrialSource) -> "Trials":
        """On another source's head, within the same budget. No seed comes twice."""
        other, source.dice = copy.copy(self), self.source.dice
        other.source, other.subject = source, Revision.HEAD
        other.runner, other.checkout = source.runner(Revision.HEAD), source.checkouts[Revision.HEAD]
        other._fresh_passes = {}
        other.foreign, other._read, other._limit = set(), set(), copy.copy(self._limit)
        return other

    @property
    def base(self) -> Revision | None:
        return Revision.BASE if Revision.BASE in self.source.checkouts else None

    @property
    def flaws(self) -> tuple[Gap, ...]:
        return tuple(flaw for checkout in self.source.checkouts.values() for flaw in checkout.flaws)

    @property
    def read(self) -> set[str] | None:
        """The watched paths that a trial has run or read. None if the runner cannot tell."""
        return self._read if self.runner.sees_reads else None

    @property
    def slowest(self) -> float:
        return self._limit.slowest

    @property
    def slow(self) -> bool:
        """Whether the test takes so long that starting a process hardly adds to it."""
        return self.slowest > max(self.startup, 0.5)

    @property
    def unbatched(self) -> Isolation:
        """The cheapest kind of trial that has a process to itself."""
        return next(kind for kind in self.runner.isolations if kind is not Isolation.BATCH)

    def can(self, *kinds: type[Intervention]) -> bool:
        return all(not kind.instrument or kind.instrument in self.runner.instruments for kind in kinds)

    def natural(self) -> Condition:
        """The test alone, under what the profile and CI ask for."""
        profile = self.source.profile
        return Condition().plus(
            Threads(profile.threads) if profile.threads else None,
            Load(profile.load) if profile.load else None,
            Variables(self._as_in_ci) if self._as_in_ci else None,
        )

    def fresh_pass(self, revision: Revision, condition: Condition) -> Trial | None:
        """One in a fresh process. They are kept only for the natural condition."""
        return self._fresh_passes.get(revision) if self._is_natural(condition) else None

    def _is_natural(self, condition: Condition) -> bool:
        return condition.interventions == self.natural().interventions

    def seeds(self, count: int, isolation: Isolation) -> list[Seeds]:
        return self.source.dice.seeds(count, isolation)

    def timeout(self, condition: Condition) -> float:
        return self._limit.seconds(condition, self.budget.left)

    def show(
        self, step: str, head: Tally | None = None, base: Tally | None = None, done: float = 0.0
    ) -> None:
        head, base = (self._shown.head, self._shown.base) if head is None else (head, base)
        done = min(max(done, self.budget.spent / self.budget.total), 1.0)
        self._shown = replace(self._shown, step=step, head=head, base=base, done=done)
        if self._watch:
            self._watch(self._shown)

    def tick(self) -> None:
        self.show(self._shown.step, done=self._shown.done)

    def announce(self, verdict: Verdict | Proof | None, head: Tally, base: Tally | None) -> None:
        """Say what is known already, while the rest is found out."""
        self._shown = replace(self._shown, verdict=verdict)
        self.show(self._shown.step, head, base)

    def run(
        self,
        condition: Condition,
        seeds: Sequence[Seeds] | int,
        seconds: float = math.inf,
        until: Until | None = None,
    ) -> list[Trial]:
        """On the subject. A number stands for that many fresh seeds."""
        return self.run_on([self.subject], condition, seeds, seconds, until)[0]

    def run_on(
        self,
        revisions: Sequence[Revision],
        condition: Condition,
        seeds: Sequence[Seeds] | int,
        seconds: float = math.inf,
        until: Until | None = None,
        finish: bool = False,
    ) -> list[list[Trial]]:
        """The same seeds on each revision, interleaved. Fewer come back if time ends or `until` holds.

        With `finish`, a trial that is running after `seconds` is not dropped, as a count would then lose
        its hangs.
        """
        seeds = self.seeds(seeds, condition.isolation) if isinstance(seeds, int) else seeds
        time, provisional = self.budget.part(seconds), self._limit.provisional
        finish = finish and condition.runs_first and condition.undisturbed
        if provisional is None:
            return self._run(revisions, condition, seeds, time, until, finish)

        def settled(trial: Trial) -> bool:
            return trial.outcome is Outcome.TIMED_OUT or bool(until and until(trial))

        results = self._run(revisions, condition, seeds, time, settled, finish, provisional)
        if not any(trial.outcome is Outcome.TIMED_OUT for trials in results for trial in trials):
            return results
        self._time_the_test(revisions, provisional / 3)
        results = [[t for t in trials if t.outcome is not Outcome.TIMED_OUT] for trials in results]
        owed = [[s for s in seeds if s not in {trial.seeds for trial in trials}] for trials in results]
        time = self.budget.part(max(time.left, 1)) if finish else time
        if all(each == owed[0] for each in owed):
            again = self._run(revisions, condition, owed[0], time, until, finish)
        else:
            again = [
                self._run([r], condition, s, time, until, finish)[0]
                for r, s in zip(revisions, owed, strict=True)
            ]
        return [first + second for first, second in zip(results, again, strict=True)]

    def _time_the_test(self, revisions: Sequence[Revision], limit: float) -> None:
        """A test that hangs only at times passes at once on other seeds. These trials count for nothing."""
        if not self._limit.timed:
            cheap = replace(self.natural(), isolation=self.unbatched)
            seeds = self.seeds(max(2 * self.source.jobs // len(revisions), 2), cheap.isolation)
            self._run(revisions, cheap, seeds, self.budget, lambda _: self._limit.timed, False, limit)
        self._limit.be_patient()

    def _run(
        self,
        revisions: Sequence[Revision],
        condition: Condition,
        seeds: Sequence[Seeds],
        time: Budget,
        until: Until | None,
        finish: bool,
        timeout: float | None = None,
    ) -> list[list[Trial]]:
        if not seeds or not time.left:
            return [[] for _ in revisions]
        began = self.budget.spent

        def on_trial(trial: Trial) -> bool:
            self._learn(trial, condition, self.budget.spent - began)
            return bool(until and until(trial))

        batch = Batch(
            self.test,
            revisions,
            condition,
            seeds,
            time.ends,
            self.budget.ends if finish else time.ends,
            self.budget.ends,
            self._turn(condition, len(revisions)),
            timeout=lambda: timeout or self.timeout(condition),
            on_trial=on_trial,
            on_tick=self.tick,
            set_up_timeout=SET_UP_PATIENCE * (timeout or 0),
        )
        results = self.source.run(batch)
        if condition.isolation is Isolation.PROCESS and self._is_natural(condition):
            for revision, ran in zip(revisions, results, strict=True):
                if passed := next((t for t in ran if t.outcome is Outcome.PASSED), None):
                    self._fresh_passes[revision] = passed
        return results

    def _turn(self, condition: Condition, revisions: int) -> float:
        if condition.isolation is Isolation.PROCESS:
            return 1
        if revisions == 1:
            return math.inf
        if condition.isolation is Isolation.FORK:
            return 2
        seconds = max(TURN_SECONDS * (1 + condition.load), self.shortest_batch)
        return max(seconds // max(self._quickest, 0.0005), 2)

    def _learn(self, trial: Trial, condition: Condition, since_the_batch_began: float) -> None:
        self._limit.learn(trial, condition)
        if not self.startup and condition.isolation is Isolation.PROCESS:
            self.startup = max(since_the_batch_began - trial.seconds, 1e-3)
        if condition.isolation is Isolation.BATCH and not trial.position:
            self.shortest_batch = SET_UPS * trial.set_up
        if trial.seconds and trial.ran and condition.undisturbed:
            self._quickest = min(self._quickest, trial.seconds)
        if isinstance(read := trial.seen.get("footprint"), list):
            self._read.update(map(str, read))
        if isinstance(startup := trial.seen.get("startup"), dict):
            self.foreign.update(map(str, startup.get("foreign") or ()))
