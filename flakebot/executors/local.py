"""Trials on this machine, side by side. Each checkout's launcher decides whether they are in a sandbox."""

import contextlib
import copy
import math
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace
from itertools import chain

from flakebot.executors.burners import burners
from flakebot.executors.cores import allowed_cores, usable_cores
from flakebot.executors.crowding import SAMPLE, Crowding
from flakebot.executors.edits import replace_files
from flakebot.executors.side import Side
from flakebot.model.profile import Profile
from flakebot.model.trial import Isolation, Seeds, Trial
from flakebot.runners.launcher import Finished, run_to_end
from flakebot.runners.protocol import Checkout, Request, Runner
from flakebot.trials.dice import Dice
from flakebot.trials.source import MOST_WATCHED, Batch, Revision, TrialSource

KEPT_OUTPUT = 16 * 2**20

Turn = tuple[int, Sequence[Seeds]]
"""A revision's place in the batch, and seeds to run on it."""


class LocalExecutor:
    """A `TrialSource`. Its workers outlast a test, and so do collection and builds."""

    def __init__(
        self,
        head: Checkout,
        base: Checkout | None,
        profile: Profile,
        changed: Sequence[str] = (),
        stop: threading.Event | None = None,
    ) -> None:
        self.profile, self.changed, self.stop = profile, changed, stop or threading.Event()
        self.checkouts: Mapping[Revision, Checkout] = {Revision.HEAD: head} | (
            {Revision.BASE: base} if base else {}
        )
        self.jobs, self.dice = profile.jobs or usable_cores(), Dice(profile.seed)
        self._sides = {revision: Side(checkout, profile) for revision, checkout in self.checkouts.items()}
        flawed = (path for each in self.checkouts.values() for flaw in each.flaws for path in flaw.paths)
        self._watched = (*changed[:MOST_WATCHED], *flawed)
        self._pool = ThreadPoolExecutor(self.jobs, "flakebot-worker")
        self._started: dict[object, int] = {}
        self._first_slot = 0
        self._crowding = Crowding()

    def now(self) -> float:
        return time.monotonic()

    def runner(self, revision: Revision) -> Runner:
        return self._sides[revision].runner

    def run(self, batch: Batch) -> list[list[Trial]]:
        if self.jobs == 1 or batch.condition.solo or self._crowding.starves(batch):
            return self._run(batch, 1)
        if self._crowding.worth_trying_alone(batch):
            return self._begin_alone(batch)
        ran = self._run(batch, self.jobs)
        self._crowding.note_side_by_side(batch, ran)
        return ran

    def _begin_alone(self, batch: Batch) -> list[list[Trial]]:
        enough = threading.Event()

        def on_trial(trial: Trial) -> bool:
            if batch.on_trial(trial):
                enough.set()
            return enough.is_set()

        first = self._run(replace(batch, seeds=batch.seeds[:SAMPLE], on_trial=on_trial), 1)
        self._crowding.note_alone(batch, first[0], self.jobs)
        if enough.is_set() or self.stop.is_set():
            return first
        rest = self.run(replace(batch, seeds=batch.seeds[SAMPLE:]))
        return [[*some, *more] for some, more in zip(first, rest, strict=True)]

    def _run(self, batch: Batch, jobs: int) -> list[list[Trial]]:
        condition, sides = batch.condition, [self._sides[revision] for revision in batch.revisions]
        results: list[list[Trial]] = [[] for _ in sides]
        cores = allowed_cores() if condition.one_core else []
        jobs = min(jobs, len(cores) or jobs)
        queue = deque(_tasks(batch.seeds, len(sides), jobs, batch.turn))
        slots = range(min(jobs, len(queue)))
        # Each job begins with the task at its own place, and so with the seeds of a process that it has kept.
        firsts = [queue.popleft() for _ in slots]
        stops = [threading.Event() for _ in slots]

        def stop_all() -> None:
            for stop in stops:
                stop.set()

        def work(slot: int) -> None:
            core, stop = cores[slot] if cores else None, stops[slot]
            try:
                for i, seeds in chain(firsts[slot], _turns(queue)):
                    if stop.is_set() or self.now() >= batch.ends:
                        return
                    request = Request(
                        batch.test,
                        condition,
                        seeds,
                        batch.timeout(),
                        batch.deadline,
                        stop,
                        core,
                        self._watched,
                        batch.set_up_timeout,
                    )
                    for count, trial in enumerate(sides[i].worker(self._first_slot + slot).run(request), 1):
                        results[i].append(trial)
                        if batch.on_trial(trial):
                            stop_all()
                        elif count < len(seeds) and self.now() >= batch.ends:
                            stop.set()
            except BaseException:
                stop_all()
                raise

        # Copies are made before any trial can write to the original.
        list(self._pool.map(lambda slot: [side.worker(self._first_slot + slot) for side in sides], slots))
        self._warm(batch, len(slots))
        with burners(condition.load, cores[: len(slots)]):
            running = [self._pool.submit(work, slot) for slot in slots]
            try:
                while wait(running, 0.1).not_done and not self.stop.is_set():
                    batch.on_tick()
            finally:
                stop_all()
                wait(running)
        for future in running:
            future.result()
        return results

    def side_by_side(self, work: Callable[[TrialSource], None]) -> None:
        def in_lane(slot: int) -> None:
            lane = copy.copy(self)
            lane.jobs, lane._first_slot, lane._started = 1, slot, {}
            with ThreadPoolExecutor(1, "flakebot-lane") as lane._pool:
                work(lane)

        try:
            list(self._pool.map(in_lane, range(self.jobs)))
        except KeyboardInterrupt:
            self.stop.set()
            raise

    @contextlib.contextmanager
    def edited(self, files: Mapping[str, bytes]) -> Iterator[TrialSource]:
        checkout = self._sides[Revision.HEAD].copy("edited")
        replace_files(self.checkouts[Revision.HEAD], checkout.tree, files)
        with contextlib.closing(LocalExecutor(checkout, None, self.profile, stop=self.stop)) as source:
            source.dice = self.dice
            yield source

    def shell(self, revision: Revision, command: str, env: Mapping[str, str], seconds: float) -> Finished:
        checkout = self.checkouts[revision]
        own = {"TMPDIR": str(checkout.scratch), "CARGO_TARGET_DIR": str(checkout.scratch / "cargo")}
        if checkout.python:
            path = checkout.launcher.environ.get("PATH", os.defpath)
            own["PATH"] = os.pathsep.join([os.path.dirname(checkout.python), path])
        return run_to_end(
            checkout.launcher,
            ["sh", "-c", command],
            cwd=checkout.tree,
            env={**own, **env},
            timeout=seconds,
            keep=KEPT_OUTPUT,
            stop=self.stop,
        )

    def close(self) -> None:
        workers = [worker for side in self._sides.values() for worker in side.workers()]
        list(self._pool.map(lambda worker: worker.close(), workers))
        self._pool.shutdown()

    def _warm(self, batch: Batch, slots: int) -> None:
        """Beside eight burners a process takes nine times as long to start, so it starts before them."""
        condition, seeds = batch.condition, batch.seeds[0]
        if condition.isolation is Isolation.PROCESS:
            return
        idle = replace(batch, condition=condition.idle(), seeds=[seeds] * slots, on_trial=lambda _: False)
        for revision in batch.revisions:
            key = (batch.test, revision, condition.scope, condition.threads, seeds[1:])
            if self._started.get(key, 0) < slots and condition.load:
                self.run(replace(idle, revisions=[revision], ends=math.inf, deadline=batch.last))
            self._started[key] = max(self._started.get(key, 0), slots)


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
