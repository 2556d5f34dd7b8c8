"""Running pytest's items as trials."""

from __future__ import annotations

from typing import Any

import pytest

from . import failures, masks
from .channel import Channel
from .file_changes import FileChanges
from .fixtures import WideFixtures
from .footprint import Footprint
from .patching import Context
from .stopping import stop
from .trials import TrialLoop


class TrialPlugin(TrialLoop):
    """A pytest plugin."""

    def __init__(self, channel: Channel, context: Context, footprint: Footprint) -> None:
        super().__init__(channel, context, footprint)
        self.fixtures = WideFixtures(channel, context.seeding)
        self._hooks: dict[Any, Any] = {}
        self._plain: set[Any] = set()
        self._call: Any = None

    def _execute(self, item: Any, following: Any) -> None:
        item.config.hook.pytest_runtest_protocol(item=item, nextitem=following)

    def _abandon(self) -> None:
        self._item.session._setupstate.teardown_exact(None)

    def _set_stage(self, request: dict[str, Any], changes: FileChanges) -> None:
        super()._set_stage(request, changes)
        for conductor in self._conductors:
            next(iter(self.targets.items.values())).config.pluginmanager.register(conductor)

    def _seed(self, test: str, seed: int) -> None:
        option = self.targets.items[test].config.option
        if hasattr(option, "randomly_seed"):
            option.randomly_seed = seed
        super()._seed(test, seed)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: Any, nextitem: Any) -> bool:
        """pytest's own protocol, without logging, retries or the formatting of failures."""
        if item not in self._hooks:
            self._hooks[item] = item.ihook
            item.repr_failure = item._repr_failure_py = lambda *_, **__: "failed"
            if _is_plain(item, self):
                self._plain.add(item)
        hooks, markers = self._hooks[item], len(item.own_markers)
        if hasattr(item, "_request") and not item._request:
            item._initrequest()
        if self._phase(item, "setup", lambda: hooks.pytest_runtest_setup(item=item)):
            self._phase(item, "call", lambda: hooks.pytest_runtest_call(item=item))
        self._phase(item, "teardown", lambda: hooks.pytest_runtest_teardown(item=item, nextitem=nextitem))
        if hasattr(item, "_request"):
            item._request, item.funcargs = False, None
        item._report_sections.clear()
        item.user_properties.clear()
        del item.own_markers[markers:]  # A trial may mark its test, as xfail for one.
        return True

    def _phase(self, item: Any, when: Any, action: Any) -> bool:
        stop.at_once = when != "teardown"
        call = pytest.CallInfo.from_call(action, when)
        stop.at_once = False
        if stop.asked:
            return False
        if call.excinfo is None and item in self._plain:
            return True
        report = self._hooks[item].pytest_runtest_makereport(item=item, call=call)
        self.pytest_runtest_logreport(report)
        if report.skipped and self._result["outcome"] == "passed" and "seen" not in self._result:
            reason = getattr(report, "wasxfail", None)
            note = f"expected to fail: {reason}" if reason is not None else str(report.longrepr[2])
            self._result.update(outcome="skipped", note=note)
        return bool(report.passed)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_makereport(self, call: Any) -> None:
        self._call = call

    def pytest_runtest_logreport(self, report: Any) -> None:
        """Subtests report their failures through this hook, and so does a plugin that is about to retry."""
        if report.passed or "failure" in self._result:
            return
        error = self._call.excinfo.value if self._call.excinfo else None
        if report.skipped:
            # A sweep looks for what turns CI red, which an xfail does not.
            if error is None or self._sweeping or not hasattr(report, "wasxfail"):
                return
            if not (expected := masks.expected_failure(self._item, error)):
                return
            kind, error = expected
            self._result["seen"] = {"xfail": kind}
            if kind == masks.STRICT:
                return
            self._result["masks"] = [kind]
        failure = (
            failures.from_exception(error, self._context.project)
            if error is not None
            else failures.from_report(str(report.longrepr))
        )
        self._result.update(outcome="failed", failure=failure)


def _is_plain(item: Any, trials: TrialPlugin) -> bool:
    """Whether nothing needs the report of a phase that raised nothing. Those are a fifth of a short trial."""
    readers = {hook.plugin for hook in item.config.hook.pytest_runtest_makereport.get_hookimpls()} - {trials}
    return (
        type(item) is pytest.Function
        and all(getattr(plugin, "__name__", "").startswith("_pytest.") for plugin in readers)
        and not item.get_closest_marker("xfail")
        and {"request", "tmp_path"}.isdisjoint(item.fixturenames)
    )
