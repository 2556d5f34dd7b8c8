"""What an order failure costs in a suite of 20,000 tests, counted in tests that are executed."""

from dataclasses import dataclass

import pytest

from flakebot.method.engine import Engine
from flakebot.model.failure import Failure, Signature
from flakebot.model.interventions import Resume
from flakebot.model.profile import Profile
from flakebot.model.question import Question, Replay
from flakebot.model.trial import Order, Outcome, Trial
from tests.support.simulation import OVERHEAD, TEST, Commit, SimulatedRunner, Simulation

OTHERS = [f"test_{n // 50}.py::test_{n}" for n in range(19_999)]
SECONDS = 0.01
FAILURE = Failure(Signature(TEST, "AssertionError", "test_it", "check()"), "AssertionError")


@dataclass(frozen=True)
class Suite(Commit):
    """The test comes last, which is the dearest place."""

    polluters: tuple = ()
    """It fails after all of these, unless the cleaner has run since."""
    cleaner: str = ""
    lacks: str = ""

    @property
    def tests(self):
        return [test for test in OTHERS if test != self.lacks]

    def pollutes(self, before):
        since = before[before.index(self.cleaner) :] if self.cleaner in before else before
        return bool(self.polluters) and set(self.polluters) <= set(since)


class SuiteRunner(SimulatedRunner):
    def tests(self, selection):
        return [*self.commit.tests, TEST]


class CountingSimulation(Simulation):
    executed = 0

    def runner(self, revision):
        return SuiteRunner(self.commits[revision])

    def run(self, batch):
        return [list(self._trials(self.commits[revision], batch)) for revision in batch.revisions]

    def _trials(self, suite, batch):
        condition = batch.condition
        listed = [test for test in condition.siblings if test != suite.lacks]
        before = suite.tests if condition.order in (Order.SUITE, Order.SHUFFLED) else listed
        failure = FAILURE if suite.pollutes(before) else None
        for position, seeds in enumerate(batch.seeds):
            work = 1 + (0 if position and condition.get(Resume) else len(before))
            self.executed += work
            self._now += OVERHEAD[condition.isolation] + work * SECONDS
            outcome = Outcome.FAILED if failure else Outcome.PASSED
            yield (trial := Trial(outcome, seeds, SECONDS, failure, siblings=tuple(before)))
            if batch.on_trial(trial):
                return


def triage(head, base, order):
    source = CountingSimulation(head, base, 0, ("setup.py",))
    source.profile = Profile(budget=3600)
    result = Engine(source).triage(Question(TEST, FAILURE.signature, Replay(tuple(order))))
    return result, source.executed / (len(OTHERS) + 1)


@pytest.mark.parametrize("place", [0, 7_777, 19_998])
@pytest.mark.parametrize(
    ("on_base", "shuffled", "verdict"),
    [
        (True, True, "flake"),
        (False, True, "new-flake"),
        (True, False, "broken"),
        (False, False, "regression"),
    ],
)
def test_it_costs_at_most_four_runs_of_the_suite(place, on_base, shuffled, verdict):
    head = Suite(polluters=(OTHERS[place],))
    result, runs = triage(head, head if on_base else Suite(), OTHERS[::-1] if shuffled else OTHERS)
    assert (result.verdict, result.findings[0].culprits) == (verdict, head.polluters)
    assert runs <= 4


def test_a_change_that_removes_the_cleaner_is_at_fault():
    base = Suite(polluters=(OTHERS[5],), cleaner=OTHERS[9_000])
    head = Suite(polluters=base.polluters, lacks=base.cleaner)
    result, runs = triage(head, base, head.tests)
    assert (result.verdict, result.findings[0].culprits) == ("regression", head.polluters)
    assert runs <= 4


def test_a_change_that_only_renames_the_polluter_is_not():
    head, base = Suite(polluters=(OTHERS[5],)), Suite(polluters=(OTHERS[6],), lacks=OTHERS[5])
    result, runs = triage(head, base, OTHERS)
    assert result.verdict == "broken"
    assert runs <= 4


def test_two_distant_tests_that_pollute_together_are_both_named():
    suite = Suite(polluters=(OTHERS[300], OTHERS[15_000]))
    result, runs = triage(suite, suite, OTHERS)
    assert result.findings[0].culprits == suite.polluters
    assert runs <= 9
