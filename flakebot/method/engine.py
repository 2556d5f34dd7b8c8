"""The questions that can be asked of a source of trials. It knows nothing of forges."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from flakebot.method import plain_regression, quarantine, screen, soak, triage, verify
from flakebot.method.scan.scan import Scanner
from flakebot.method.scan.suite import Narrow, Suite
from flakebot.method.scan.sweep import failures_of_one_run
from flakebot.method.weaknesses import with_weaknesses
from flakebot.model.errors import CannotRun
from flakebot.model.failure import HANG, Failure, Signature
from flakebot.model.profile import BUILT_IN
from flakebot.model.quarantine import today
from flakebot.model.question import Question, Replay
from flakebot.model.result import Progress, Result, Verdict
from flakebot.model.scan import Scan
from flakebot.model.trial import Seeds
from flakebot.trials.commit_source import CommitSource
from flakebot.trials.source import Revision, TrialSource
from flakebot.trials.trials import Trials


class Engine:
    """The profile's budget is for each call. Once the source is stopped, a call returns what is known."""

    def __init__(self, source: TrialSource, watch: Callable[[Progress], None] | None = None) -> None:
        self._source, self._watch = source, watch
        self._budget = source.profile.budget or BUILT_IN["default"].budget
        self._regressions: list[Result] = []

    def tests(self, selection: Sequence[str] = (), *, on_base: bool = False) -> list[str]:
        """The ids that files, folders or partial ids stand for. Raises `CannotRun`."""
        on_base = on_base and Revision.BASE in self._source.checkouts
        return self._source.runner(Revision.BASE if on_base else Revision.HEAD).tests(selection)

    def triage(self, question: Question) -> Result:
        """Once the change is shown to break a test, the others that it breaks need far less."""
        trials = Trials(
            self._source, question.test, self._budget, replay=replay_of(question), watch=self._watch
        )

        def investigate() -> Result:
            earlier = [result for result in self._regressions if result.test != question.test]
            also = plain_regression.also_broken(trials, question, earlier) if earlier else None
            return also or with_weaknesses(triage.triage(trials, question), trials)

        def in_full() -> Result:
            return self._answer(trials, investigate)

        result = self._answer(trials, lambda: quarantine.retry(trials, question, today(), in_full))
        if plain_regression.is_plain(result):
            self._regressions.append(result)
        return result

    def soak(self, test: str, until_fail: bool = False, first: Seeds | None = None) -> Result:
        trials = self._for_soak(test)
        return self._answer(trials, lambda: soak.soak(trials, until_fail, first))

    def soak_all(self, tests: Sequence[str], until_fail: bool = False) -> list[Result]:
        """Raises `CannotRun`."""
        stop = self._source.stop
        if len(tests) < 2 or not screen.can_screen(self._source):
            return [self.soak(test, until_fail) for test in tests if not stop.is_set()]

        def result(each: screen.Screened) -> Result:
            if each.needs_an_audit and not stop.is_set():
                return self.soak(each.trials.test, until_fail, each.failing_seeds)
            return replace(self._answer(each.trials, each.result), seconds=round(each.seconds, 2))

        screened = screen.screen([self._for_soak(test) for test in tests])
        return [result(each) for each in screened if each.counts.runs or not stop.is_set()]

    def replay(self, test: str, seeds: Seeds) -> Result:
        """One trial, in a fresh process."""
        trials = Trials(self._source, test, None, watch=self._watch)
        return self._answer(trials, lambda: soak.replay(trials, seeds))

    def verify(self, test: str) -> Result:
        if Revision.BASE not in self._source.checkouts:
            return Result(
                test, Verdict.ERROR, "there is no change to verify: head and base are the same tree"
            )
        trials = Trials(self._source, test, self._budget, subject=Revision.BASE, watch=self._watch)
        return self._answer(trials, lambda: verify.verify(trials))

    def bisect(self, test: str, history: CommitSource, signature: Signature | None = None) -> Result:
        from flakebot.method.bisect.bisect import bisect  # NumPy takes longer to import than many a soak.

        trials = Trials(self._source, test, self._budget, watch=self._watch)
        return self._answer(trials, lambda: bisect(trials, history, signature))

    def fix(self, question: Question, spent: float = 0.0) -> Result:
        """The budget is also for the seconds `spent` on making the checkout ready."""
        from flakebot.method.fix.fix import fix  # LibCST takes longer to import than many a soak to run.

        seconds = self._budget and max(self._budget - spent, self._budget / 2)
        trials = Trials(self._source, question.test, seconds, replay=replay_of(question), watch=self._watch)
        return self._answer(trials, lambda: fix(trials, question))

    def scan(self, selection: Sequence[str] = (), narrow: Narrow | None = None, spent: float = 0.0) -> Scan:
        """The budget is for all of it, and for the seconds `spent` on making the checkout ready.

        `narrow` picks among the selected tests. Raises `CannotRun`.
        """
        seconds = self._budget and max(self._budget - spent, self._budget / 2)
        trials = Trials(self._source, "", seconds, watch=self._watch)
        return Scanner(Suite(trials, selection, narrow)).scan()

    def failures(self) -> list[Failure] | None:
        """Of one run of the suite, or None if the budget is too short for that. Raises `CannotRun`."""
        return failures_of_one_run(Trials(self._source, "", self._budget, watch=self._watch))

    def _for_soak(self, test: str) -> Trials:
        return Trials(self._source, test, self._source.profile.budget, watch=self._watch)

    def _answer(self, trials: Trials, ask: Callable[[], Result]) -> Result:
        try:
            result = ask()
        except CannotRun as error:
            result = Result(trials.test, Verdict.ERROR, str(error))
        notes = [*result.notes, *(note for each in self._source.checkouts.values() for note in each.notes)]
        return replace(
            result,
            notes=tuple(dict.fromkeys(notes)),
            seconds=round(trials.budget.spent, 2),
            interrupted=self._source.stop.is_set(),
        )


def replay_of(question: Question) -> Replay:
    """The time that a test hung for says nothing of how long it takes."""
    hung = question.signature is not None and question.signature.kind == HANG
    return replace(question.replay, seconds=0.0) if hung else question.replay
