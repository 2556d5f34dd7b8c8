"""A scan: run the suite in many ways, separate what failed, and confirm it. Then again, if time is left."""

from dataclasses import replace

from flakebot.method.scan.confirm import confirm
from flakebot.method.scan.plan import plan
from flakebot.method.scan.record import Record
from flakebot.method.scan.report import report
from flakebot.method.scan.separate import separate
from flakebot.method.scan.suite import Suite
from flakebot.method.scan.suspects import Kind, Suspect, suspects_in
from flakebot.method.scan.sweep import Sweep
from flakebot.model.result import Finding, Progress
from flakebot.model.scan import Scan
from flakebot.trials.budget import Budget
from flakebot.trials.trials import Trials

# Shares of the time that is left as each step begins. A run that is under way may go on to the second.
SWEEP_SHARE, OVERRUN_SHARE = 0.4, 0.6
SEPARATION_SHARE, CONFIRMATION_SHARE = 0.5, 0.35
# The suite no longer runs once only this share of the budget is left.
LAST_SHARE = 0.12
# Seconds for one triage. With less than the first, none begins.
TOO_SHORT, SHORTEST_TRIAGE, LONGEST_TRIAGE = 2.0, 15.0, 45.0


class Scanner:
    def __init__(self, suite: Suite) -> None:
        self._trials, self._suite = suite.trials, suite
        self._record = Record(suite)
        self._sweep = Sweep(suite, self._record, plan(suite, self._record))
        self._suspects: dict[tuple[str, Kind], Suspect] = {}

    def scan(self) -> Scan:
        budget = self._trials.budget
        while budget.left > LAST_SHARE * budget.total and not self._sweep.complete:
            self._sweep.run(budget.part(budget.left * SWEEP_SHARE), budget.part(budget.left * OVERRUN_SHARE))
            separate(self._suite, self._ranked(), budget.part(budget.left * SEPARATION_SHARE))
            self._confirm(budget.part(budget.left * CONFIRMATION_SHARE), repeats=False)
        separate(self._suite, self._ranked(), budget)
        self._confirm(budget, repeats=True)
        return report(self._suite, self._record, self._sweep.strands, self._ranked())

    def _ranked(self) -> list[Suspect]:
        """With those that the latest runs have added."""
        for test, history in self._record.histories.items():
            for suspect in suspects_in(test, history):
                known = self._suspects.setdefault((test, suspect.kind), suspect)
                if not (known.lead or known.result) and known.never_passed != suspect.never_passed:
                    self._suspects[test, suspect.kind] = suspect
        return sorted(filter(self._matters, self._suspects.values()), key=lambda suspect: suspect.rank)

    def _matters(self, suspect: Suspect) -> bool:
        finding = suspect.lead.finding if suspect.lead else None
        culprits = finding.culprits if isinstance(finding, Finding) else ()
        unsettled = not suspect.separated and not suspect.always_fails and self._trials.budget.left > 0
        return unsettled or not self._suite.focus.isdisjoint((suspect.test, *culprits))

    def _confirm(self, time: Budget, repeats: bool) -> None:
        """One of each kind of fault first and then, with `repeats`, those that are like it."""
        firsts: list[Suspect] = []
        others: list[Suspect] = []
        seen = set()
        for suspect in self._ranked():
            if suspect.separated and suspect.worth_a_triage:
                if not suspect.result:
                    (others if suspect.alike in seen else firsts).append(suspect)
                seen.add(suspect.alike)
        waiting = firsts + others * repeats
        for at, suspect in enumerate(waiting):
            if time.left < TOO_SHORT:
                return
            share = self._trials.budget.left / (len(waiting) - at)
            slow = 20 * self._suite.seconds.get(suspect.test, 0.0)
            seconds = max(min(share, LONGEST_TRIAGE), SHORTEST_TRIAGE, slow)
            trials = Trials(
                self._trials.source, suspect.test, min(seconds, self._trials.budget.left), watch=self._show
            )
            result = confirm(trials, suspect)
            suspect.result = result and replace(result, seconds=round(trials.budget.spent, 2))

    def _show(self, progress: Progress) -> None:
        self._trials.show(f"{progress.test}: {progress.step}")
