"""Running one test's trials in parallel, within one budget."""

import contextlib
import math
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import wait
from dataclasses import replace

from flakebot.model.result import Progress
from flakebot.model.trial import Condition, Isolation, Order, Outcome, Seeds, Tally, Trial
from flakebot.runners.protocol import Request
from flakebot.soak.cores import allowed_cores
from flakebot.soak.lab import Lab
from flakebot.soak.limits import TimeLimit
from flakebot.soak.side import Side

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
        self.started = lab.clock()
        self.limit = TimeLimit(self.budget, lab.profile.timeout)
        self.env: dict[str, str] = {}
        """Variables that make the runner behave as it did in CI."""
        self.read: set[str] = set()
        """Those of the lab's watched paths that a trial has run or read."""
        self.startup = 0.0
        """Seconds from starting a fresh process to the start of its test."""
        self.last_round = 0.0
        """Seconds that the latest trials took, from the first one's start."""
        self.foreign = False
        """Whether the tests import an installed build of the project, and not the tree."""
        self._started: dict[object, int] = {}
        self._quickest = math.inf
        self._shown = Progress(test, "starting", Tally(), None, 0.0)

    @property
    def spent(self) -> float:
        return self.lab.clock() - self.started

    @property
    def left(self) -> float:
        """Nothing, once no trial could end in time."""
        left = self.budget - self.spent
        return 0.0 if self.lab.stop.is_set() or left < min(self._quickest, self.slowest or 0) else left

    @property
    def slowest(self) -> float | None:
        return self.limit.slowest

    @property
    def slow(self) -> bool:
        """Whether the test takes so long that starting a process hardly adds to it."""
        return (self.slowest or 0) > max(self.startup, 0.5)

    @property
    def unbatched(self) -> Isolation:
        """The cheapest kind of trial that has a process to itself."""
        return next(kind for kind in self.subject.runner.isolations if kind is not Isolation.BATCH)

    def natural(self) -> Condition:
        """The test alone, under what the profile asks for."""
        profile = self.lab.profile
        return Condition(threads=profile.threads, load=profile.load, env=self.env)

    def show(
        self, step: str, head: Tally | None = None, base: Tally | None = None, done: float = 0.0
    ) -> None:
        head, base = (self._shown.head, self._shown.base) if head is None else (head, base)
        self._shown = Progress(self.test, step, head, base, min(max(done, self.spent / self.budget), 1.0))
        self.lab.watch(self._shown)

    def timeout(self, condition: Condition) -> float:
        return self.limit.seconds(condition, self.left)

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
        finish: bool = False,
    ) -> list[list[Trial]]:
        """The same seeds on each side, interleaved. Fewer come back if time ends or `until` holds.

        With `finish`, a trial that is running after `seconds` is not dropped, as a count would then lose
        its hangs.
        """
        seeds = self.lab.seeds(seeds, condition.isolation) if isinstance(seeds, int) else seeds
        ends, provisional = self.lab.clock() + seconds, self.limit.provisional
        finish = finish and condition.order is Order.ALONE and not (condition.load or condition.probes)
        if provisional is None:
            return self._run(sides, condition, seeds, ends, until, finish)

        def settled(trial: Trial) -> bool:
            return trial.outcome is Outcome.TIMED_OUT or bool(until and until(trial))

        results = self._run(sides, condition, seeds, ends, settled, finish, provisional)
        if not any(trial.outcome is Outcome.TIMED_OUT for trials in results for trial in trials):
            return results
        self._time_the_test(sides, provisional / 3)
        results = [[t for t in trials if t.outcome is not Outcome.TIMED_OUT] for trials in results]
        owed = [[s for s in seeds if s not in {trial.seeds for trial in trials}] for trials in results]
        ends = max(ends, self.lab.clock() + 1) if finish else ends
        if all(each == owed[0] for each in owed):
            return [
                a + b
                for a, b in zip(
                    results, self._run(sides, condition, owed[0], ends, until, finish), strict=True
                )
            ]
        for side, trials, rest in zip(sides, results, owed, strict=True):
            trials += self._run([side], condition, rest, ends, until, finish)[0]
        return results

    def _time_the_test(self, sides: Sequence[Side], limit: float) -> None:
        """A test that hangs only at times passes at once on other seeds. These trials count for nothing."""
        if not self.limit.timed:
            cheap = replace(self.natural(), isolation=self.unbatched)
            seeds = self.lab.seeds(max(2 * self.lab.jobs // len(sides), 2), cheap.isolation)
            self._run(sides, cheap, seeds, math.inf, lambda _: self.limit.timed, False, limit)
        self.limit.patient, self.limit.hung = True, False

    def _run(
        self,
        sides: Sequence[Side],
        condition: Condition,
        seeds: Sequence[Seeds],
        ends: float,
        until: Callable[[Trial], bool] | None,
        finish: bool,
        timeout: float | None = None,
    ) -> list[list[Trial]]:
        lab = self.lab
        results: list[list[Trial]] = [[] for _ in sides]
        last = lab.clock() + self.left
        ends = min(ends, last)
        if not seeds or ends <= lab.clock():
            return results
        cores = allowed_cores() if condition.one_core else []
        jobs = 1 if condition.solo else min(lab.jobs, len(cores) or lab.jobs)
        queue = deque(_tasks(seeds, len(sides), jobs, self._turn(condition, len(sides))))
        slots = range(min(jobs, len(queue)))
        stops = [threading.Event() for _ in slots]

        def stop_all() -> None:
            for stop in stops:
                stop.set()

        def work(slot: int) -> None:
            core, stop = cores[slot] if cores else None, stops[slot]
            try:
                for i, chunk in _turns(queue):
                    if stop.is_set() or lab.clock() >= ends:
                        return
                    limit, deadline = timeout or self.timeout(condition), last if finish else ends
                    request = Request(self.test, condition, chunk, limit, deadline, stop, core, lab.watched)
                    for count, trial in enumerate(sides[i].worker(slot).run(request), 1):
                        results[i].append(trial)
                        self._learn(trial, condition)
                        if until and until(trial):
                            stop_all()
                        elif count < len(chunk) and lab.clock() >= ends:
                            stop.set()
            except BaseException:
                stop_all()
                raise

        # Copies are made before any trial can write to the original.
        list(lab.pool.map(lambda slot: [side.worker(slot) for side in sides], slots))
        self._warm(sides, condition, seeds[0], len(slots))
        began = lab.clock()
        with lab.burners(condition.load, cores[: len(slots)]):
            running = [lab.pool.submit(work, slot) for slot in slots]
            try:
                while wait(running, 0.1).not_done and not lab.stop.is_set():
                    self.show(self._shown.step, done=self._shown.done)
            finally:
                stop_all()
                wait(running)
        self.last_round = lab.clock() - began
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
        self.limit.learn(trial, condition)
        if trial.seconds and trial.ran and not (condition.load or condition.probes):
            self._quickest = min(self._quickest, trial.seconds)
        if isinstance(read := trial.seen.get("footprint"), list):
            self.read.update(map(str, read))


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
