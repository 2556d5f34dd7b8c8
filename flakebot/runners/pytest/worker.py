"""Runs pytest trials through the probe: in fresh processes, in forks of a collected one, or in batches."""

import re
import threading
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from flakebot.model.ambient import prelude
from flakebot.model.condition import After, Condition, InOrder
from flakebot.model.errors import CannotRun
from flakebot.model.profile import Profile
from flakebot.model.trial import Isolation, Outcome, Seeds, Trial
from flakebot.runners.protocol import Checkout, Request
from flakebot.runners.pytest.collection import listed, lost_at_import, paths_to_collect, without_running
from flakebot.runners.pytest.exchange import TICK, Exchange
from flakebot.runners.pytest.ids import FOLDER, file_of, function_of, ids_of
from flakebot.runners.pytest.known import CollectionCache
from flakebot.runners.pytest.process import ProbeProcess, ProcessEnded
from flakebot.runners.pytest.sharing import DEAR_SECONDS, Plan

THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
# OpenMP's idle threads spin for milliseconds. Beside another job's, that made a PyTorch test 20 times slower.
# Fewer threads would also cure it, but would change the order of sums.
BRIEF_SPINNING = {"GOMP_SPINCOUNT": "3000", "KMP_BLOCKTIME": "1"}
# Collected processes that a worker keeps. Each may hold a few hundred megabytes of libraries.
KEPT_PROCESSES = 3
# For the collections that show whether an id changes. They are the same on both commits.
SAMPLE_SEEDS = [Seeds(n, n, n) for n in (1_000_003, 1_000_033, 1_000_037)]


def variables(condition: Condition, profile: Profile) -> dict[str, str]:
    threads = dict.fromkeys(THREAD_VARIABLES, str(condition.threads)) if condition.threads else {}
    return {**profile.env, **threads, **condition.env}


class PytestWorker:
    name = "pytest"

    def __init__(
        self, checkout: Checkout, profile: Profile, tree: Path, scratch: Path, known: CollectionCache
    ) -> None:
        """`known` is shared by a runner's workers."""
        self._known = known
        self._checkout, self._profile, self._python = checkout, profile, checkout.python or "python3"
        self._tree, self._scratch = tree, scratch
        self._kept: dict[object, ProbeProcess] = {}

    def run(self, request: Request) -> Iterator[Trial]:
        waiting = list(request.seeds)
        while waiting and not request.over:
            fresh = request.condition.isolation is Isolation.PROCESS
            batch = request.condition.isolation is Isolation.BATCH
            shared = next((i for i, s in enumerate(waiting) if s[1:] != waiting[0][1:]), len(waiting))
            plan, done = self._known.sharing.plan(request.test, request.condition), 0
            size = 1 if fresh or (plan and not plan.settled and not batch) else shared
            for trial in self._run_in_one(request, waiting[:size], plan):
                done += 1
                yield trial
            if not done and not request.over:
                done = 1
                yield Trial(Outcome.NOT_RUN, waiting[0], note=f"{self.name} ended without running the test")
            del waiting[:done]

    def collect(self, names: Sequence[str], deadline: float) -> dict[str, Any]:
        """What the probe says of the names' paths: its `tests`, and the `broken` and `skipped` files."""
        request = Request(
            "",
            Condition().plus(InOrder(scope=tuple(map(file_of, names)))),
            [],
            0,
            deadline,
            threading.Event(),
        )
        known = self._known.collections.get(tuple(paths_to_collect("", request.condition)))
        collected = known or self._collect(request, Seeds(0, 0, 0)) or {"late": True}
        self._sample_ids(names, collected, request)
        self._known.note_places(collected.get("tests", ()))
        return collected

    def _sample_ids(self, names: Sequence[str], collected: dict[str, Any], request: Request) -> None:
        """Where a name is missing and its function has parameters, find out whether their ids change."""
        known, tests = self._known, collected.get("tests", ())
        functions = [f for f in set(map(function_of, known.missing(names, collected))) if ids_of(f, tests)]
        if not functions:
            return
        new = tuple(function for function in functions if not known.sampled(function))
        samples = [self._portable(tests)]
        again = replace(request, test="", condition=request.condition.plus(After(new)))
        for seeds in SAMPLE_SEEDS if new else ():
            if not (sample := self._collect(again, seeds)):
                return
            samples.append(self._portable(sample.get("tests", ())))
            # A draw from a few values may come out the same twice.
            drew = sample.get("startup", {}).get("drew")
            if not drew and all(set(ids_of(f, samples[0])) == set(ids_of(f, samples[-1])) for f in new):
                break
        for function in functions:
            known.learn(function, samples)

    def close(self) -> None:
        while self._kept:
            self._kept.popitem()[1].close()

    def _collect(self, request: Request, seeds: Seeds) -> dict[str, Any] | None:
        process = self._start(request, seeds, None)
        try:
            return self._await_collection(process, request)
        finally:
            process.close()

    def _portable(self, tests: Sequence[str]) -> list[str]:
        folders = re.compile("|".join(re.escape(str(path)) for path in (self._scratch / "tmp", self._tree)))
        return [folders.sub(FOLDER, test) for test in tests]

    def _run_in_one(
        self, request: Request, seeds: list[Seeds], plan: Plan | None, tries: int = 2
    ) -> Iterator[Trial]:
        condition = request.condition
        fresh = condition.isolation is Isolation.PROCESS
        names = [request.test, *condition.siblings]
        aliases = self._known.aliases(names)
        if not (self._root / file_of(request.test)).exists():
            yield Trial(Outcome.NOT_RUN, seeds[0], note=f"there is no file {file_of(request.test)}")
            return
        message = {
            "test": request.test,
            "seeds": [s.test for s in seeds],
            "states": {s.test: s.states for s in seeds if s.states},
            "isolation": condition.isolation,
            "order": condition.order,
            "siblings": condition.siblings,
            "aliases": aliases,
            "places": {test: self._known.places.get(test) for s in seeds for test in listed(condition, s)},
            "instruments": condition.instruments,
            "core": request.core,
            "first": condition.runs_first,
            "ahead": self._known.sharing.late.get(request.test, "") if condition.runs_first else "",
            "holder": plan.holder if plan else "",
            "keep": plan.keep if plan else (),
            "dear": DEAR_SECONDS if plan and not plan.settled else None,
        }
        key = (
            tuple(paths_to_collect(request.test, condition)),
            seeds[0][1:],
            str(variables(condition, self._profile)),
            str(prelude(condition)),
        )
        process = self._kept.pop((key, True), None) if plan else None
        process = None if fresh else process or self._kept.pop((key, False), None)
        process = process or self._start(request, seeds[0], message if fresh else None)
        reusable = False
        try:
            collected = process.collected or self._await_collection(process, request)
            if collected is None:
                return
            self._sample_ids(names, collected, request)
            message["aliases"] = self._known.aliases(names)
            if request.over:
                return
            if fresh and message["aliases"] != aliases and tries:
                # The process was told what to run before it was known what the names stand for.
                process.close()
                yield from self._run_in_one(request, seeds, plan, tries - 1)
                return
            absent = bool(self._known.missing([request.test], collected)) or "::" not in request.test
            if absent and (trial := without_running(request, collected, seeds[0], self.name)):
                reusable = "tests" in collected
                yield trial
                return
            if not fresh:
                process.holding |= bool(plan and plan.hold)
                process.send({**message, "hold": plan.hold if plan and process.holding else None})
            exchange = Exchange(process, request, seeds, collected.get("startup", {}), self._known.sharing)
            for trial in exchange.trials():
                if lost := lost_at_import(listed(condition, trial.seeds), collected, trial.seeds):
                    trial = replace(trial, parts=(*lost, *trial.parts))
                if exchange.masks:
                    self._known.masks.setdefault(request.test, set()).update(exchange.masks)
                yield trial
            reusable = exchange.complete
        finally:
            if reusable and not fresh:
                self._keep((key, process.holding), process)
            else:
                process.close()

    def _keep(self, key: object, process: ProbeProcess) -> None:
        self._kept[key] = process
        if len(self._kept) > KEPT_PROCESSES:
            self._kept.pop(next(iter(self._kept))).close()

    @property
    def _root(self) -> Path:
        return self._tree / self._checkout.root

    def _command(self, condition: Condition, paths: Sequence[str], basetemp: str) -> dict[str, Any]:
        """How the probe starts the runner."""
        own = ["--capture=no", "-qq", f"--basetemp={basetemp}", *(f"./{path}" for path in paths)]
        return {"args": [*self._profile.args, *own]}

    def _start(self, request: Request, seeds: Seeds, message: dict[str, Any] | None) -> ProbeProcess:
        basetemp = str(self._scratch / "tmp" / "pytest")
        wanted = paths_to_collect(request.test, request.condition)
        paths = [path for path in wanted if (self._root / path).exists()]
        origin = self._checkout.origin or self._checkout.tree
        setup = {
            "tree": str(self._tree),
            "origin": str(origin) if origin != self._tree else None,
            **self._command(request.condition, paths, basetemp),
            "startup_seed": seeds.startup,
            "watched": list(request.watched),
            "prelude": prelude(request.condition),
            "request": message,
        }
        # A project that pins its hash seed never meets another.
        pinned = self._checkout.launcher.environ.get("PYTHONHASHSEED", "")
        given = {**self._checkout.launcher.environ, **self._profile.env}
        env = {
            **({} if given.keys() & {*BRIEF_SPINNING, "OMP_WAIT_POLICY"} else BRIEF_SPINNING),
            "TMPDIR": str(self._scratch / "tmp"),
            "PYTHONDONTWRITEBYTECODE": "",
            "FLAKEBOT_BASETEMP": basetemp,
            "PYTHONHASHSEED": pinned if pinned.isdigit() else str(seeds.hash),
            **variables(request.condition, self._profile),
        }
        return ProbeProcess(self._checkout.launcher, self._python, self._root, env, setup)

    def _await_collection(self, process: ProbeProcess, request: Request) -> dict[str, Any] | None:
        try:
            while (message := process.receive(TICK)) is None:
                if request.over:
                    return None
        except ProcessEnded:
            raise CannotRun(
                f"{self._python} cannot run {self.name} (3.9 or later is needed): {process.log()}"
            ) from None
        if message.get("refused") == "no-pytest":
            raise CannotRun(
                f"the interpreter {self._python} has no pytest; install it there, or pass --python"
            )
        if message.get("refused") == "old-pytest":
            raise CannotRun(f"the interpreter {self._python} has a pytest older than 7")
        process.collected = message if "tests" in message else {**message, "log": process.log()}
        self._known.collections.setdefault(
            tuple(paths_to_collect(request.test, request.condition)), process.collected
        )
        return process.collected
