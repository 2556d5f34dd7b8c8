"""Running one test's trials in parallel, within one budget."""

import contextlib
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import wait

from flakebot.model.result import Progress
from flakebot.model.trial import Condition, Isolation, Outcome, Seeds, Tally, Trial
from flakebot.runners.protocol import Request
from flakebot.soak.cores import allowed_cores
from flakebot.soak.lab import Lab
from flakebot.soak.load import burners
from flakebot.soak.side import Side

# A trial is a hang once it has taken this many times as long as the slowest that ended.
HANG_FACTOR = 20
# The first hang is given long enough for a test's own time limits to end it. Later ones are not.
FIRST_HANG_SECONDS, LATER_HANG_SECONDS = 12.0, 2.0
UNTIMED_HANG_SECONDS = 600.0
# Failures that follow the scheduler come in bursts. A longer turn would give one side a whole burst.
TURN_SECONDS = 0.08

Turn = tuple[int, Sequence[Seeds]]
"""A side, and seeds to run on it."""


class Bench:
    def __init__(self, lab: Lab, test: str, budget: float | None, subject: Side | None = None) -> None:
        self.lab, self.test = lab, test
        self.subject = subject or lab.head
        """The side that is searched and experimented on."""
        self.budget = budget or math.inf
        self.started = time.monotonic()
        self.slowest: float | None = None
        self.startup = 0.0
        """Seconds from starting a fresh process to the start of its test."""
        self.foreign = False
        """Whether the tests import an installed build of the project, and not the tree."""
        self._started: dict[object, int] = {}
        self._hung = False
        self._quickest = math.inf
        self._shown = Progress(test, "starting", Tally(), None, 0.0)

    @property
    def spent(self) -> float:
        return time.monotonic() - self.started

    @property
    def left(self) -> float:
        return 0.0 if self.lab.stop.is_set() else max(self.budget - self.spent, 0.0)

    @property
    def slow(self) -> bool:
        """Whether the test takes so long that starting a process hardly adds to it."""
        return (self.slowest or 0) > max(self.startup, 0.5)

    def natural(self) -> Condition:
        """The test alone, under what the profile asks for."""
        profile = self.lab.profile
        return Condition(threads=profile.threads, load=profile.load)

    def show(
        self, step: str, head: Tally | None = None, base: Tally | None = None, done: float = 0.0
    ) -> None:
        head, base = (self._shown.head, self._shown.base) if head is None else (head, base)
        self._shown = Progress(self.test, step, head, base, min(max(done, self.spent / self.budget), 1.0))
        self.lab.watch(self._shown)

    def timeout(self, condition: Condition) -> float:
        if self.lab.profile.timeout:
            return self.lab.profile.timeout
        if self.slowest is None:
            return min(self.budget / 3, UNTIMED_HANG_SECONDS) if not self._hung else self.budget / 6
        # A hang in a fork is not counted until a fresh process has had it too.
        patient = not self._hung and (condition.isolation is Isolation.PROCESS or condition.probes)
        least = LATER_HANG_SECONDS if not patient else min(FIRST_HANG_SECONDS, max(self.budget / 4, 2))
        return max(least, HANG_FACTOR * self.slowest * (1 + condition.load))

    def run(
        self,
        condition: Condition,
        seeds: Sequence[Seeds] | int,
        seconds: float = math.inf,
        until: Callable[[Trial], bool] | None = None,
    ) -> list[Trial]:
        """On the subject. A number stands for that many fresh seeds."""
        return self.run_on([self.subject], condition, seeds, seconds, until)[0]

    def run_on(
        self,
        sides: Sequence[Side],
        condition: Condition,
        seeds: Sequence[Seeds] | int,
        seconds: float = math.inf,
        until: Callable[[Trial], bool] | None = None,
    ) -> list[list[Trial]]:
        """The same seeds on each side, interleaved. Fewer come back if time ends or `until` holds."""
        lab = self.lab
        results: list[list[Trial]] = [[] for _ in sides]
        seeds = lab.seeds(seeds, condition.isolation) if isinstance(seeds, int) else seeds
        if not seeds or min(seconds, self.left) <= 0:
            return results
        cores = allowed_cores() if condition.one_core else []
        jobs = 1 if condition.solo else min(lab.jobs, len(cores) or lab.jobs)
        queue = deque(_tasks(seeds, len(sides), jobs, self._turn(condition, len(sides))))
        slots = range(min(jobs, len(queue)))
        deadline, stop = time.monotonic() + min(seconds, self.left), threading.Event()

        def work(slot: int) -> None:
            core = cores[slot] if cores else None
            try:
                for i, chunk in _turns(queue):
                    if stop.is_set() or time.monotonic() >= deadline:
                        return
                    request = Request(
                        self.test, condition, chunk, self.timeout(condition), deadline, stop, core
                    )
                    for trial in sides[i].worker(slot).run(request):
                        results[i].append(trial)
                        self._learn(trial, condition)
                        if until and until(trial):
                            stop.set()
            except BaseException:
                stop.set()
                raise

        # Copies are made before any trial can write to the original.
        list(lab.pool.map(lambda slot: [side.worker(slot) for side in sides], slots))
        self._warm(sides, condition, seeds[0], len(slots))
        with burners(condition.load, cores[: len(slots)]):
            running = [lab.pool.submit(work, slot) for slot in slots]
            try:
                while wait(running, 0.1).not_done and not lab.stop.is_set():
                    self.show(self._shown.step, done=self._shown.done)
            finally:
                stop.set()
                wait(running)
        for future in running:
            future.result()
        return results

    def _turn(self, condition: Condition, sides: int) -> float:
        """The most trials that a side runs at a stretch."""
        if condition.isolation is Isolation.PROCESS:
            return 1
        if sides == 1:
            return math.inf
        if condition.isolation is Isolation.FORK:
            return 2
        return max(TURN_SECONDS * (1 + condition.load) // max(self._quickest, 0.0005), 2)

    def _warm(self, sides: Sequence[Side], condition: Condition, seeds: Seeds, slots: int) -> None:
        """Beside eight burners a process takes nine times as long to start, so it starts before them."""
        if condition.isolation is Isolation.PROCESS:
            return
        idle = condition.idle()
        for side in sides:
            key = (side.name, condition.scope, condition.threads, seeds[1:])
            if self._started.get(key, 0) < slots and condition.load:
                self.run_on([side], idle, [seeds] * slots)
            self._started[key] = max(self._started.get(key, 0), slots)

    def _learn(self, trial: Trial, condition: Condition) -> None:
        if trial.outcome is Outcome.TIMED_OUT:
            self._hung = self._hung or condition.isolation is Isolation.PROCESS
        elif trial.seconds and (self.slowest is None or not (condition.load or condition.probes)):
            self.slowest = max(self.slowest or 0.0, trial.seconds)
            self._quickest = min(self._quickest, trial.seconds)


def _tasks(seeds: Sequence[Seeds], sides: int, jobs: int, most: float) -> list[list[Turn]]:
    """A worker runs its seeds on each side in short turns, so that no side has a calmer core or moment."""
    size = int(min(math.ceil(len(seeds) / jobs / sides), most))
    chunks = [seeds[at : at + size] for at in range(0, len(seeds), size)]
    tasks = [[((i + chunk[0].test) % sides, chunk) for i in range(sides)] for chunk in chunks]
    whole = len(tasks) - len(tasks) % jobs
    return tasks[:whole] + [[turn] for task in tasks[whole:] for turn in task]


def _turns(queue: deque[list[Turn]]) -> Iterator[Turn]:
    with contextlib.suppress(IndexError):
        while True:
            yield from queue.popleft()
