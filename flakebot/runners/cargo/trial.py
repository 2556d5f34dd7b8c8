"""Running a Rust test binary once, and judging what became of one of its tests.

With several threads, libtest does not say which test crashed. The unfinished ones are run again without the
test, which is blamed only if they then finish.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

from flakebot.model.condition import Condition
from flakebot.model.trial import Order, Outcome, Seeds, Trial
from flakebot.reports.report import clip
from flakebot.reports.sites import locate
from flakebot.runners.cargo.build import Binary
from flakebot.runners.cargo.libtest import Libtest
from flakebot.runners.compiled.trial import BinaryTrials, chosen
from flakebot.runners.programs.session import ProgramResult
from flakebot.runners.programs.worker import failed

# libtest keeps `--shuffle-seed` for nightly compilers, and for this variable.
UNSTABLE = {"RUSTC_BOOTSTRAP": "1"}


def selected(binary: Binary, name: str, condition: Condition) -> list[str]:
    """The tests that share the process, in libtest's order."""
    if names := chosen(condition):
        return [test for test in binary.tests if test in names]
    if not name or condition.order in (Order.SUITE, Order.SHUFFLED):
        return list(binary.tests)
    wanted = {name, *(condition.siblings if condition.order is Order.LISTED else ())}
    return [test for test in binary.tests if test in wanted]


def arguments(binary: Binary, name: str, condition: Condition, shuffle: int | None) -> list[str]:
    threads = ["--test-threads", str(condition.threads)] if condition.threads else []
    tests = selected(binary, name, condition)
    whole = len(tests) == len(binary.tests) and condition.order not in (Order.ALONE, Order.LISTED)
    return [
        *threads,
        *shuffled(shuffle),
        *([] if whole or not (name or chosen(condition)) else ["--exact", *tests]),
    ]


def shuffled(seed: int | None) -> list[str]:
    return [] if seed is None else ["-Zunstable-options", "--shuffle-seed", str(seed)]


@lru_cache(maxsize=4)  # A run of many tests is judged once for each.
def read_output(output: str) -> Libtest:
    run = Libtest()
    for line in output.split("\n"):
        run.feed(line.rstrip())
    return run


@dataclass(frozen=True, slots=True)
class CargoTrials(BinaryTrials):
    binary: Binary
    args: Sequence[str]
    """All but the shuffle."""

    def _run(self, shuffle: int | None, env: Mapping[str, str]) -> ProgramResult:
        args, env = [*self.args, *shuffled(shuffle)], env if shuffle is None else {**env, **UNSTABLE}
        return self.setting.session.run(self.program, args, env, timeout=self.setting.request.timeout)

    def _order(self, output: str) -> list[str]:
        run = read_output(output)
        return [*run.outcomes, run.running]

    def _judge(self, ending: ProgramResult, seeds: Seeds) -> Trial:
        if ending.status == 0 and (not self.name or f"\ntest {self.name} ... ok\n" in ending.output):
            return Trial(Outcome.PASSED, seeds, ending.seconds)
        run, test, name = read_output(ending.output), self.setting.request.test, self.name
        if not name and run.finished:
            name = next((n for n, outcome in run.outcomes.items() if outcome is Outcome.FAILED), "")
        outcome = run.outcomes.get(name)
        if outcome is Outcome.FAILED:
            failure = locate(run.failure(name, test), self.source)
        elif outcome is Outcome.SKIPPED:
            return Trial(outcome, seeds, ending.seconds, note=f"{name} is marked #[ignore]")
        elif outcome:
            return Trial(outcome, seeds, ending.seconds)
        elif run.finished and name:
            # Another thread's output can tear a line of results, but the list of failures is whole.
            if f"test {name} " in ending.output:
                return Trial(Outcome.PASSED, seeds, ending.seconds)
            return Trial(Outcome.NOT_RUN, seeds, ending.seconds, note=f"the binary did not run {name}")
        elif "\nrunning " not in ending.output and ending.status in (101, 126, 127):
            return Trial(Outcome.NOT_RUN, seeds, note=f"the binary did not start: {clip(ending.output)}")
        elif name and (other := self._other_culprit(run, ending)):
            how = "hung" if ending.status is None else "crashed"
            return Trial(Outcome.NOT_RUN, seeds, ending.seconds, note=f"the binary {how} in {other}")
        else:
            failure = self._died_silently(ending)
        return failed(failure, seeds, ending.seconds, self._siblings(run))

    def _other_culprit(self, run: Libtest, ending: ProgramResult) -> str:
        """Who, if not the test, stopped the binary. With several threads libtest does not say."""
        if run.running:
            return "" if run.running == self.name else run.running
        request = self.setting.request
        unfinished = [t for t in selected(self.binary, self.name, request.condition) if t not in run.outcomes]
        others = [test for test in unfinished if test != self.name]
        if not others:
            return ""
        if ending.status is None:
            # Tests start in order, and each that hangs keeps a thread.
            in_order = self.shuffle is None and request.condition.order is not Order.SHUFFLED
            hung = unfinished[: self._threads] if in_order or len(unfinished) <= self._threads else []
            return "" if self.name in hung else others[0]
        args = ["--test-threads", "1", "--exact", *others]
        again = read_output(self.setting.session.run(self.program, args, timeout=request.timeout).output)
        return "" if again.finished else again.running or others[0]

    @property
    def _threads(self) -> int:
        request = self.setting.request
        asked = dict(self.program.env).get("RUST_TEST_THREADS", "")
        cores = 1 if request.core is not None else os.cpu_count() or 1
        return request.condition.threads or (int(asked) if asked.isdigit() else cores)

    def _siblings(self, run: Libtest) -> list[str]:
        if self._threads == 1:
            ended = list(run.outcomes)
            return ended[: ended.index(self.name)] if self.name in ended else ended
        shared = selected(self.binary, self.name, self.setting.request.condition)
        return [t for t in shared if t != self.name and run.outcomes.get(t) is not Outcome.SKIPPED]
