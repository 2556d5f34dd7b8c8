"""Running tests as nextest does: each in a process of its own, so that they share only files and ports."""

import os
import random
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from flakebot.model.condition import Condition
from flakebot.model.trial import Order, Outcome, Seeds, Trial
from flakebot.runners.cargo.build import Binary
from flakebot.runners.cargo.libtest import Libtest
from flakebot.runners.cargo.trial import CargoTrials, selected
from flakebot.runners.programs.session import ProgramResult


def company(binary: Binary, name: str, condition: Condition, seed: int) -> tuple[list[str], list[str]]:
    """The tests that end before it starts, and those that run beside it."""
    tests, spare = selected(binary, name, condition), (condition.threads or os.cpu_count() or 1) - 1
    if condition.order is Order.LISTED:
        tests = [*(test for test in condition.siblings if test in tests and test != name), name]
    elif condition.order is Order.SHUFFLED:
        random.Random(seed).shuffle(tests)
    place = tests.index(name)
    nearest = sorted(range(len(tests)), key=lambda other: abs(other - place))[1 : spare + 1]
    return [t for n, t in enumerate(tests[:place]) if n not in nearest], [tests[n] for n in sorted(nearest)]


def among(start: str, args: Sequence[str], before: Sequence[str], beside: Sequence[str]) -> str:
    """A script that runs the test in its arguments, and prints only that test's output."""
    other = f'{start} {shlex.join([*args, "--exact"])} "$t" >/dev/null 2>&1'
    script = f'{start} "$@"'
    if beside:
        script = f"for t in {shlex.join(beside)}; do {other} & done; {script}; s=$?; wait; exit $s"
    if before:
        script = f"for t in {shlex.join(before)}; do {other}; done; {script}"
    return script


@dataclass(frozen=True, slots=True)
class NextestTrials(CargoTrials):
    """Its `args` name no test, and its `shuffle` is the seed of the order."""

    def __call__(self, seeds: Seeds, env: Mapping[str, str]) -> Trial:
        own = replace(self, shuffle=seeds.test)
        return own._judge(own._run(own.shuffle, env), seeds)

    def each(self, names: Mapping[str, str], seeds: Seeds) -> Iterator[tuple[str, Trial]]:
        tests, request = list(names), self.setting.request
        if request.condition.order is Order.SHUFFLED:
            random.Random(seeds.test).shuffle(tests)
        for test in tests:
            setting = replace(self.setting, request=replace(request, test=test, condition=Condition()))
            yield test, replace(self, name=names[test], setting=setting)(seeds, {})

    def _company(self) -> tuple[list[str], list[str]]:
        return company(self.binary, self.name, self.setting.request.condition, self.shuffle or 0)

    def _run(self, shuffle: int | None, env: Mapping[str, str]) -> ProgramResult:
        program, args = self.program, [*self.args, "--exact", self.name]
        if any(others := self._company()):
            script = among(self.binary.runner.binary, self.args, *others)
            program, args = program._replace(argv=("sh", "-c")), [script, self.binary.path, *args]
        return self.setting.session.run(program, args, env, timeout=self.setting.request.timeout)

    def _judge(self, ending: ProgramResult, seeds: Seeds) -> Trial:
        if ending.status is None and self._company()[0] and "\nrunning " not in ending.output:
            return Trial(Outcome.NOT_RUN, seeds, ending.seconds, note="an earlier test hung")
        return CargoTrials._judge(self, ending, seeds)

    def _other_culprit(self, run: Libtest, ending: ProgramResult) -> str:
        return ""

    def _siblings(self, run: Libtest) -> list[str]:
        before, beside = self._company()
        return [*before, *beside]
