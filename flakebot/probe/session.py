"""The pytest plugin that collects once and then answers requests for trials."""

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
import tempfile
import threading
import warnings
from pathlib import Path
from typing import Any

import pytest

from . import failures, instruments, masks
from .channel import Channel
from .footprint import Footprint
from .patching import Context
from .project import file_of
from .shutdown import shut_down
from .stopping import stop
from .supervise import Supervisor
from .targets import Targets
from .threads import ProjectThreads
from .trials import TrialPlugin


class SessionPlugin:
    def __init__(
        self,
        channel: Channel,
        context: Context,
        setup: dict[str, Any],
        keeper: Supervisor,
        footprint: Footprint,
    ) -> None:
        self._channel, self._context, self._setup, self._keeper = channel, context, setup, keeper
        self._project, context.setup = context.project, setup
        self._trials = TrialPlugin(channel, context, footprint)
        self._distributed = self._holding = False
        self._session: Any = None
        self._threads = ProjectThreads(self._project)
        self._broken: dict[str, str] = {}
        self._skipped: dict[str, str] = {}
        asked = setup["request"]["instruments"] if setup["request"] else {}
        early = {n: o for n, o in asked.items() if n in instruments.INSTRUMENTS and instruments.kind(n).early}
        self._trials.instruments = instruments.make(early, context)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(self, early_config: Any) -> Any:
        early_config.known_args_namespace.cov_source = []  # Coverage would trace every trial.
        yield

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: Any) -> Any:
        self._distributed = bool(getattr(config.option, "numprocesses", 0))
        vars(config.option).update(numprocesses=0, dist="no", tx=[], maxfail=0, usepdb=False)
        vars(config.option).update(lf=False, failedfirst=False, stepwise=False)
        yield

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: Any) -> None:
        self._session = session

    @pytest.hookimpl(tryfirst=True)
    def pytest_keyboard_interrupt(self) -> None:
        if stop.asked and self._session:
            shut_down(self._session, self._project)

    def pytest_collectreport(self, report: Any) -> None:
        if not report.passed:
            text = report.longrepr[2] if report.skipped else str(report.longrepr)
            found = self._skipped if report.skipped else self._broken
            found[report.nodeid] = text.replace(self._project.root + os.sep, "")[-failures.LONGEST_MESSAGE :]

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: Any) -> bool:
        stop.at_once = False
        self._context.seeding.collected()
        root = str(session.config.rootpath)
        targets = Targets({self._id(str(item.path), item.nodeid): item for item in session.items})
        self._trials.targets = targets
        self._channel.send(
            {
                "tests": list(targets.items),
                "repeated": targets.repeated,
                "broken": {
                    self._id(os.path.join(root, n.split("::")[0]), n): t for n, t in self._broken.items()
                },
                "skipped": {
                    self._id(os.path.join(root, n.split("::")[0]), n): t for n, t in self._skipped.items()
                },
                "masks": masks.stop_retries(session.config),
                "startup": self._startup(session.config),
            }
        )
        failures.watch_time_limit()
        session.config.pluginmanager.register(self._trials)
        session.config.pluginmanager.register(self._trials.fixtures)
        quiet = os.open(os.devnull, os.O_WRONLY)
        sys.stdout.flush()
        os.dup2(quiet, 1)
        os.dup2(quiet, 2)
        request = self._setup["request"]
        with contextlib.suppress(BrokenPipeError):  # flakebot was killed.
            if not request:
                with self._trials.fixtures.borrowed():
                    self._serve()
            elif targets.named(request["test"], request["aliases"]) or "suite" in request["instruments"]:
                self._keeper.arm()
                self._trials.run(request, request["seeds"])
            self._channel.send({"done": True})
        shut_down(session, self._project)

    def _id(self, path: str, nodeid: str) -> str:
        _, separator, rest = nodeid.partition("::")
        return self._project.relative(path) + separator + rest

    def _startup(self, config: Any) -> dict[str, Any]:
        """What a fork would hide, and what may not be this commit's own code."""
        extensions = tuple(importlib.machinery.EXTENSION_SUFFIXES)
        return {
            "drew": self._context.seeding.drew_at_import,
            "threads": self._threads.any_running(),
            "compiled": any(file_of(module).endswith(extensions) for module in self._project.modules()),
            "foreign": [name for name in self._setup["foreign"] if name in sys.modules],
            "distributed": self._distributed,
            "randomly": hasattr(config.option, "randomly_seed"),
        }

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
            if request["hold"] is not None:
                self._hold(request)
            seeds = request["seeds"]
            together = request["isolation"] == "batch" or "resume" in request["instruments"]
            for group in [seeds] if together else [[seed] for seed in seeds]:
                ending = supervisor.run(functools.partial(self._in_fork, request, group))
                shutil.rmtree(os.environ["FLAKEBOT_BASETEMP"], ignore_errors=True)
                if ending.returned is None:
                    self._channel.send(failures.from_ending(ending, request["test"], self._project))
                    break
                if request["first"]:  # What other tests import is no part of this one's start.
                    _import_ahead(ending.returned.split())
            self._channel.send({"done": True})

    def _hold(self, request: dict[str, Any]) -> None:
        """The fixtures' files get a folder that the worker's other processes leave alone."""
        if not self._holding:
            self._holding = True
            tempfile.tempdir = os.environ["TMPDIR"] = tempfile.mkdtemp(prefix="held-")
            if factory := getattr(self._session.config, "_tmp_path_factory", None):
                factory._given_basetemp, factory._basetemp = Path(tempfile.tempdir, "pytest"), None
                factory.getbasetemp()
        self._trials.hold(request, request["hold"])
        gc.freeze()

    def _in_fork(self, request: dict[str, Any], seeds: list[int]) -> str:
        """Returns the libraries that the trials imported late."""
        known = len(sys.modules)
        self._padding = _pad_heap()
        for thread in self._background:
            threading.Thread(target=thread.run, name=thread.name, daemon=True).start()
        self._trials.run(request, seeds)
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
