"""Running unittest's cases as trials."""

from __future__ import annotations

import copy
import sys
import unittest
from collections.abc import Callable
from typing import Any

from . import failures
from .channel import Channel
from .footprint import Footprint
from .patching import Context
from .stopping import stop
from .trials import TrialLoop


class Item:
    """The cases that have one id, with what instruments read of a pytest item."""

    fixturenames = ()

    def __init__(self, nodeid: str, path: str, case: Any, config: Any) -> None:
        self.nodeid, self.path, self.cases, self.config = nodeid, path, [case], config
        self.parent = self
        self.function = getattr(type(case), case._testMethodName, None)
        self.turn = _turn(case)


class UnittestTrials(TrialLoop):
    def __init__(self, channel: Channel, context: Context, footprint: Footprint) -> None:
        super().__init__(channel, context, footprint)
        self._listener: Any = _Listener(self._note)
        self._of_fixture: dict[str, Any] = {}
        """How the last set-up of a class or module ended that kept its tests from running."""

    def _execute(self, item: Item, following: Item | None) -> None:
        self._listener.started = False
        stop.at_once = True
        try:
            unittest.TestSuite(map(_unused, item.cases)).run(self._listener)
        finally:
            stop.at_once = False
        if not self._listener.started:
            if self._result["outcome"] != "passed":
                self._of_fixture = dict(self._result)
            self._result.update(self._of_fixture or {"outcome": "skipped", "note": "it did not start"})
        self._tear_down(type(following.cases[0]) if following else None)

    def _abandon(self) -> None:
        self._tear_down(None)

    def _tear_down(self, following: type | None) -> None:
        """Now, and not as the next test begins, so that a failure is that of the test that was last."""
        suite: Any = unittest.TestSuite()
        listener, last = self._listener, self._listener._previousTestClass
        if last is None or last is following:
            return
        suite._tearDownPreviousClass(None, listener)
        if following and following.__module__ == last.__module__:
            ended = {"__module__": last.__module__, "_classSetupFailed": True}
            listener._previousTestClass = type("TornDown", (), ended)
        else:
            suite._handleModuleTearDown(listener)
            listener._previousTestClass = None

    def _note(self, outcome: str, why: Any) -> None:
        if outcome == "skipped" and self._result["outcome"] == "passed":
            self._result.update(outcome=outcome, note=str(why))
        elif outcome == "failed" and "failure" not in self._result:
            unexpected = {"kind": "XPASS", "message": "Unexpected success"}
            failure = failures.from_exception(why, self._context.project) if why is not None else unexpected
            self._result.update(outcome=outcome, failure=failure)

    def _suite(self, names: list[str], places: dict[str, int], seed: int) -> dict[str, Any]:
        return super()._suite(sorted(names, key=self._turn_of), places, seed)

    def _order(self, request: dict[str, Any], seed: int) -> list[str]:
        order = super()._order(request, seed)
        return sorted(order, key=self._turn_of) if request["order"] == "shuffled" else order

    def _before(self, request: dict[str, Any], own: list[str], seed: int) -> list[str]:
        before = super()._before(request, own, seed)
        if request["order"] != "listed":
            return before
        return [test for test in before if self._turn_of(test) <= self._turn_of(own[0])]

    def _turn_of(self, test: str) -> int:
        return int(getattr(self.targets.items.get(test), "turn", 0))


class _Listener(unittest.TestResult):
    def __init__(self, note: Callable[[str, Any], None]) -> None:
        super().__init__()
        self._note, self.started = note, False
        self._testRunEntered = True  # A suite then leaves its last class and module set up.

    def startTest(self, test: Any) -> None:
        self.started = True

    def addError(self, test: Any, err: Any) -> None:
        self._note("failed", err[1])

    addFailure = addError

    def addSubTest(self, test: Any, subtest: Any, err: Any) -> None:
        if err:
            self.addError(test, err)

    def addSkip(self, test: Any, reason: str) -> None:
        if not hasattr(test, "test_case"):  # The test's other subtests still count.
            self._note("skipped", reason)

    def addExpectedFailure(self, test: Any, err: Any) -> None:
        pass

    def addUnexpectedSuccess(self, test: Any) -> None:
        self._note("failed", None)

    def addDuration(self, test: Any, elapsed: float) -> None:
        pass


def _unused(case: Any) -> Any:
    twin = copy.copy(case)
    twin._cleanups = []
    return twin


def _turn(case: Any) -> int:
    """Django never runs a test that empties the database before one that expects it as migrations left it."""
    django = sys.modules.get("django.test.testcases")
    return int(bool(django and "django.test.runner" in sys.modules and not isinstance(case, django.TestCase)))
