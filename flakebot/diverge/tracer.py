"""Runs one checkout's test under tracing, and reads back what it recorded."""

import itertools
import shutil
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from flakebot.diverge.traces import StoredTrace, read_trace
from flakebot.model.condition import Condition, Threads
from flakebot.model.errors import CannotRun
from flakebot.model.failure import BUILD
from flakebot.model.interventions import Traced
from flakebot.model.profile import Profile
from flakebot.model.trial import Isolation, Outcome, Seeds, Trial
from flakebot.runners.protocol import Checkout, Request
from flakebot.runners.pytest.runner import PytestRunner

MAX_TRACE_BYTES = 8 * 2**30
"""For all ranks together. The recorder keeps to its own cap, but the test's code may write here too."""


class OutOfTime(Exception):
    """The budget ended, or the run was cancelled."""


@dataclass(frozen=True, slots=True)
class TracedRun:
    trial: Trial
    trace: StoredTrace


class Tracer:
    """Keeps the last two traces on disk."""

    def __init__(
        self, checkout: Checkout, side: str, test: str, profile: Profile, stop: threading.Event
    ) -> None:
        if checkout.runner not in (None, "pytest") or not test.partition("::")[0].endswith(".py"):
            raise CannotRun(f"only pytest tests can be traced, and {test} is not the id of one")
        self.side, self.test, self._stop = side, test, stop
        # Traces lie directly in it: `rmtree` would follow a link that the test put in between.
        self._scratch = checkout.scratch.resolve()
        self._runner = PytestRunner(checkout, profile)
        if "::" not in test:
            self.test = self._spelled_out()
        self._worker = self._runner.worker(checkout.tree, checkout.scratch / "diverge")
        self._numbers = itertools.count()
        self._timeout = profile.timeout
        self._fork_timeout: float | None = None
        self._may_fork = True

    def run(self, seeds: Seeds, options: Mapping[str, Any], deadline: float) -> TracedRun:
        """The first run is in a fresh process, as CI's would be. Later ones are forks where those work."""
        number = next(self._numbers)
        shutil.rmtree(self._scratch / f"trace-{number - 2}", ignore_errors=True)
        folder = self._scratch / f"trace-{number}"
        fork = self._may_fork and self._fork_timeout is not None
        condition = Condition(Isolation.FORK if fork else Isolation.PROCESS).plus(
            Threads(1) if options.get("one_thread") else None, Traced({**options, "folder": str(folder)})
        )
        timeout = (self._fork_timeout if fork else self._timeout) or max(1.0, deadline - time.monotonic())
        trials = list(self._worker.run(Request(self.test, condition, [seeds], timeout, deadline, self._stop)))
        if not trials:
            raise OutOfTime
        trial = trials[0]
        if trial.outcome is Outcome.NOT_RUN and not number and (test := self._spelled_out()) != self.test:
            self.test = test
            return self.run(seeds, options, deadline)
        if fork and Traced.instrument not in trial.seen:
            # A fork hangs or crashes if OpenMP or CUDA started while the tests were imported.
            self._may_fork = False
            shutil.rmtree(folder, ignore_errors=True)
            self._numbers = itertools.count(number)
            return self.run(seeds, options, deadline)
        self._check(trial)
        if self._fork_timeout is None:
            self._fork_timeout = 5 + 4 * trial.seconds
            self._may_fork = not says(trial, "startup", "threads")
        return TracedRun(trial, read_untrusted(folder))

    def close(self) -> None:
        self._worker.close()
        for folder in self._scratch.glob("trace-*"):
            shutil.rmtree(folder, ignore_errors=True)

    def _spelled_out(self) -> str:
        """Costs a collection, so a full id is first tried as it is."""
        try:
            test, *others = self._runner.tests([self.test])
        except CannotRun as error:
            raise CannotRun(f"on {self.side}, {error}") from None
        if others:
            raise CannotRun(f"{self.test} stands for {len(others) + 1:,} tests; name one, such as {test}")
        return test

    def _check(self, trial: Trial) -> None:
        if not trial.ran:
            raise CannotRun(f"{self.test} did not run on {self.side}: {trial.note}")
        if trial.failure and (trial.failure.signature.kind == BUILD or trial.outcome is not Outcome.FAILED):
            raise CannotRun(f"{self.test} did not run to its end on {self.side}: {trial.failure.message}")


def says(trial: Trial, probe: str, key: str) -> bool:
    seen = trial.seen.get(probe)
    return isinstance(seen, dict) and bool(seen.get(key))


def read_untrusted(folder: Path) -> StoredTrace:
    """`folder` has no link in it, unless the traced code put one there."""
    if folder.resolve() != folder:
        raise CannotRun("the test replaced the folder of its trace with a link")
    if sum(file.lstat().st_size for file in folder.glob("*")) > MAX_TRACE_BYTES:
        raise CannotRun(f"the test's trace is over the limit of {MAX_TRACE_BYTES // 2**30} GiB")
    return read_trace(folder)
