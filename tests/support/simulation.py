"""The real method, on a test that is only a few rates and a duration. Its clock is simulated too."""

import itertools
import random
import threading
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from flakebot.method.engine import Engine
from flakebot.model.ambient import WatchAmbient
from flakebot.model.condition import Condition
from flakebot.model.failure import HANG, Failure, Signature
from flakebot.model.interventions import Resume, WholeSuite
from flakebot.model.profile import Profile
from flakebot.model.question import Question
from flakebot.model.trial import Isolation, Order, Outcome, Trial
from flakebot.runners.launcher import Finished
from flakebot.runners.protocol import Checkout
from flakebot.trials.dice import Dice
from flakebot.trials.source import Revision

TEST, EARLIER = "test_it.py::test_it", "test_first.py::test_first"
OVERHEAD = {Isolation.PROCESS: 0.3, Isolation.FORK: 0.004, Isolation.BATCH: 0.0003}


@dataclass(frozen=True)
class Commit:
    fails: float = 0.0
    """How often the test's assertion fails."""
    raises: float = 0.0
    """How often it fails with a KeyError."""
    hangs: float = 0.0
    skips: float = 0.0
    polluted: float | None = None
    """How often the assertion fails after the earlier test, if the suite has one."""
    seconds: float = 0.001
    stream: int | None = 0
    """Commits with one stream draw the same numbers from a seed. With None, no seed replays a trial."""
    fails_under: Callable[[Condition], object] = field(default=lambda _: False, repr=False)
    """The conditions under which the assertion always fails."""
    calls: tuple[str, ...] = ()
    """What a watch sees it use, such as `clock`. With none, the runner has no such watch."""


class SimulatedRunner:
    name, isolations = "simulated", tuple(Isolation)
    instruments = frozenset({WholeSuite.instrument, Resume.instrument})
    serial, seeded, sees_reads = True, False, True

    def __init__(self, commit):
        self.commit = commit
        if commit.calls:
            self.instruments |= {WatchAmbient.instrument}

    def tests(self, selection):
        return [TEST] if self.commit.polluted is None else [EARLIER, TEST]

    def scopes(self, test, changed):
        return [(".",)]

    def amplifiers(self, condition):
        return []

    def repro(self, recipe):
        return None


class Simulation:
    """A `TrialSource` with two cores. One seed fixes all that it does."""

    jobs = 2

    def __init__(self, head, base, seed, changed):
        self.commits = {Revision.HEAD: head} | ({Revision.BASE: base} if base else {})
        self.checkouts = dict.fromkeys(self.commits, Checkout(Path("/nonexistent"), Path("/nonexistent")))
        self.profile, self.changed, self.dice, self.stop = Profile(), changed, Dice(seed), threading.Event()
        self._luck, self._now = random.Random(seed), 0.0

    def now(self):
        return self._now

    def runner(self, revision):
        return SimulatedRunner(self.commits[revision])

    def run(self, batch):
        condition, results = batch.condition, [[] for _ in batch.revisions]
        free_at = [self._now] * (1 if condition.solo else self.jobs)
        for seeds, (side, revision) in itertools.product(batch.seeds, enumerate(batch.revisions)):
            commit, core = self.commits[revision], free_at.index(min(free_at))
            if free_at[core] >= batch.ends:
                break
            dice = self._luck if commit.stream is None else random.Random(seeds.test + commit.stream)
            after = condition.order is not Order.ALONE and commit.polluted is not None
            fails = 1 if commit.fails_under(condition) else commit.polluted if after else commit.fails
            trial = self._trial(commit, dice, seeds, fails, batch.timeout())
            if WatchAmbient.instrument in condition.instruments:
                trial = replace(trial, seen={WatchAmbient.instrument: _watched(commit)})
            ends = free_at[core] + OVERHEAD[condition.isolation] + trial.seconds
            self._now = free_at[core] = min(ends, batch.deadline)
            if ends <= batch.deadline:
                results[side].append(trial)
                if batch.on_trial(trial):
                    break
        self._now = max(free_at)
        return results

    def shell(self, revision, command, env, seconds):
        return Finished(127, "")

    def _trial(self, commit, dice, seeds, fails, timeout):
        skip, hang, fail, error = (dice.random() for _ in range(4))
        if skip < commit.skips:
            return Trial(Outcome.SKIPPED, seeds, note="not today")
        if hang < commit.hangs or commit.seconds > timeout:
            return Trial(Outcome.TIMED_OUT, seeds, timeout, Failure(Signature(TEST, HANG, "test_it")))
        kind = "AssertionError" if fail < fails else "KeyError" if error < commit.raises else ""
        failure = Failure(Signature(TEST, kind, "test_it", "check()"), kind) if kind else None
        return Trial(Outcome.FAILED if kind else Outcome.PASSED, seeds, commit.seconds, failure)


def _watched(commit):
    places = {kind: {"app.py:3 in work": ""} for kind in commit.calls if kind != "other_clocks"}
    reads, other = 2 * ("clock" in places), "other_clocks" in commit.calls
    return {
        "places": places,
        "early": [],
        "reads": reads,
        "other_clocks": other,
        "drivers": [],
        "zone_offset": 0,
    }


def triage(head, base, seed=0, budget=60, changed=("setup.py",), question=None):
    source = Simulation(head, base, seed, changed)
    source.profile = Profile(budget=budget)
    return Engine(source).triage(question or Question(TEST))


def prove(head, base, seed=0):
    return Engine(Simulation(head, base, seed, ("setup.py",))).verify(TEST)


def verdicts(head, base, times, **more):
    return Counter(str(triage(head, base, seed, **more).verdict) for seed in range(times))
