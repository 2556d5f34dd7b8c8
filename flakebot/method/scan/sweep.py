"""Running the plan on every job at once."""

import math
import statistics
import threading
from collections.abc import Mapping
from dataclasses import replace

from flakebot.method.scan.plan import STRETCH, USUAL, Strand, usual
from flakebot.method.scan.record import Record
from flakebot.method.scan.suite import Run, Suite
from flakebot.model.failure import BUILD, Failure
from flakebot.trials.budget import Budget
from flakebot.trials.source import TrialSource
from flakebot.trials.trials import Trials

# A run of a hurried strand should take this share of the budget on one job.
# Even so, each test takes part in one of so many runs.
RUN_SHARE, MOST_TURNS = 1 / 250, 8


class Sweep:
    def __init__(self, suite: Suite, record: Record, strands: list[Strand]) -> None:
        self._suite, self._record, self.strands = suite, record, strands
        self._lock = threading.Lock()

    @property
    def complete(self) -> bool:
        return all(strand.complete for strand in self.strands)

    def run(self, starting: Budget, ending: Budget) -> None:
        """Runs start within `starting`. What `ending` cuts short is taken up by the next call."""

        def work(lane: TrialSource) -> None:
            while starting.left and (chosen := self._choose(lane.now())):
                strand, run, began = chosen
                seconds = strand.stretch * self._suite.trials.budget.total + 2 * self._suite.startup
                ran = self._suite.run(lane, run, ending.part(seconds))
                with self._lock:
                    self._record.add(ran.sightings, usual=strand.name == USUAL)
                    strand.reached.update(each.test for each in ran.sightings if each.trial.ran)
                    strand.stretch *= 2 if ran.rest and not ran.sightings else 1  # A fixture needs more.
                    strand.running.remove(began)
                    strand.spent += lane.now() - began
                    strand.unfinished += [replace(run, groups=ran.rest)] * bool(ran.rest)

        self._suite.trials.source.side_by_side(work)

    def _choose(self, now: float) -> tuple[Strand, Run, float] | None:
        with self._lock:
            one_run = min(
                sum(list(self._suite.seconds.values())) or 1.0, STRETCH * self._suite.trials.budget.total
            )
            for strand in sorted(self.strands, key=lambda strand: strand.due(now, one_run)):
                if (not strand.after or strand.after.complete) and (run := self._next_of(strand)):
                    strand.running.append(now)
                    self._suite.trials.show(f"running the tests {strand.words}", self._record.tally)
                    return strand, run, now
        return None

    def _next_of(self, strand: Strand) -> Run | None:
        suite = self._suite
        while strand.unfinished or not strand.exhausted:
            absent = self._record.left_out()
            if strand.unfinished:
                run = strand.unfinished.popleft()
            elif planned := next(strand.runs, None):
                if strand.hurried:
                    allowed = suite.trials.budget.total * suite.trials.source.jobs * RUN_SHARE
                    every = turns({test: suite.seconds.get(test, 0.0) for test in planned.groups[0]}, allowed)
                    absent.update(test for test in every if strand.began % every[test])
                run, strand.began = planned, strand.began + 1
            else:
                strand.exhausted = True
                break
            groups = (tuple(test for test in group if test not in absent) for group in run.groups)
            if present := tuple(filter(None, groups)):
                return replace(run, groups=present)
        return None


def turns(seconds: Mapping[str, float], allowed: float) -> dict[str, int]:
    """In one of how many runs each test takes part, so that the mean run takes about the time allowed.

    The slowest give way first, and the quicker half never does.
    """
    rising, cap = sorted(seconds.values()), math.inf
    for at, took in enumerate(rising):
        if took * (len(rising) - at) > allowed:
            cap = max(allowed / (len(rising) - at), 2 * statistics.median(rising), 1e-3)
            break
        allowed -= took
    return {test: min(max(math.ceil(took / cap), 1), MOST_TURNS) for test, took in seconds.items()}


def failures_of_one_run(trials: Trials) -> list[Failure] | None:
    """In the usual order. None if the budget ends first."""
    suite = Suite(trials, limit_share=0.5)
    record = Record(suite)
    sweep = Sweep(suite, record, [usual(suite, stretch=1)])
    sweep.run(suite.trials.budget, suite.trials.budget)
    failures = [history.failure for history in record.histories.values() if history.failure]
    return failures if sweep.complete or any(each.signature.kind == BUILD for each in failures) else None
