"""A time limit that only a busy machine misses: the method on simulated load, and that real load slows."""

import sys
from contextlib import closing
from dataclasses import replace

from flakebot.causes.amplify import loaded
from flakebot.executors.local import LocalExecutor
from flakebot.method.engine import Engine
from flakebot.model.condition import Condition
from flakebot.model.interventions import SlowClock
from flakebot.model.profile import Profile
from flakebot.model.question import Question
from flakebot.model.result import Cause, Verdict
from flakebot.model.trial import Isolation, Outcome
from flakebot.trials.trials import Trials
from tests.support.simulation import TEST, Commit, Simulation
from tests.support.trials import checkout_of

WAITS_FOR_THE_CORE = """
import time

def test_it():
    started, cpu = time.perf_counter(), time.process_time()
    while time.process_time() - cpu < 0.03:
        pass
    assert time.perf_counter() - started > 2 * 0.03
"""


class Deadline(Simulation):
    """The test reads a clock, and often misses its limit beside four burners, unless it gets longer."""

    def runner(self, revision):
        runner = super().runner(revision)
        runner.instruments = runner.instruments | {SlowClock.instrument}
        return runner

    def run(self, batch):
        clock = batch.condition.get(SlowClock)
        late = batch.condition.load >= 4 and not (clock and clock.factor > 1)
        self.commits = dict.fromkeys(self.commits, Commit(0.5 * late, stream=None))
        seen = {SlowClock.instrument: ["test_it.py:4"]} if clock else {}
        return [[replace(trial, seen=seen) for trial in side] for side in super().run(batch)]


def test_a_limit_that_is_missed_only_under_load_is_found_and_named():
    result = Engine(Deadline(Commit(), Commit(), 0, ("setup.py",))).triage(Question(TEST))
    [finding] = result.findings
    assert (result.verdict, finding.cause) == (Verdict.FLAKE, Cause.TIMING)
    assert "at `test_it.py:4`, and a busy machine takes longer" in finding.summary
    failed = {arm.label for arm in finding.contrast if arm.tally.failures}
    assert failed == {"beside 8 CPU burners", "with the time it allows"}


def test_burners_keep_a_trial_waiting_for_its_core(tmp_path):
    """Other work on the machine can only make it wait longer."""
    checkout = checkout_of(tmp_path, {"test_it.py": WAITS_FOR_THE_CORE}, python=sys.executable)
    with closing(LocalExecutor(checkout, None, Profile(seed=1, jobs=1))) as source:
        [trial] = Trials(source, TEST, 300).run(loaded(Condition(Isolation.FORK)), 1)
    assert trial.outcome is Outcome.PASSED
