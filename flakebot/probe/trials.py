"""Running trials of collected tests, in this process."""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
import os
import resource
import sys
import tempfile
import time
from abc import ABC, abstractmethod
from hashlib import blake2b
from typing import Any

from . import instruments, masks, resume, states
from .channel import Channel
from .conductor import Conductor, RunTest, Stage
from .examples import Examples
from .file_changes import FileChanges
from .footprint import Footprint
from .imports import ImportClock
from .patching import Context, Instrument
from .stopping import stop
from .targets import Targets

# A process that has grown by this much is replaced, so a leaking test cannot exhaust the machine.
GROWTH_LIMIT = (256 << 20) // (1 if sys.platform == "darwin" else 1024)
FEW_DOUBLINGS = 6
OUTCOMES = ("failed", "passed", "skipped")

_now = time.perf_counter


class Fixtures:
    """Those that are wider than a test. As it is, this describes none and holds none."""

    records: list[dict[str, Any]] | None = None
    seconds = 0.0

    def hold(self, item: Any, names: list[str]) -> None:
        pass

    def borrowed(self) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()


class TrialLoop(ABC):
    """Fixtures of every scope are set up and torn down for each trial, unless held."""

    def __init__(self, channel: Channel, context: Context, footprint: Footprint) -> None:
        self.targets = Targets({})
        self.instruments: dict[str, Instrument] = {}
        self.fixtures = Fixtures()
        self._channel, self._context, self._footprint = channel, context, footprint
        self._have_run: set[Any] = set()
        self._result: dict[str, Any] = {}
        self._item: Any = None
        self._sweeping = self._repeated = False
        self._kept_in = 0.0
        self._states: dict[str, Any] = {}
        self._examples = Examples()
        self._conductors: list[Conductor] = []

    @abstractmethod
    def _execute(self, item: Any, following: Any) -> None:
        """Run it, put how it ended in `_result`, and tear down what `following` does not share."""

    @abstractmethod
    def _abandon(self) -> None:
        """Tear down all that is set up."""

    def hold(self, request: dict[str, Any], names: list[str]) -> None:
        """Set up these of the test's fixtures, for all the trials that follow here or in forks."""
        self._channel.send({"at": request["test"]})
        for test in self.targets.named(request["holder"] or request["test"], request["aliases"])[:1]:
            self._seed(test, request["seeds"][0])
            self.fixtures.hold(self.targets.items[test], names)

    def run(self, request: dict[str, Any], seeds: list[int]) -> None:
        self._states, self._imports, stop.at_once = request["states"], ImportClock(), False
        if request["core"] is not None:
            os.sched_setaffinity(0, {request["core"]})
        missing = {
            name: options for name, options in request["instruments"].items() if name not in self.instruments
        }
        self.instruments.update(instruments.make(missing, self._context))
        changes = self._changes()
        self._set_stage(request, changes)
        try:
            if "resume" in request["instruments"]:
                self._resume(request, seeds)
            else:
                self._repeat(request, seeds, changes)
        except KeyboardInterrupt:
            with contextlib.suppress(BaseException):
                self._abandon()
        changes.undo()

    def _repeat(self, request: dict[str, Any], seeds: list[int], changes: FileChanges) -> None:
        self._channel.send({"at": request["test"]})
        self.fixtures.seconds = 0.0
        with self.fixtures.borrowed():
            if request["keep"] and len(seeds) > 1:
                started = _now()
                self.hold(request, request["keep"])
                self._kept_in = _now() - started
            limit = _peak_memory() + GROWTH_LIMIT
            with changes.keeping():
                for position, seed in enumerate(seeds):
                    self._repeated = position > 0
                    self._send(self._trial(request, seed), position, changes)
                    # Dear fixtures that have just been found are for flakebot to plan with.
                    if _peak_memory() > limit or self.fixtures.seconds >= (request["dear"] or math.inf):
                        return

    def _set_stage(self, request: dict[str, Any], changes: FileChanges) -> None:
        self._conductors = [one for one in self.instruments.values() if isinstance(one, Conductor)]
        for conductor in self._conductors:
            conductor.stage = Stage(request, self.targets, self._channel, changes)

    def _changes(self) -> FileChanges:
        changes = FileChanges(self._context.project.tree, tempfile.gettempdir())
        changes.spare(os.environ["FLAKEBOT_BASETEMP"])
        return changes

    def _send(self, trial: dict[str, Any], position: int, changes: FileChanges) -> None:
        changes.undo()
        if self._footprint.read:
            trial["seen"] = {**trial.get("seen", {}), "footprint": list(self._footprint.read)}
        self._channel.send({**trial, "position": position})

    def _trial(self, request: dict[str, Any], seed: int) -> dict[str, Any]:
        self._sweeping = "suite" in request["instruments"]
        if self._sweeping:
            return self._suite(request["instruments"]["suite"][str(seed)], request["places"], seed)
        own = self.targets.named(request["test"], request["aliases"])
        before = self._before(request, own, seed)
        self._seed(own[0], seed)
        if not before:
            return self._own(own, before, None, watched=True)
        self._in_turn(before, self.targets.items[own[0]])
        self._channel.send({"at": request["test"]})
        # Earlier tests move the generators on, so it takes these to replay the same draws alone.
        saved = self._context.seeding.unseeded_states()
        result = self._own(own, before, None, watched=True)
        if "failure" in result:
            result.setdefault("seen", {})["states"] = states.as_json(saved)
        return result

    def _suite(self, names: list[str], places: dict[str, int], seed: int) -> dict[str, Any]:
        """Each test is reported as it ends, so that a later crash or hang loses nothing."""
        found = [(name, test) for name in names if (test := self.targets.at_place(name, places.get(name)))]
        items = [self.targets.items[test] for _, test in found]
        if found:
            self._seed(found[0][1], seed)
        for (name, _), item, following in zip(found, items, [*items[1:], None]):
            self._channel.send({"at": name})
            self.fixtures.records = []
            part = self._test(item, following, watched=True)
            self._channel.send({"part": part, "fixtures": self.fixtures.records})
        self.fixtures.records = None
        return {"outcome": "passed"}

    def _resume(self, request: dict[str, Any], seeds: list[int]) -> None:
        """The earlier tests run once, from the seed that is the intervention's option."""
        start, items = request["instruments"]["resume"], self.targets.items
        own = self.targets.named(request["test"], request["aliases"])
        before = self._before(request, own, start)
        self._seed(own[0], start)
        self._context.seeding.resume_collecting()
        self._in_turn(before, items[own[0]])
        self._context.seeding.collected()
        self._channel.send({"at": request["test"]})
        changes, forks = self._changes(), resume.forked(len(seeds))

        def trial(position: int) -> None:
            self._seed(own[0], seeds[position])
            # Fixtures that are wider than the test belong to all its trials, until the last.
            following = items[own[-1]].parent if position + 1 < len(seeds) else None
            self._send(self._own(own, before, following, watched=False), position, changes)

        for position in range(len(seeds)):
            if position < forks:
                resume.in_fork(functools.partial(trial, position))
            else:
                trial(position)

    def _in_turn(self, tests: list[str], last: Any) -> None:
        items = [self.targets.items[test] for test in tests]
        for test, item, following in zip(tests, items, [*items[1:], last]):
            self._channel.send({"at": test})
            self._test(item, following, watched=False)

    def _own(self, own: list[str], before: list[str], last: Any, watched: bool) -> dict[str, Any]:
        """Parameters whose changing ids cannot be told apart all run, and fail if one does."""
        items = [self.targets.items[test] for test in own]
        self.fixtures.records, self._imports.seconds = None if self._repeated else [], 0.0
        results = [self._test(item, following, watched) for item, following in zip(items, [*items[1:], last])]
        result = min(results, key=lambda one: OUTCOMES.index(one["outcome"]))
        result["seconds"] = sum(one["seconds"] for one in results)
        if not self._repeated:
            result["set_up"] = {
                "fixtures": self.fixtures.records,
                "imports": self._imports.seconds,
                "kept": self._kept_in,
            }
        self.fixtures.records = None
        return {**result, "siblings": before} if "failure" in result else result

    def _seed(self, test: str, seed: int) -> None:
        self._context.seeding.start_trial(seed, self._states.get(str(seed), {}))
        self._examples.start_trial()

    def _order(self, request: dict[str, Any], seed: int) -> list[str]:
        if request["order"] != "shuffled":
            return list(self.targets.items)
        # Two commits with different tests still agree on the order of those that they share.
        return sorted(
            self.targets.items, key=lambda test: blake2b(f"{seed} {test}".encode(errors="replace")).digest()
        )

    def _before(self, request: dict[str, Any], own: list[str], seed: int) -> list[str]:
        if request["order"] not in ("alone", "listed"):
            before = _until(self._order(request, seed), own)
            return before[-(1 << seed % FEW_DOUBLINGS) :] if "few" in request["instruments"] else before
        before = []
        for name in request["siblings"]:
            if "::" not in name:  # A file stands for its tests, as far as the target.
                before += _until([test for test in self.targets.items if test.startswith(f"{name}::")], own)
                continue
            found = self.targets.named(name, request["aliases"])
            before += found if found == [name] else [t for t in found if t not in own and t not in before]
        return before

    def _test(self, item: Any, following: Any, watched: bool) -> dict[str, Any]:
        run: RunTest = self._once
        for conductor in reversed(self._conductors):
            run = conductor.around(run)
        return run(item, following, watched)

    def _once(self, item: Any, following: Any, watched: bool) -> dict[str, Any]:
        stop.check()
        self._context.project.test_file = str(item.path)
        self._context.item = item
        result: dict[str, Any] = {"outcome": "passed"}
        self._item, self._result = item, result
        self._examples.repeated = item in self._have_run
        self._have_run.add(item)
        active = self.instruments if watched else {}
        for instrument in active.values():
            instrument.start()
        started = _now()
        for conductor in self._conductors:
            conductor.before_test()
        self._execute(item, following)
        result["seconds"] = round(_now() - started, 6)
        stop.check()
        if active:
            seen = {name: self._context.safely(one.finish) for name, one in reversed(list(active.items()))}
            result.setdefault("seen", {}).update(seen)
        if self._examples.saved:
            result["masks"] = [*result.get("masks", ()), masks.EXAMPLES]
        return result


def _until(tests: list[str], ends: list[str]) -> list[str]:
    return list(itertools.takewhile(lambda test: test not in ends, tests))


def _peak_memory() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
