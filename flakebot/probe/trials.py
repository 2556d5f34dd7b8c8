"""Running trials of collected pytest items, in this process."""

from __future__ import annotations

import functools
import os
import resource
import sys
import tempfile
import time
from hashlib import blake2b
from typing import Any

import pytest

from . import failures, instruments, resume
from .channel import Channel
from .footprint import Footprint
from .litter import Litter
from .patching import Context, Instrument

# A process that has grown by this much is replaced, so a leaking test cannot exhaust the machine.
GROWTH_LIMIT = (256 << 20) // (1 if sys.platform == "darwin" else 1024)

_now = time.perf_counter


class Trials:
    """A pytest plugin. Fixtures of every scope are set up and torn down for each trial."""

    def __init__(self, channel: Channel, context: Context, footprint: Footprint) -> None:
        self.items: dict[str, Any] = {}
        self.instruments: dict[str, Instrument] = {}
        self._channel, self._context, self._footprint = channel, context, footprint
        self._hooks: dict[Any, Any] = {}
        self._plain: set[Any] = set()
        self._result: dict[str, Any] = {}
        self._call: Any = None

    def run(self, request: dict[str, Any], seeds: list[int]) -> None:
        if request["core"] is not None:
            os.sched_setaffinity(0, {request["core"]})
        missing = {
            name: options for name, options in request["probes"].items() if name not in self.instruments
        }
        self.instruments.update(instruments.make(missing, self._context))
        litter = self._litter()
        if "resume" in request["probes"]:
            self._resume(request, seeds)
            litter.undo()
            return
        limit = _peak_memory() + GROWTH_LIMIT
        self._channel.send({"at": request["test"]})
        for position, seed in enumerate(seeds):
            self._send(self._trial(request, seed), position, litter)
            if _peak_memory() > limit:
                return

    def _litter(self) -> Litter:
        litter = Litter(self._context.project.tree, tempfile.gettempdir())
        litter.spare(os.environ["FLAKEBOT_BASETEMP"])
        return litter

    def _send(self, trial: dict[str, Any], position: int, litter: Litter) -> None:
        litter.undo()
        if self._footprint.read:
            trial["seen"] = {**trial.get("seen", {}), "footprint": list(self._footprint.read)}
        self._channel.send({**trial, "position": position})

    def _trial(self, request: dict[str, Any], seed: int) -> dict[str, Any]:
        whole = "suite" in request["probes"]
        tests = self._order(request, seed) if whole else [*self._before(request, seed), request["test"]]
        items = [self.items[test] for test in tests]
        self._seed(items[0], seed)
        results = {}
        for test, item, following in zip(tests, items, [*items[1:], None]):
            if len(items) > 1:
                self._channel.send({"at": test})
            result = results[test] = self._test(item, following, watched=whole or following is None)
        if whole:
            return {"outcome": "passed", "seen": {"suite": results}}
        return {**result, "siblings": tests[:-1]} if "failure" in result else result

    def _resume(self, request: dict[str, Any], seeds: list[int]) -> None:
        """The earlier tests run once, from the seed that is the probe's option."""
        start, last = request["probes"]["resume"], self.items[request["test"]]
        before = self._before(request, start)
        items = [*(self.items[test] for test in before), last]
        self._seed(last, start)
        self._context.seeding.resume_collecting()
        for test, item, following in zip(before, items, items[1:]):
            self._channel.send({"at": test})
            self._test(item, following, watched=False)
        self._context.seeding.collected()
        self._channel.send({"at": request["test"]})
        litter, forks = self._litter(), resume.forked(len(seeds))

        def trial(position: int) -> None:
            self._seed(last, seeds[position])
            # Fixtures that are wider than the test belong to all its trials, until the last.
            result = self._test(last, last.parent if position + 1 < len(seeds) else None, watched=False)
            self._send({**result, "siblings": before} if "failure" in result else result, position, litter)

        for position in range(len(seeds)):
            if position < forks:
                resume.in_fork(functools.partial(trial, position))
            else:
                trial(position)

    def _seed(self, item: Any, seed: int) -> None:
        if hasattr(item.config.option, "randomly_seed"):
            item.config.option.randomly_seed = seed
        self._context.seeding.start_trial(seed)

    def _order(self, request: dict[str, Any], seed: int) -> list[str]:
        if request["order"] != "shuffled":
            return list(self.items)
        # Two commits with different tests still agree on the order of those that they share.
        return sorted(
            self.items, key=lambda test: blake2b(f"{seed} {test}".encode(errors="replace")).digest()
        )

    def _before(self, request: dict[str, Any], seed: int) -> list[str]:
        if request["order"] in ("alone", "listed"):
            return [test for name in request["siblings"] for test in self._named(name, request["test"])]
        order = self._order(request, seed)
        return order[: order.index(request["test"])]

    def _named(self, name: str, target: str) -> list[str]:
        """A file stands for its tests, as far as the target."""
        if "::" in name:
            return [name] if name in self.items else []
        tests = [test for test in self.items if test.startswith(f"{name}::")]
        return tests[: tests.index(target)] if target in tests else tests

    def _test(self, item: Any, following: Any, watched: bool) -> dict[str, Any]:
        self._context.project.test_file = str(item.path)
        result: dict[str, Any] = {"outcome": "passed"}
        self._result = result
        active = self.instruments if watched else {}
        for instrument in active.values():
            instrument.start()
        started = _now()
        item.config.hook.pytest_runtest_protocol(item=item, nextitem=following)
        result["seconds"] = round(_now() - started, 6)
        if active:
            seen = {name: self._context.safely(one.finish) for name, one in reversed(list(active.items()))}
            result["seen"] = seen
        return result

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: Any, nextitem: Any) -> bool:
        """pytest's own protocol, without logging, retries or the formatting of failures."""
        if item not in self._hooks:
            self._hooks[item] = item.ihook
            item.repr_failure = item._repr_failure_py = lambda *_, **__: "failed"
            if _is_plain(item, self):
                self._plain.add(item)
        hooks = self._hooks[item]
        if hasattr(item, "_request") and not item._request:
            item._initrequest()
        if self._phase(item, "setup", lambda: hooks.pytest_runtest_setup(item=item)):
            self._phase(item, "call", lambda: hooks.pytest_runtest_call(item=item))
        self._phase(item, "teardown", lambda: hooks.pytest_runtest_teardown(item=item, nextitem=nextitem))
        if hasattr(item, "_request"):
            item._request, item.funcargs = False, None
        item._report_sections.clear()
        item.user_properties.clear()
        return True

    def _phase(self, item: Any, when: Any, action: Any) -> bool:
        call = pytest.CallInfo.from_call(action, when)
        if call.excinfo is None and item in self._plain:
            return True
        report = self._hooks[item].pytest_runtest_makereport(item=item, call=call)
        if report.skipped and self._result["outcome"] == "passed":
            reason = getattr(report, "wasxfail", None)
            note = f"expected to fail: {reason}" if reason is not None else str(report.longrepr[2])
            self._result.update(outcome="skipped", note=note)
        self.pytest_runtest_logreport(report)
        return bool(report.passed)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_makereport(self, call: Any) -> None:
        self._call = call

    def pytest_runtest_logreport(self, report: Any) -> None:
        """Subtests report their failures through this hook."""
        if report.failed and "failure" not in self._result:
            caught = self._call.excinfo
            failure = (
                failures.from_exception(caught.value, self._context.project)
                if caught
                else {"kind": "Failed", "message": str(report.longrepr)}
            )
            self._result.update(outcome="failed", failure=failure)


def _is_plain(item: Any, trials: Trials) -> bool:
    """Whether nothing needs the report of a phase that raised nothing. Those are a fifth of a short trial."""
    readers = {hook.plugin for hook in item.config.hook.pytest_runtest_makereport.get_hookimpls()} - {trials}
    return (
        type(item) is pytest.Function
        and all(getattr(plugin, "__name__", "").startswith("_pytest.") for plugin in readers)
        and not item.get_closest_marker("xfail")
        and {"request", "tmp_path"}.isdisjoint(item.fixturenames)
    )


def _peak_memory() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
