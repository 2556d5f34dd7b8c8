"""The real method, on a test that is only a few rates and a duration. Its clock is simulated too."""

import contextlib
import random
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from flakebot.model.failure import HANG, Failure, Signature
from flakebot.model.profile import Profile
from flakebot.model.question import Question
from flakebot.model.trial import Isolation, Order, Outcome, Trial
from flakebot.runners.protocol import Checkout
from flakebot.soak.bench import Bench
from flakebot.soak.lab import Lab
from flakebot.triage import loop, verify

TEST, EARLIER = "test_it.py::test_it", "test_first.py::test_first"
STARTUP, FORK, BATCH = 0.3, 0.004, 0.0003
CORES = 2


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


@dataclass
class World:
    dice: random.Random
    now: float = 0.0
    sides: dict = field(default_factory=dict)


class SimulatedSide:
    """A side, its runner and its worker in one."""

    isolations = tuple(Isolation)
    probes = frozenset({"suite", "resume", "footprint"})

    def __init__(self, world, commit, checkout):
        self.world, self.commit, self.checkout = world, commit, checkout
        self.name, self.runner = "simulated", self

    def worker(self, slot):
        return self

    def workers(self):
        return []

    def tests(self, selection):
        return [TEST] if self.commit.polluted is None else [EARLIER, TEST]

    def scopes(self, test, changed):
        return [(".",)]

    def amplifiers(self, condition):
        return []

    def repro(self, recipe):
        return None

    def run(self, request):
        condition, commit = request.condition, self.commit
        overhead = {Isolation.PROCESS: STARTUP, Isolation.FORK: FORK, Isolation.BATCH: BATCH}
        after = condition.order is not Order.ALONE and commit.polluted is not None
        for seeds in request.seeds:
            dice = self.world.dice if commit.stream is None else random.Random(seeds.test + commit.stream)
            trial = self._trial(dice, seeds, commit.polluted if after else commit.fails, request.timeout)
            # The lab has one job, so that a run is repeatable. Two cores would halve its time.
            self.world.now += (overhead[condition.isolation] + trial.seconds) / (
                1 if condition.solo else CORES
            )
            if self.world.now > request.deadline or request.stop.is_set():
                self.world.now = min(self.world.now, request.deadline)
                return
            yield trial

    def _trial(self, dice, seeds, fails, timeout):
        commit = self.commit
        skip, hang, fail, error = (dice.random() for _ in range(4))
        if skip < commit.skips:
            return Trial(Outcome.SKIPPED, seeds, note="not today")
        if hang < commit.hangs or commit.seconds > timeout:
            return Trial(Outcome.TIMED_OUT, seeds, timeout, Failure(Signature(TEST, HANG, "test_it")))
        kind = "AssertionError" if fail < fails else "KeyError" if error < commit.raises else ""
        failure = Failure(Signature(TEST, kind, "test_it", "check()"), kind) if kind else None
        return Trial(Outcome.FAILED if kind else Outcome.PASSED, seeds, commit.seconds, failure)


@contextlib.contextmanager
def _lab(head, base, seed, changed):
    world, nowhere = World(random.Random(seed)), Checkout(Path("/nonexistent"), Path("/nonexistent"))
    commits = {"head": head, "base": base}
    lab = Lab(
        nowhere,
        base and nowhere,
        Profile(jobs=1, seed=seed),
        changed,
        side=lambda name, checkout, _: SimulatedSide(world, commits[name], checkout),
    )
    lab.clock, lab.burners = lambda: world.now, lambda *_: contextlib.nullcontext()
    with contextlib.closing(lab):
        yield lab


def triage(head, base, seed=0, budget=60, changed=("setup.py",), question=None):
    with _lab(head, base, seed, changed) as lab:
        return loop.triage(Bench(lab, TEST, budget), question or Question(TEST))


def prove(head, base, seed=0, budget=60):
    with _lab(head, base, seed, ("setup.py",)) as lab:
        return verify.verify(Bench(lab, TEST, budget, lab.base))


def verdicts(head, base, times, **more):
    return Counter(str(triage(head, base, seed, **more).verdict) for seed in range(times))
