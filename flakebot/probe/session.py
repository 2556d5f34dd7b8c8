"""The pytest plugin that collects once and then answers requests for trials."""

from __future__ import annotations

import gc
import os
import tempfile
from pathlib import Path
from typing import Any

import pytest

from . import failures, masks
from .channel import Channel
from .footprint import Footprint
from .patching import Context
from .pytest_trials import TrialPlugin
from .serving import TrialServer
from .shutdown import shut_down
from .stopping import stop
from .supervise import Supervisor
from .targets import Targets


class SessionPlugin(TrialServer):
    def __init__(
        self,
        channel: Channel,
        context: Context,
        setup: dict[str, Any],
        keeper: Supervisor,
        footprint: Footprint,
    ) -> None:
        super().__init__(channel, context, setup, keeper, TrialPlugin(channel, context, footprint))
        self._distributed = self._holding = False
        self._session: Any = None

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
                "startup": {
                    **self._startup(),
                    "distributed": self._distributed,
                    "randomly": hasattr(session.config.option, "randomly_seed"),
                },
            }
        )
        failures.watch_time_limit()
        session.config.pluginmanager.register(self._trials)
        session.config.pluginmanager.register(self._trials.fixtures)
        self._answer()
        shut_down(session, self._project)

    def _id(self, path: str, nodeid: str) -> str:
        _, separator, rest = nodeid.partition("::")
        return self._project.relative(path) + separator + rest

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
