"""Soaking many tests in the same few processes, so that each process pays for the imports once.

Every batch is a fork in which no other test has run. What a batch can invent is a failure, so a test that
fails here gets an audited soak of its own. So does one whose batches may hide a failure.

A session fixture that one test asked for stays set up for the next. So this can miss a test that relies on
such a fixture without asking for it, which a scan looks for. If the imports draw random data or start a
thread, every run gets a new process.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from flakebot.method.soak import SHORT_SOAK, summary
from flakebot.model.condition import After, Condition
from flakebot.model.interventions import WatchDraws
from flakebot.model.result import Result
from flakebot.model.trial import Isolation, Order, Seeds
from flakebot.trials.audit import cached_draws
from flakebot.trials.counting import FIRST_ROUND, LARGEST_ROUND
from flakebot.trials.counts import Counts
from flakebot.trials.source import Revision, TrialSource
from flakebot.trials.trials import Trials

# Each has its own hash seed. A short soak gets half as many.
PROCESSES = 8


@dataclass
class Screened:
    trials: Trials
    counts: Counts = field(default_factory=Counts)
    processes: set[tuple[int, ...]] = field(default_factory=set)
    seconds: float = 0.0
    doubtful: bool = False

    @property
    def needs_an_audit(self) -> bool:
        return self.doubtful or bool(self.counts.failures or (self.counts.runs and self.counts.absent))

    @property
    def failing_seeds(self) -> Seeds | None:
        return next((ran[0].seeds for ran in self.counts.failing.values()), None)

    def result(self) -> Result:
        """Raises `CannotRun`."""
        how = f"alone; batched in forks of {len(self.processes):,} processes that had imported all the tests"
        return replace(summary(self.trials, self.counts, []), condition=how)


def can_screen(source: TrialSource) -> bool:
    profile, offered = source.profile, source.runner(Revision.HEAD).isolations
    usual = profile.isolation in (None, Isolation.BATCH) and profile.order is Order.ALONE and not profile.load
    return usual and Isolation.BATCH in offered


def screen(each: Sequence[Trials]) -> list[Screened]:
    """In passes over all the tests, each with a new process for every job."""
    source, screened = each[0].source, [Screened(trials) for trials in each]
    runs, jobs = source.profile.runs, source.jobs
    files = tuple(dict.fromkeys(trials.test.partition("::")[0] for trials in each))
    condition = replace(each[0].natural(), isolation=Isolation.BATCH).plus(After((), scope=files))
    passes = math.ceil(min(PROCESSES if runs >= SHORT_SOAK else PROCESSES // 2, runs) / jobs)
    processes = source.dice.seeds(jobs, Isolation.PROCESS)
    if _varies_at_import(each[0], condition, processes):
        passes = math.ceil(runs / jobs)
    for left in range(passes, 0, -1):
        for done, test in enumerate(screened):
            if test.needs_an_audit or test.seconds >= (source.profile.budget or math.inf):
                continue
            share = (passes - left + done / len(screened)) / passes
            test.trials.show("soaking", test.counts.tally(), done=share)
            _take_turn(test, condition, processes, left)
        processes = source.dice.seeds(jobs, Isolation.PROCESS)
    return screened


def _varies_at_import(trials: Trials, condition: Condition, processes: list[Seeds]) -> bool:
    """Then every trial of a test needs a process that none of its others had."""
    ran = trials.anew(trials.budget.total).run(condition, processes)
    startups = (trial.seen.get("startup", {}) for trial in ran)
    return any(startup.get("drew") or startup.get("threads") for startup in startups)


def _take_turn(test: Screened, condition: Condition, processes: list[Seeds], turns_left: int) -> None:
    profile = test.trials.source.profile
    trials = test.trials.anew((profile.budget or math.inf) - test.seconds)
    time = trials.budget.part(trials.budget.left / turns_left)
    wanted = math.ceil((profile.runs - test.counts.runs - test.counts.absent) / turns_left)
    watched = 0 if test.processes else min(wanted, FIRST_ROUND * len(processes))
    for size in filter(None, [watched, *_rounds(wanted - watched, LARGEST_ROUND * len(processes))]):
        drawn, each = trials.seeds(size, Isolation.BATCH), math.ceil(size / len(processes))
        seeds = [processes[n // each]._replace(test=seeds.test) for n, seeds in enumerate(drawn)]
        under = condition if test.processes else condition.plus(WatchDraws())
        (ran,) = trials.run_on([trials.subject], under, seeds, time.left, lambda t: bool(t.failure), True)
        test.counts += Counts.of(ran)
        test.processes.update(trial.seeds[1:] for trial in ran)
        test.doubtful |= bool(cached_draws(ran))
        if test.needs_an_audit:
            break
    test.seconds += trials.budget.spent


def _rounds(trials: int, most: int) -> Iterator[int]:
    return (min(most, trials - done) for done in range(0, trials, most))
