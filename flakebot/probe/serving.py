"""Answering requests for trials, in a process that has collected the tests or in forks of it."""

from __future__ import annotations

import contextlib
import functools
import gc
import importlib
import importlib.machinery
import os
import random
import shutil
import sys
import threading
import warnings
from typing import Any

from . import failures, instruments
from .channel import Channel
from .patching import Context
from .project import file_of
from .supervise import ChildExit, Supervisor
from .threads import ProjectThreads
from .trials import TrialLoop


class TrialServer:
    def __init__(
        self, channel: Channel, context: Context, setup: dict[str, Any], keeper: Supervisor, trials: TrialLoop
    ) -> None:
        self._channel, self._context, self._setup, self._keeper = channel, context, setup, keeper
        self._project, context.setup = context.project, setup
        self._trials = trials
        self._threads = ProjectThreads(self._project)
        self._broken: dict[str, str] = {}
        self._skipped: dict[str, str] = {}
        asked = setup["request"]["instruments"] if setup["request"] else {}
        early = {n: o for n, o in asked.items() if n in instruments.INSTRUMENTS and instruments.kind(n).early}
        self._trials.instruments = instruments.make(early, context)

    def _startup(self) -> dict[str, Any]:
        """What a fork would hide, and what may not be this commit's own code."""
        extensions = tuple(importlib.machinery.EXTENSION_SUFFIXES)
        return {
            "drew": self._context.seeding.drew_at_import,
            "threads": self._threads.any_running(),
            "compiled": any(file_of(module).endswith(extensions) for module in self._project.modules()),
            "foreign": [name for name in self._setup["foreign"] if name in sys.modules],
        }

    def _answer(self) -> None:
        """Until flakebot has no more requests for this process."""
        targets = self._trials.targets
        quiet = os.open(os.devnull, os.O_WRONLY)
        sys.stdout.flush()
        os.dup2(quiet, 1)
        os.dup2(quiet, 2)
        request, known = self._setup["request"], len(sys.modules)
        with contextlib.suppress(BrokenPipeError):  # flakebot was killed.
            if not request:
                with self._trials.fixtures.borrowed():
                    self._serve()
            elif targets.named(request["test"], request["aliases"]) or "suite" in request["instruments"]:
                self._keeper.arm()
                self._trials.run(request, request["seeds"])
            self._channel.send({"done": True, "late": _imported_since(known)})

    def _serve(self) -> None:
        supervisor = Supervisor(self._channel)
        # A fork has no threads, so it starts afresh those that the imports left running.
        self._background = [t for t in threading.enumerate() if t is not threading.current_thread()]
        warnings.filterwarnings("ignore", "This process .* is multi-threaded", DeprecationWarning)
        gc.collect()
        gc.freeze()
        while (request := self._channel.receive()) is not None:
            if "seeds" not in request:
                continue  # An interrupt that came too late.
            for name in instruments.INSTRUMENTS.keys() & request["instruments"]:
                instruments.kind(name).prepare(self._context)
                supervisor.spare_children()
            _import_ahead(request["ahead"].split())
            if request["hold"] is not None:
                self._hold(request)
            seeds = request["seeds"]
            together = request["isolation"] == "batch" or "resume" in request["instruments"]
            for group in [seeds] if together else [[seed] for seed in seeds]:
                ending = self._fork(supervisor, request, group)
                shutil.rmtree(os.environ["FLAKEBOT_BASETEMP"], ignore_errors=True)
                if ending.returned is None:
                    self._channel.send(failures.from_ending(ending, request["test"], self._project))
                    break
                if request["first"]:  # What other tests import is no part of this one's start.
                    _import_ahead(ending.returned.split())
            self._channel.send({"done": True})

    def _hold(self, request: dict[str, Any]) -> None:
        """Set up the fixtures that the request's forks share, if the runner has such."""

    def _fork(self, supervisor: Supervisor, request: dict[str, Any], seeds: list[int]) -> ChildExit:
        return supervisor.run(functools.partial(self._in_fork, request, seeds))

    def _in_fork(self, request: dict[str, Any], seeds: list[int]) -> str:
        """Returns the libraries that the trials imported late."""
        known = len(sys.modules)
        self._padding = _pad_heap()
        for thread in self._background:
            threading.Thread(target=thread.run, name=thread.name, daemon=True).start()
        self._trials.run(request, seeds)
        return _imported_since(known)


def _imported_since(known: int) -> str:
    """The libraries among all but the first `known` modules."""
    if len(sys.modules) <= known:
        return ""
    late = list(sys.modules.items())[known:]
    homes = (sys.prefix, sys.base_prefix)
    return " ".join(name for name, module in late if file_of(module).startswith(homes))


def _pad_heap() -> list[bytes]:
    """Otherwise every fork puts its objects at the same addresses, and sets of them have one order."""
    dice = random.Random(os.getpid())
    return [bytes(size) for size in range(8, 120, 16) for _ in range(dice.randrange(32))]


def _import_ahead(names: list[str]) -> None:
    """Spare later forks the imports that an earlier one made."""
    for name in names:
        with contextlib.suppress(BaseException):
            importlib.import_module(name)
