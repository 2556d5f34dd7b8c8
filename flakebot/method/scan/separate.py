"""Which one of the things that a run changed made a test fail.

This takes a few forks of the process that ran the suite, where a triage takes seconds. So every victim of
a polluter gets its cause, however many there are.
"""

import contextlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial

from flakebot.causes.ambient.findings import advice_for
from flakebot.causes.ambient.signs import Signs
from flakebot.causes.ambient.variations import Variations
from flakebot.causes.samples import named
from flakebot.method.scan.orders import file_of
from flakebot.method.scan.suite import Run, Suite, Tests
from flakebot.method.scan.suspects import Kind, Lead, Suspect
from flakebot.model.ambient import Ambient, Variation, variation_of
from flakebot.model.condition import After, Condition, Intervention
from flakebot.model.result import Arm, Cause, Finding, Weakness, WeaknessFinding
from flakebot.model.second_run import SecondRun
from flakebot.model.trial import Isolation, Outcome, Seeds, Tally, Trial
from flakebot.probe.minimise import minimise
from flakebot.trials.budget import Budget
from flakebot.trials.source import TrialSource

# On each side of a contrast, each with a new seed. All must agree, which chance does at most 1 time in 256.
RUNS = 4
# The share of the budget that one list of tests may take to shrink.
SHRINKING_SHARE = 0.08


class OutOfTime(Exception):
    """The suspect waits for the next turn."""


class ShrunkEnough(Exception):
    """A triage can take the list from here."""


def separate(suite: Suite, suspects: Sequence[Suspect], time: Budget) -> None:
    """Marks each suspect that it gets to, and gives it a lead if it finds one."""
    culprits = [s.lead.condition.siblings for s in suspects if s.lead]
    by_variation: defaultdict[Variation, list[Suspect]] = defaultdict(list)
    tasks: list[Callable[[_Separation], None]] = []
    for suspect in (each for each in suspects if not each.separated):
        if suspect.kind is Kind.VARIED:
            by_variation[variation_of(suite.condition(suspect.sighting.run))].append(suspect)
        else:
            tasks.append(partial(_Separation.one, suspect=suspect))
    tasks += (partial(_Separation.many, variation=v, suspects=s) for v, s in by_variation.items())
    waiting = iter(tasks)

    def work(lane: TrialSource) -> None:
        separation = _Separation(suite, lane, time, culprits)
        with contextlib.suppress(OutOfTime):
            for task in waiting:
                task(separation)

    if tasks:
        suite.trials.source.side_by_side(work)


@dataclass(frozen=True)
class _Separation:
    suite: Suite
    lane: TrialSource
    time: Budget
    culprits: list[Tests]
    """Those found so far. A polluter often has many victims."""

    def one(self, suspect: Suspect) -> None:
        history = suspect.history
        if not (suspect.always_fails and history.usual and history.ran_alone):
            self.suite.trials.show(f"separating {suspect.test}")
            suspect.lead = (
                self._second_run(suspect) if suspect.kind is Kind.SECOND_RUN else self._order(suspect)
            )
        suspect.separated = True

    def many(self, variation: Variation, suspects: list[Suspect]) -> None:
        """Each part of a variation needs fresh processes, so all that failed under it share them."""
        first = suspects[0].sighting.trial.seeds
        seeds = [first, *self.lane.dice.seeds(1, Isolation.PROCESS)]
        for change in variation:
            self.suite.trials.show(f"running what failed {change.words}")
            unled = [suspect for suspect in suspects if not suspect.lead]
            control = _in_its_place(change)
            failing = self._fresh(unled, (change,), seeds, Outcome.FAILED)
            for suspect, passing in self._fresh(list(failing), control, seeds, Outcome.PASSED).items():
                without = control[0].words if control else "without that"
                contrast = _contrast(change.words, failing[suspect], without, passing)
                advice = advice_for(change.cause, self.suite.trials.runner.name)
                finding = Finding(change.cause, f"It fails {change.words}.", advice, contrast)
                suspect.lead = Lead(self._condition(change), failing[suspect], passing, finding)
        for suspect in suspects:
            suspect.separated = True

    def _fresh(
        self, suspects: list[Suspect], under: tuple[Intervention, ...], seeds: list[Seeds], outcome: Outcome
    ) -> dict[Suspect, list[Trial]]:
        """Those with this outcome from each of the seeds."""
        found: dict[Suspect, list[Trial]] = {suspect: [] for suspect in suspects}
        for own in seeds:
            by_test = {suspect.test: suspect for suspect in found}
            tests = tuple(test for test in self.suite.tests if test in by_test)
            ran = self._run(Run((tests,), under, fresh=True), [own]) if tests else []
            found = {by_test[t]: [*found[by_test[t]], trial] for t, trial in ran if trial.outcome is outcome}
        return found

    def _second_run(self, suspect: Suspect) -> Lead | None:
        def second_only(trial: Trial) -> bool:
            return bool(trial.failure) and trial.seen.get(SecondRun.instrument) == Outcome.PASSED

        failing = self._every_time((suspect.test,), second_only, (SecondRun(),))
        if not failing:
            return None
        contrast = Arm(SecondRun().words, Tally(RUNS, RUNS)), Arm("the first time", Tally(0, RUNS))
        summary = "It fails when it runs a second time in one process."
        finding = WeaknessFinding(
            Weakness.LEFTOVER_STATE,
            summary,
            "Have it undo what it changes.",
            contrast,
            failure=failing[0].failure,
        )
        return Lead(self._condition(SecondRun()), failing, [], finding)

    def _order(self, suspect: Suspect) -> Lead | None:
        if not self.suite.trials.runner.serial:
            return None
        alone = self._after((), suspect.test)
        if not alone:
            return None
        suspect.history.tally += Tally(bool(alone[0].failure), 1)
        return self._needs_earlier_tests(suspect) if alone[0].failure else self._polluted(suspect)

    def _polluted(self, suspect: Suspect) -> Lead | None:
        test, signature = suspect.test, suspect.failure.signature

        def fails(trial: Trial) -> bool:
            return trial.failure is not None and signature.matches(trial.failure.signature)

        # A polluter has come before it in each of its failures.
        before = suspect.sighting.before
        common = set(before).intersection(
            *(each.before for each in suspect.history.plain if fails(each.trial))
        )
        likely = tuple(each for each in before if each in common)
        guesses = [
            *(known for known in self.culprits[::-1] if common.issuperset(known)),
            tuple(each for each in likely if file_of(each) == file_of(test)),
            likely,
            before,
        ]
        culprits = self._least(test, guesses, fails)
        failing = self._every_time((*culprits, test), fails) if culprits else []
        if not (passing := self._every_time((test,), _passes) if failing else []):
            return None
        self.culprits.append(culprits)
        names = named(culprits)
        contrast = _contrast(f"after running {names}", failing, "alone", passing)
        finding = Finding(
            Cause.TEST_ORDER,
            f"It fails after running {names}.",
            f"Make {names} restore what it changes.",
            contrast,
            culprits=culprits,
        )
        failing = [replace(trial, siblings=culprits) for trial in failing]
        return Lead(self._condition(After(culprits, scope=self.suite.scope)), failing, passing, finding)

    def _needs_earlier_tests(self, suspect: Suspect) -> Lead | None:
        test, passed, tests = suspect.test, suspect.history.passed, self.suite.tests
        usual = tuple(each for each in tests[: tests.index(test)] if file_of(each) == file_of(test))
        needed = self._least(
            test, [passed.before if passed else (), () if suspect.history.usual else usual], _passes
        )
        passing = self._every_time((*needed, test), _passes) if needed else []
        if not (failing := self._every_time((test,), lambda trial: bool(trial.failure)) if passing else []):
            return None
        names = named(needed)
        contrast = _contrast("alone", failing, f"after {names}", passing)
        finding = Finding(
            Cause.TEST_ORDER,
            f"It passes only after {names}.",
            "Set up what it needs in a fixture.",
            contrast,
            culprits=needed,
        )
        return Lead(self._condition(), failing, passing, finding)

    def _condition(self, *under: Intervention) -> Condition:
        return replace(self.suite.trials.natural(), isolation=self.suite.trials.unbatched).plus(*under)

    def _least(self, test: str, guesses: Sequence[Tests], wanted: Callable[[Trial], bool]) -> Tests:
        """The first list after which the test ends as wanted, shrunk as far as time allows."""
        enough: list[Tests] = []

        def works(before: Sequence[str]) -> bool:
            if enough and not shrinking.left:
                raise ShrunkEnough
            if worked := any(map(wanted, self._after(tuple(before), test))):
                enough.append(tuple(before))
            return worked

        shrinking = self.time.part(self.suite.trials.budget.total * SHRINKING_SHARE)
        if any(map(works, filter(None, dict.fromkeys(guesses)))):
            with contextlib.suppress(ShrunkEnough):
                minimise(enough[0], works)
        return min(enough, key=len, default=())

    def _after(self, before: Tests, test: str, under: tuple[Intervention, ...] = ()) -> list[Trial]:
        """One trial, or none if the test did not run."""
        return [
            trial for name, trial in self._run(Run(((*before, test),), under)) if name == test and trial.ran
        ]

    def _every_time(
        self, order: Tests, wanted: Callable[[Trial], bool], under: tuple[Intervention, ...] = ()
    ) -> list[Trial]:
        """The last test's trials, if all end as wanted."""
        ran: list[Trial] = []
        for _ in range(RUNS):
            if not (more := list(filter(wanted, self._after(order[:-1], order[-1], under)))):
                return []
            ran += more
        return ran

    def _run(self, run: Run, seeds: Sequence[Seeds] = ()) -> list[tuple[str, Trial]]:
        ran = self.suite.run(self.lane, run, self.time, seeds)
        if ran.rest and not self.time.left:
            raise OutOfTime
        return [(each.test, each.trial) for each in ran.sightings]


def _in_its_place(change: Ambient) -> tuple[Intervention, ...]:
    """For a clock that is another moment, since some tests mind any move of it."""
    control = next(Variations(Signs(), datetime.now(UTC)).controls(change))
    return (control,) if control else ()


def _passes(trial: Trial) -> bool:
    return trial.outcome is Outcome.PASSED


def _contrast(with_it: str, failing: list[Trial], without: str, passing: list[Trial]) -> tuple[Arm, Arm]:
    return Arm(with_it, Tally(len(failing), len(failing))), Arm(without, Tally(0, len(passing)))
