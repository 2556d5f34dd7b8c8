"""Running the plan on every job at once."""

import threading
from dataclasses import replace

from flakebot.method.scan.plan import USUAL, Strand, usual
from flakebot.method.scan.record import Record
from flakebot.method.scan.suite import Run, Suite
from flakebot.model.failure import BUILD, Failure
from flakebot.trials.budget import Budget
from flakebot.trials.source import TrialSource
from flakebot.trials.trials import Trials

# A slow test takes part in one of so many of a strand's runs.
SLOW_TURNS = 5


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
                ran = self._suite.run(lane, run, ending)
                with self._lock:
                    self._record.add(ran.sightings, usual=strand.name == USUAL)
                    strand.reached.update(each.test for each in ran.sightings if each.trial.ran)
                    strand.running.remove(began)
                    strand.spent += lane.now() - began
                    strand.unfinished += [replace(run, groups=ran.rest)] * bool(ran.rest)

        self._suite.trials.source.side_by_side(work)

    def _choose(self, now: float) -> tuple[Strand, Run, float] | None:
        with self._lock:
            for strand in sorted(self.strands, key=lambda strand: strand.due(now)):
                if (not strand.after or strand.after.complete) and (run := self._next_of(strand)):
                    strand.running.append(now)
                    self._suite.trials.show(f"running the tests {strand.words}".strip(), self._record.tally)
                    return strand, run, now
        return None

    def _next_of(self, strand: Strand) -> Run | None:
        while strand.unfinished or not strand.exhausted:
            absent = self._record.left_out()
            if strand.unfinished:
                run = strand.unfinished.popleft()
            elif planned := next(strand.runs, None):
                absent |= self._record.slow() if strand.hurried and strand.began % SLOW_TURNS else set()
                run, strand.began = planned, strand.began + 1
            else:
                strand.exhausted = True
                break
            groups = (tuple(test for test in group if test not in absent) for group in run.groups)
            if present := tuple(filter(None, groups)):
                return replace(run, groups=present)
        return None


def failures_of_one_run(trials: Trials) -> list[Failure] | None:
    """In the usual order. None if the budget ends first."""
    suite = Suite(trials, limit_share=0.5)
    record = Record(suite)
    sweep = Sweep(suite, record, [usual(suite)])
    sweep.run(suite.trials.budget, suite.trials.budget)
    failures = [history.failure for history in record.histories.values() if history.failure]
    return failures if sweep.complete or any(each.signature.kind == BUILD for each in failures) else None
