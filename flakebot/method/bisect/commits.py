"""Counting one test's failures on many commits, under one condition."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from itertools import cycle, islice

from flakebot.method.first_trials import borrowed, does_not_build
from flakebot.method.gate import flaws_that_matter
from flakebot.model.bisection import LoggedCommit
from flakebot.model.condition import After, Condition
from flakebot.model.errors import CannotRun
from flakebot.model.failure import Signature
from flakebot.model.gap import Requirement
from flakebot.model.trial import Isolation, Outcome, Seeds, Tally, Trial
from flakebot.stats.compare import p_higher
from flakebot.trials.commit_source import CommitSource
from flakebot.trials.counting import NO_CONTROLS, AuditedCount, Controls
from flakebot.trials.trials import Trials

KEPT_OPEN = 3
"""Besides head. Each has a copy of the project, and a process for each job."""
TURNS = 4
"""That each of two commits gets in a comparison, so that neither has the calmer moment."""
ABSENT = "it does not have the test"


class Commits:
    def __init__(self, history: CommitSource, head: AuditedCount, signature: Signature) -> None:
        """Every count takes its condition and its isolation from `head`."""
        self._history, self._head, self._signature = history, head, signature
        self.budget, self._tip = head.trials.budget, history.line[-1]
        self.skipped: dict[LoggedCommit, str] = {}
        self._counts: defaultdict[LoggedCommit, list[AuditedCount]] = defaultdict(list, {self._tip: [head]})
        self._open: dict[LoggedCommit, ExitStack] = {}
        self._openings: list[float] = []
        self._seconds, self._runs = head.pace, 1

    @property
    def tallies(self) -> dict[LoggedCommit, Tally]:
        """Of every kind of failure: a commit that only rewords one must not look like its start."""
        return {
            commit: sum((c.tally() for c in counts if c.condition == counts[-1].condition), Tally())
            for commit, counts in self._counts.items()
        }

    @property
    def pace(self) -> float:
        """Seconds for each trial."""
        return self._seconds / self._runs

    @property
    def opening(self) -> float:
        """Seconds from choosing a commit to its first trial."""
        return sum(self._openings) / len(self._openings) if self._openings else self._head.trials.startup

    def is_open(self, commit: LoggedCommit) -> bool:
        return commit in self._open or commit == self._tip

    def sample(self, commit: LoggedCommit, runs: int) -> None:
        """On fresh seeds. The commit may turn out to be one to skip."""
        self._show(commit)
        if count := self._ready(commit):
            self._extend(commit, count, count.tally().runs + runs, max(3 * runs * self.pace, 1.0))

    def replay(self, commit: LoggedCommit, seeds: Sequence[Seeds], runs: int) -> Tally:
        """Seeds that failed on head. That is no rate, so it is not kept."""
        self._show(commit)
        if not (count := self._ready(commit)):
            return Tally()
        ran = count.trials.run(count.condition.unbatched(), list(islice(cycle(seeds), runs)))
        return Tally(sum(bool(trial.failure) for trial in ran), sum(trial.ran for trial in ran))

    def start_afresh(self, *commits: LoggedCommit) -> None:
        """New counts for `compare`. They are audited, and share no seed with those that chose the commits."""
        self._head.trials.source.dice.renew()
        for commit in commits:
            if old := self._ready(commit):
                count = old.successor(controls=Controls(1))
                self._counts[commit].append(count)
                self._extend(commit, count, 1)
                if count.startup.get("drew") and not self._head.startup.get("drew"):
                    count.leave(Isolation.FORK, "random data is drawn as the tests are imported")

    def compare(self, before: LoggedCommit, after: LoggedCommit, runs: int) -> tuple[Tally, Tally]:
        """Bring the latest count of each to `runs`, in turns."""
        pair = {commit: self._counts[commit][-1] for commit in (before, after)}
        done = min(count.tally().runs for count in pair.values())
        for turn in range(1, TURNS + 1):
            self._head.trials.show(f"confirming {after.name}", pair[after].tally(), pair[before].tally())
            for commit in (before, after) if turn % 2 else (after, before):
                self._extend(commit, pair[commit], done + (runs - done) * turn // TURNS)
        return pair[before].tally(), pair[after].tally()

    def close(self) -> None:
        while self._open:
            self._open.popitem()[1].close()

    def _show(self, commit: LoggedCommit) -> None:
        self._head.trials.show(f"trying {commit.name}", self.tallies.get(commit, Tally()))

    def _ready(self, commit: LoggedCommit) -> AuditedCount | None:
        if commit in self._open:
            self._open[commit] = self._open.pop(commit)
        elif commit != self._tip and self.budget.left:
            started = self.budget.spent
            self._set_up(commit)
            self._openings.append(self.budget.spent - started)
        return self._counts[commit][-1] if self.is_open(commit) and commit not in self.skipped else None

    def _set_up(self, commit: LoggedCommit) -> None:
        if len(self._open) >= KEPT_OPEN:
            self._open.pop(next(iter(self._open))).close()
        with ExitStack() as stack:
            try:
                trials = self._head.trials.on(stack.enter_context(self._history.open(commit.sha)))
                like = next(reversed(self._counts.get(commit, ())), self._head)
                count = like.successor(
                    (), _as_it_can_be(self._head.condition, trials), NO_CONTROLS, trials=trials
                )
                count.extend(1)
            except CannotRun as error:
                if self.budget.left:
                    self.skipped[commit] = f"its set-up failed: {str(error).splitlines()[0]}"
                return
            self._counts[commit].append(count)
            if why := self._why_skip(count):
                self.skipped[commit] = why
            else:
                self._open[commit] = stack.pop_all()

    def _extend(
        self, commit: LoggedCommit, count: AuditedCount, runs: int, seconds: float = float("inf")
    ) -> None:
        started, had = self.budget.spent, count.tally().runs
        if commit not in self.skipped:
            count.extend(runs, seconds)
            self._seconds += self.budget.spent - started
            self._runs += max(count.tally().runs - had, 0)
            if commit != self._tip and (why := self._why_skip(count)):
                self.skipped[commit] = why

    def _why_skip(self, count: AuditedCount) -> str:
        counts, trials = count.counts(), count.trials
        examples = [*counts.passing, *(ran[0] for ran in counts.failing.values())]
        if count.never_runs() and (absent := counts.why_absent):
            return "it skips the test" if absent.outcome is Outcome.SKIPPED else ABSENT
        if not examples:
            return ""
        if all(map(does_not_build, examples)):
            return f"it does not build or import: {_message(examples[0])}"
        gaps = [*flaws_that_matter(trials.flaws, trials.read)]
        gaps += borrowed(trials, examples[0]) if trials.checkout.lent else ()
        for gap in (gap for gap in gaps if gap.requirement is Requirement.BASE_IS_BASE):
            return f"it has no set-up of its own. {gap.missing} {gap.remedy}"
        other_kind = counts.runs > 3 and all(each.kind != self._signature.kind for each in counts.failures)
        if not counts.passing and (other_kind or p_higher(counts.tally(), self._head.tally()) < 1e-6):
            return f"another fault fails the test every time: {_message(examples[0])}"
        return ""


def _as_it_can_be(condition: Condition, trials: Trials) -> Condition:
    """A test that runs first may have had another name. Then all of its neighbours stand in for it."""
    company = condition.get(After)
    if not company or not company.tests:
        return condition
    known: list[str] = []
    for scope in [company.scope, *reversed(trials.runner.scopes(trials.test, ()))][:2]:
        with suppress(CannotRun):
            known = trials.runner.tests(scope)
            if set(company.tests) <= set(known):
                return condition
            others = tuple(test for test in known if test != trials.test)
            return condition.plus(replace(company, tests=others, scope=scope))
    return condition


def _message(trial: Trial) -> str:
    return trial.failure.message.strip().partition("\n")[0][:200] if trial.failure else ""
