"""The real scan, on a suite whose tests are small functions of what their process has seen."""

import random
from dataclasses import dataclass, field

from flakebot.method.engine import Engine
from flakebot.model.ambient import Zone
from flakebot.model.failure import CRASH, HANG, Failure, Signature
from flakebot.model.interventions import WholeSuite
from flakebot.model.profile import Profile
from flakebot.model.second_run import SecondRun
from flakebot.model.trial import Order, Outcome, Trial
from flakebot.runners.launcher import Finished
from tests.support.simulation import OVERHEAD, Commit, SimulatedRunner, Simulation

DEATHS = {HANG: Outcome.TIMED_OUT, CRASH: Outcome.CRASHED}


@dataclass
class Process:
    dice: random.Random
    zone: bool
    state: set = field(default_factory=set)


def passes(process):
    return True


def sets(name):
    return lambda process: process.state.add(name) or True


def clears(name):
    return lambda process: process.state.discard(name) or True


def minds(name):
    return lambda process: name not in process.state


class SuiteRunner(SimulatedRunner):
    instruments = frozenset({WholeSuite.instrument, SecondRun.instrument})

    def __init__(self, suite):
        self.suite = suite

    def tests(self, selection):
        return list(self.suite)

    def repro(self, recipe):
        return " ".join([*recipe.condition.siblings, recipe.test])

    def shows(self, command, failure, condition, run):
        return True


class SimulatedSuite(Simulation):
    """A test returns whether it passes, or how it ends its process."""

    jobs = 1

    def __init__(self, suite, seed, budget, seconds):
        super().__init__(Commit(), None, seed, ())
        self.suite, self.seconds, self.profile = suite, seconds, Profile(budget=budget)
        self.ran = []

    def runner(self, revision):
        return SuiteRunner(self.suite)

    def side_by_side(self, work):
        work(self)

    def shell(self, revision, command, env, seconds):
        return Finished(1, "")

    def run(self, batch):
        trials = []
        for seeds in batch.seeds:
            if self._now >= batch.ends or self.stop.is_set():
                break
            self._now += OVERHEAD[batch.condition.isolation]
            trials += self._process(batch, seeds)
            if trials and batch.on_trial(trials[-1]):
                break
        return [trials]

    def _process(self, batch, seeds):
        condition, many = batch.condition, batch.condition.get(WholeSuite)
        process, parts = Process(random.Random(seeds.test), bool(condition.get(Zone))), []
        order = many.orders[seeds.test] if many else (*self._before(batch, seeds), batch.test)
        for test in order:
            seen = {}
            if condition.get(SecondRun):
                seen[SecondRun.instrument] = self._test(test, process, batch, seeds, {}).outcome
            trial = self._test(test, process, batch, seeds, seen, order[:-1])
            if self._now > batch.deadline:
                self._now = batch.deadline
                break
            parts.append((test, trial))
            if trial.outcome in DEATHS.values():
                break
        if not many:
            return [trial for test, trial in parts if test == batch.test]
        whole = len(parts) == len(order)
        return [Trial(Outcome.PASSED if whole else Outcome.NOT_RUN, seeds, parts=tuple(parts))]

    def _before(self, batch, seeds):
        tests = list(self.suite)
        if batch.condition.order is Order.SHUFFLED:
            random.Random(seeds.test).shuffle(tests)
        listed = batch.condition.order in (Order.ALONE, Order.LISTED)
        return batch.condition.siblings if listed else tests[: tests.index(batch.test)]

    def _test(self, test, process, batch, seeds, seen, before=()):
        said, seconds = self.suite[test](process), self.seconds.get(test, 0.002)
        self._now += batch.timeout() if said == HANG else seconds
        self.ran.append(test)
        if said is True:
            return Trial(Outcome.PASSED, seeds, seconds, seen=seen)
        failure = Failure(
            Signature(test, said or "AssertionError", "test", "check()"), said or f"{test} failed"
        )
        return Trial(
            DEATHS.get(said, Outcome.FAILED), seeds, seconds, failure, siblings=tuple(before), seen=seen
        )


def scan(suite, seed=0, budget=120, seconds=None, narrow=None):
    return Engine(SimulatedSuite(suite, seed, budget, seconds or {})).scan(narrow=narrow)
