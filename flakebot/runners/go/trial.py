"""Running a Go test binary once, and judging what became of one of its tests."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from flakebot.model.condition import Condition
from flakebot.model.interventions import SeededMaps
from flakebot.model.trial import Order, Outcome, Seeds, Trial
from flakebot.reports.report import clip
from flakebot.reports.sites import locate
from flakebot.runners.compiled.trial import BinaryTrials, chosen
from flakebot.runners.go.build import GoPackage
from flakebot.runners.go.gotest import GoTest, read_failure, within
from flakebot.runners.go.log import go_id
from flakebot.runners.go.maps import USED
from flakebot.runners.programs.session import ProgramResult
from flakebot.runners.programs.worker import failed

GRACE = 2.0
"""Seconds for the binary to print its goroutines after its own timeout."""


def selected(package: GoPackage, name: str, condition: Condition) -> list[str]:
    """The tests to ask for, in Go's order. None stands for all."""
    if (many := chosen(condition)) and len(many) < len(package.tests):
        return [test for test in package.tests if test in many]
    if not name or condition.order in (Order.SUITE, Order.SHUFFLED):
        return []
    prefix = go_id(package.folder, "\0").removesuffix("\0")
    listed = condition.siblings if condition.order is Order.LISTED else ()
    position = {test: number for number, test in enumerate(package.tests)}
    names = {name, *(sibling.removeprefix(prefix) for sibling in listed if sibling.startswith(prefix))}
    return sorted((n for n in names if top(n) in position), key=lambda n: (position[top(n)], n))


def arguments(package: GoPackage, name: str, condition: Condition) -> list[str]:
    levels = (test.split("/") for test in selected(package, name, condition))
    pattern = "|".join("/".join(f"^{_quoted(level)}$" for level in test) for test in levels)
    threads = [f"-test.{flag}={condition.threads}" for flag in ("cpu", "parallel") if condition.threads]
    return [*threads, *([f"-test.run={pattern}"] if pattern else [])]


def top(name: str) -> str:
    return name.partition("/")[0]


def _quoted(text: str) -> str:
    return re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", text)


@lru_cache(maxsize=4)  # A run of many tests is judged once for each.
def read_output(output: str) -> GoTest:
    run = GoTest()
    for line in output.split("\n"):
        run.feed(line.rstrip())
    return run


@dataclass(frozen=True, slots=True)
class GoTrials(BinaryTrials):
    package: GoPackage

    def _run(self, shuffle: int | None, env: Mapping[str, str]) -> ProgramResult:
        args = [] if shuffle is None else [f"-test.shuffle={shuffle}"]
        return self.setting.session.run(self.program, args, env, timeout=self.setting.request.timeout + GRACE)

    def _order(self, output: str) -> list[str]:
        return [test for test in read_output(output).began if "/" not in test]

    def _judge(self, ending: ProgramResult, seeds: Seeds) -> Trial:
        if self.setting.request.condition.get(SeededMaps):
            trial = self._read(replace(ending, output=USED.sub("", ending.output)), seeds)
            return replace(trial, seen={"maps": USED.findall(ending.output)})
        if ending.status == 0 and f"--- PASS: {self.name} (" in ending.output:
            return Trial(Outcome.PASSED, seeds, ending.seconds)
        return self._read(ending, seeds)

    def _read(self, ending: ProgramResult, seeds: Seeds) -> Trial:
        run, test, name = read_output(ending.output), self.setting.request.test, self.name
        died = bool(run.fatal) or ending.status not in (0, 1) or bool(run.running)
        victims = run.victims() if died else []
        if not name:
            if ending.status == 0:
                return Trial(Outcome.PASSED if run.outcomes else Outcome.NOT_RUN, seeds, ending.seconds)
            name = next(iter([*victims, *filter(run.failed, run.outcomes)]), "")
        died_in_it = any(within(victim, name) for victim in victims) or (died and not name)
        if died_in_it and not run.fatal:
            failure = self._died_silently(ending)
        elif died_in_it or run.failed(name):
            failure = run.failure(name, test) if name else read_failure(test, run.fatal)
        elif not name:
            failure = read_failure(test, run.stray)
        elif name in run.outcomes:
            skipped = run.outcomes[name][0] is Outcome.SKIPPED
            return Trial(run.outcomes[name][0], seeds, ending.seconds, note=f"{name} skips itself" * skipped)
        else:
            return Trial(Outcome.NOT_RUN, seeds, ending.seconds, note=self._why_not(run, victims, ending))
        failure = locate(failure, self.source, self.package.folder)
        return failed(failure, seeds, ending.seconds, self._siblings(run))

    def _why_not(self, run: GoTest, victims: Sequence[str], ending: ProgramResult) -> str:
        if victims:
            return f"the binary died in {victims[0]}"
        if ending.status == 0 or run.outcomes:
            return f"the binary did not run {self.name}"
        return f"the binary ran no test: {clip(ending.output)}"

    def _siblings(self, run: GoTest) -> list[str]:
        """Other tests, and a subtest's own relatives. A parallel test runs after all the serial ones."""
        own = top(self.name)
        began = list(run.began)
        if self.name in began and not any(within(self.name, parallel) for parallel in run.parallel):
            began = began[: began.index(self.name)]
        depth = self.name.count("/")
        names = [n for n in began if n.count("/") == (depth if top(n) == own else 0) and n != self.name]
        return [go_id(self.package.folder, name) for name in names]
