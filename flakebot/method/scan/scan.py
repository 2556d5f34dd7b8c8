"""A scan: run the suite in many ways, separate what failed, and confirm it. Then again, if time is left."""

from collections import Counter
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

# Shares of the budget. The suite runs for the first at a stretch, and while more than the second is left.
STRETCH_SHARE, LAST_SHARE = 0.2, 0.1
# Up to this share is kept for the triages that wait. One takes about so long with a lead, and without.
RESERVE_SHARE, LED_SECONDS, UNLED_SECONDS = 0.4, 3.0, 10.0
# Seconds for one triage. With less than the first, none begins.
TOO_SHORT, SHORTEST_TRIAGE, LONGEST_TRIAGE = 2.0, 20.0, 40.0
# A slow test gets the time for this many runs.
SLOW_RUNS = 20


class Scanner:
    def __init__(self, suite: Suite) -> None:
        self._trials, self._suite = suite.trials, suite
        self._record = Record(suite)
        self._sweep = Sweep(suite, self._record, plan(suite, self._record))
        self._suspects: dict[tuple[str, Kind], Suspect] = {}

    def scan(self) -> Scan:
        budget = self._trials.budget
        while budget.left > LAST_SHARE * budget.total and not self._sweep.complete:
            if (spare := budget.left - self._reserve()) > 0:
                stretch = min(spare, STRETCH_SHARE * budget.total)
                self._sweep.run(budget.part(stretch), budget.part(spare + LAST_SHARE * budget.total / 2))
            elif not self._confirm_next():
                break
            self._separate(budget.part(min(budget.left / 2, STRETCH_SHARE * budget.total)))
        for hopeless in (False, True):
            self._separate(budget, hopeless)
            while self._confirm_next():
                pass
        return report(self._suite, self._record, self._sweep.strands, self._ranked())

    def _separate(self, time: Budget, hopeless: bool = False) -> None:
        """Those that have failed in every order so far are many and show little, so they wait to the end."""
        suspects = [suspect for suspect in self._ranked() if hopeless or not suspect.always_fails]
        suspects.sort(key=lambda each: (each.rank[:2], self._suite.seconds.get(each.test, 0.0)))
        separate(self._suite, suspects, time)

    def _ranked(self) -> list[Suspect]:
        """With those that the latest runs have added."""
        for test, history in self._record.histories.items():
            for suspect in suspects_in(test, history):
                known = self._suspects.setdefault((test, suspect.kind), suspect)
                if not (known.lead or known.triaged) and known.never_passed != suspect.never_passed:
                    self._suspects[test, suspect.kind] = suspect
        errors = {each.failure.message for each in self._suspects.values() if each.always_fails} - {""}
        for suspect in self._suspects.values():
            suspect.like_the_hopeless = suspect.failure.message in errors
        return sorted(filter(self._matters, self._suspects.values()), key=lambda suspect: suspect.rank)

    def _matters(self, suspect: Suspect) -> bool:
        finding = suspect.lead.finding if suspect.lead else None
        culprits = finding.culprits if isinstance(finding, Finding) else ()
        unsettled = not suspect.separated and not suspect.always_fails and self._trials.budget.left > 0
        return unsettled or not self._suite.focus.isdisjoint((suspect.test, *culprits))

    def _waiting(self) -> list[Suspect]:
        """For a triage: one of each kind of fault, then those that are like it."""
        alike: Counter[object] = Counter()
        places = {}
        for suspect in self._ranked():
            if suspect.separated and suspect.worth_a_triage:
                places[suspect] = min(alike[suspect.alike], 1)
                alike[suspect.alike] += 1
        return sorted((suspect for suspect in places if not suspect.triaged), key=places.__getitem__)

    def _reserve(self) -> float:
        total = self._trials.budget.total
        needed = sum(LED_SECONDS if suspect.lead else UNLED_SECONDS for suspect in self._waiting())
        return LAST_SHARE * total + min(needed, (RESERVE_SHARE - LAST_SHARE) * total)

    def _confirm_next(self) -> bool:
        left, waiting = self._trials.budget.left, self._waiting()
        if not waiting or left < TOO_SHORT:
            return False
        suspect = waiting[0]
        slow = SLOW_RUNS * self._suite.seconds.get(suspect.test, 0.0)
        seconds = min(max(min(left / len(waiting), LONGEST_TRIAGE), SHORTEST_TRIAGE, slow), left)
        trials = Trials(self._trials.source, suspect.test, seconds, watch=self._show)
        trials.startup = self._suite.startup if suspect.lead else 0.0  # A whole triage measures its own.
        suspect.triaged = True
        if result := confirm(trials, suspect):
            suspect.result = replace(result, seconds=round(trials.budget.spent, 2))
        return True

    def _show(self, progress: Progress) -> None:
        self._trials.show(f"{progress.test}: {progress.step}")
