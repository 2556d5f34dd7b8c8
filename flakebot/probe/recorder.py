"""A pytest plugin for CI's own run. It writes down what a replay needs, and leaves the tests as they are.

Each process appends lines of JSON to a file of its own, so that a crash loses nothing.
"""

from __future__ import annotations

import contextlib
import functools
import json
import os
import random
import sys
import tempfile
import time
from typing import Any

import pytest

from . import states
from .arguments import for_trials

# With any of these, a plugin may fail a run in which every test has passed.
LAST_WORDS = (
    "pytest_cmdline_main", "pytest_runtestloop", "pytest_sessionfinish", "pytest_terminal_summary",
    "pytest_unconfigure",
)  # fmt: skip
ONLY_REPORT = ("_pytest", "xdist", "_hypothesis_pytestplugin", "pytest_rerunfailures", "pytest_randomly")
EXCUSED = "excused by flakebot"

# Taken now, since a test may replace them, with freezegun or a mock.
_time = functools.partial(time.clock_gettime, time.CLOCK_REALTIME)
_clock = functools.partial(time.clock_gettime, time.CLOCK_MONOTONIC)
_append, _dumps = os.write, json.JSONEncoder(default=str).encode


def start(config: Any, folder: str, environ: dict[str, str]) -> None:
    """`folder` is the one on PYTHONPATH that brought the plugin in. `environ` is what pytest started with."""
    with open(os.path.join(folder, "orders.json"), encoding="utf-8") as file:
        orders = json.load(file)
    recorder = Recorder(config, folder, environ, orders)
    config.pluginmanager.register(recorder)
    if orders["excused"]:
        config.pluginmanager.register(Excuser(recorder, orders["excused"]))


class Recorder:
    def __init__(self, config: Any, folder: str, environ: dict[str, str], orders: dict[str, Any]) -> None:
        self._config, self._folder, self._own_hash_seed = config, folder, orders["own_hash_seed"]
        self._named = orders["named"]
        if self._named:
            environ.pop("PYTEST_PLUGINS", None)
        self._cwd = str(config.invocation_params.dir)
        self._file, self._name = tempfile.mkstemp(".jsonl", dir=orders["records"])
        self._item: Any = None
        self._calls: dict[str, Any] = {}
        """By phase. A plugin that retries makes all of a test's reports before it logs one."""
        self._states: dict[str, Any] = {}
        self._outcome, self._began, self._failed_reports = "passed", 0.0, 0
        worker = getattr(config, "workerinput", {})
        self._write(
            session=worker.get("flakebot", self._name),
            worker=worker.get("workerid", ""),
            distribution=config.option.dist if len(getattr(config.option, "tx", ())) > 1 else "no",
            pid=os.getpid(),
            drawn_hash_seed=self._own_hash_seed or "TOX_ENV_NAME" in environ,
            python=sys.executable,
            cwd=self._cwd,
            args=for_trials(config),
            environ={**environ, "PYTHONPATH": self._without_us(environ.get("PYTHONPATH", ""))},
        )

    def name_of(self, node: Any) -> str:
        _, separator, rest = node.nodeid.partition("::")
        if getattr(self._config.option, "loadgroup", False) and node.get_closest_marker("xdist_group"):
            rest = rest.rpartition("@")[0] or rest
        return f"{node.path}{separator}{rest}"

    def failure_of(self, item: Any, call: Any, report: Any) -> dict[str, Any]:
        from . import failures  # A green run does without it.
        from .project import ProjectCode

        if call is None:  # Another process ran the test, as under pytest-forked.
            return {"message": str(report.longrepr)[-failures.LONGEST_MESSAGE :]}
        if not call.excinfo:
            return failures.from_report(str(report.longrepr))
        project = ProjectCode(self._cwd)
        project.root, project.test_file = self._cwd, str(item.path)
        return failures.from_exception(call.excinfo.value, project)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["flakebot"] = self._name

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_newgateway(self) -> None:
        """Each worker has a hash seed of its own, as it would without us."""
        if self._own_hash_seed:
            os.environ["PYTHONHASHSEED"] = str(random.SystemRandom().randrange(1, 1 << 31))

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self) -> None:
        """The tests, and the processes that they start, find no trace of us."""
        if self._config.pluginmanager.has_plugin("dsession"):
            return
        sys.path[:] = [entry for entry in sys.path if entry != self._folder]
        if rest := self._without_us(os.environ.pop("PYTHONPATH", "")):
            os.environ["PYTHONPATH"] = rest
        if self._own_hash_seed:
            os.environ.pop("PYTHONHASHSEED", None)
        if self._named:
            os.environ.pop("PYTEST_PLUGINS", None)

    def pytest_collection_finish(self, session: Any) -> None:
        self._write(collected=len(session.items))

    def pytest_collectreport(self, report: Any) -> None:
        self._failed_reports += report.failed
        if report.failed:
            path = os.path.join(self._config.rootpath, report.nodeid.partition("::")[0])
            self._write(broken=path, time=_time(), message=str(report.longrepr)[-2000:])

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: Any) -> None:
        self._item, self._calls, self._outcome, self._began = item, {}, "passed", _clock()
        self._write(test=self.name_of(item), time=_time())
        with contextlib.suppress(Exception):  # A test may have left a mock in a generator's place.
            self._states = {}
            self._states = states.save()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_makereport(self, call: Any) -> None:
        self._calls[call.when] = call

    def pytest_runtest_logreport(self, report: Any) -> None:
        failed = report.failed and not hasattr(report, "wasxfail")
        self._failed_reports += failed
        if self._item is None or self._outcome == "failed":
            return
        if failed:
            self._outcome = "failed"
            with contextlib.suppress(Exception):
                self._write(
                    failure=self.failure_of(self._item, self._calls.get(report.when), report),
                    seed=getattr(self._config.option, "randomly_seed", None),
                )
                self._write(states=states.as_json(self._states))
        elif report.skipped:
            self._outcome = "skipped"

    def pytest_runtest_logfinish(self) -> None:
        if self._item is not None:
            self._write(outcome=self._outcome, seconds=round(_clock() - self._began, 6))

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: Any) -> None:
        stopped = session.shouldstop or session.shouldfail or session.exitstatus != 1
        only_tests = session.testsfailed == self._failed_reports and not self._others_decide()
        self._write(finished=True, only_tests_failed=bool(only_tests and not stopped))

    def _others_decide(self) -> bool:
        main = sys.modules["__main__"]
        program = getattr(main.__spec__, "name", "") or os.path.basename(sys.argv[0])
        hooks = (each for name in LAST_WORDS for each in getattr(self._config.hook, name).get_hookimpls())
        homes = {each.function.__module__.partition(".")[0] for each in hooks if each.plugin is not self}
        return (
            program not in ("pytest.__main__", "pytest", "py.test")
            or getattr(self._config.option, "max_warnings", None) is not None
            or not homes.issubset(ONLY_REPORT)
        )

    def _without_us(self, path: str) -> str:
        return os.pathsep.join(entry for entry in path.split(os.pathsep) if entry != self._folder)

    def _write(self, **record: Any) -> None:
        with contextlib.suppress(OSError):
            _append(self._file, _dumps(record).encode() + b"\n")


class Excuser:
    """In a rerun, a failure that has been excused counts as expected, so that all else gets its turn."""

    def __init__(self, recorder: Recorder, excused: dict[str, list[list[str]]]) -> None:
        self._recorder, self._excused = recorder, excused

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: Any) -> None:
        if ["died"] in self._excused.get(self._recorder.name_of(item), ()):
            pytest.skip(EXCUSED)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: Any, call: Any) -> Any:
        report, name = (yield).get_result(), self._recorder.name_of(item)
        if not report.failed or name not in self._excused:
            return
        failure = self._recorder.failure_of(item, call, report)
        if [failure.get(part, "") for part in ("kind", "function", "statement")] in self._excused[name]:
            report.outcome, report.wasxfail = "skipped", EXCUSED
