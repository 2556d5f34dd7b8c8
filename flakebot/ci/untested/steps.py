"""The commands and steps of a job that come after its failed tests."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from flakebot.ci.expressions import Facts, evaluate, fill, holds, is_indifferent
from flakebot.ci.untested.checks import action_checks, command_checks
from flakebot.ci.untested.script import ShellCommand, after, commands
from flakebot.ci.untested.workflow import StepSpec
from flakebot.ci.workflows import runs_tests
from flakebot.render.text import clip

GREEN = {
    "success()": True,
    "failure()": False,
    "always()": True,
    "cancelled()": False,
    "job.status": "success",
}
RED = GREEN | {"success()": False, "failure()": True, "job.status": "failure"}

_STOPS_EARLY = re.compile(r"\s(-[vqs]*x[vqs]*|--exitfirst|--maxfail\S*)(\s|$)")
_STOPS_UNSEEN = re.compile(r"\s--?failfast(=true)?(\s|$)")
_TEST_SCRIPT = re.compile(r"(^|[\s/])((run[-_]?)?tests?\.(sh|py)|unittest)(\s|$)")
_PATH = re.compile(r"(?:\./)?(\w[\w.-]*(?:/[\w.-]+)*)/?(?:::\S+)?")


@dataclass(frozen=True, slots=True)
class Failed:
    """What is known of a job in which tests failed."""

    name: str
    tests: tuple[str, ...]
    log_has_tests: bool = True
    """The log holds the runner's output, and so says for itself whether the runner stopped early."""
    started: tuple[str, ...] = ()
    """The name or the first line of each step that the log shows."""
    failed_steps: int = 0
    """As the log counts them."""


@dataclass(frozen=True, slots=True)
class Steps:
    """Those of one job, for one cell of its matrix."""

    listed: Sequence[StepSpec]
    facts: Facts
    coverage_has_floor: bool = False

    def check_anything(self) -> bool:
        return any(self._checks(step) for step in self.listed if self._runs(step, GREEN) is not False)

    def test_anything(self) -> bool:
        return any(runs_tests(str(each)) for step in self.listed for each in self._commands(step))

    def unrun(self, failed: Failed) -> Iterator[str]:
        due = [step for step in self.listed if self._runs(step, GREEN) is not False]
        if not (places := self._places(due, failed)):
            return
        place, never = places[0], "may never have run" if places[1:] else "never ran"
        step, script, where = due[place[0]], self._commands(due[place[0]]), f"in `{failed.name}`"
        tolerated = self._may_fail(step)
        if script:
            command = script[place[1]]
            yield from _of_command(command, failed)
            tolerated = tolerated or command.is_tolerated
            outcome = "is not known to have passed" if command.is_tolerated else never
            later = filter(self._command_checks, after(script, place[1]))
            yield from (f"{_code(str(each))} {where} {outcome}." for each in later)

        rest = [each for each in due[place[0] + 1 :] if self._checks(each) and not self._may_fail(each)]
        stopped = [each for each in rest if tolerated or not self._runs_anyway(each)]
        outcome = "is not known to have passed" if tolerated else never
        yield from (f"The step {_code(self._label(each))} {where} {outcome}." for each in stopped)
        if failed.failed_steps > 1 + sum(Steps([each], self.facts).test_anything() for each in rest):
            yield f"Another step {where} failed too."

    def _places(self, due: Sequence[StepSpec], failed: Failed) -> list[tuple[int, int]]:
        """Each step and command that may be the one that failed, in order."""
        found = [
            (index, number, each)
            for index, step in enumerate(due)
            for number, each in enumerate(self._commands(step) or [ShellCommand((step.uses,))])
            if self._command_checks(each) and self._checks(step)
        ]
        passed = max((i for i, step in enumerate(due) if self._began(step, due, failed)), default=0)
        since = (
            each
            for each in found
            if each[0] >= passed or self._may_fail(due[each[0]]) or each[2].is_tolerated
        )
        found = list(since) or found
        found = (
            [each for each in found if runs_tests(str(each[2])) or _TEST_SCRIPT.search(str(each[2]))]
            or [each for each in found if "test" in f"{due[each[0]].name} {each[2]}".lower()]
            or found
        )
        return [each[:2] for each in [each for each in found if _may_run(each[2], failed.tests)] or found]

    def _began(self, step: StepSpec, due: Sequence[StepSpec], failed: Failed) -> bool:
        """Whether the log shows this step, which starts only if none before it has failed."""
        others = {name for each in due if each is not step for name in (each.name, self._first_line(each))}
        own = {step.name, self._first_line(step)} - others
        return bool(own & set(failed.started)) and self._runs(step, RED) is False

    def _runs(self, step: StepSpec, status: Facts) -> bool | None:
        truths = [holds(each, {**self.facts, **status}) for each in step.conditions]
        return False if False in truths else None if None in truths else True

    def _runs_anyway(self, step: StepSpec) -> bool:
        return all(is_indifferent(each) or holds(each, {**self.facts, **RED}) for each in step.conditions)

    def _may_fail(self, step: StepSpec) -> bool:
        return evaluate(fill(step.may_fail, self.facts), self.facts) is True

    def _commands(self, step: StepSpec) -> list[ShellCommand]:
        return commands(fill(step.run, self.facts)) if step.is_shell else []

    def _checks(self, step: StepSpec) -> bool:
        if step.uses:
            return action_checks(step.uses)
        return not step.is_shell or any(map(self._command_checks, self._commands(step)))

    def _command_checks(self, command: ShellCommand) -> bool:
        return command_checks(command, coverage_has_floor=self.coverage_has_floor)

    def _first_line(self, step: StepSpec) -> str:
        return step.uses or fill(step.run, self.facts).partition("\n")[0].strip()

    def _label(self, step: StepSpec) -> str:
        checks = (str(each) for each in self._commands(step) if self._command_checks(each))
        return fill(step.name, self.facts) or next(checks, self._first_line(step))


def _of_command(command: ShellCommand, failed: Failed) -> Iterator[str]:
    text = str(command)
    if command.in_loop and not command.is_tolerated:
        yield f"Later rounds of the loop around {_code(text)} in `{failed.name}` may never have run."
    if _STOPS_UNSEEN.search(text) or (not failed.log_has_tests and _STOPS_EARLY.search(text)):
        yield f"{_code(text)} in `{failed.name}` stops at a failure, so later tests may never have run."


def _may_run(command: ShellCommand, tests: Sequence[str]) -> bool:
    """Only a command that names other paths than those of the tests is ruled out."""
    folders = {test.partition("/")[0].partition("::")[0] for test in tests}
    words = command.stages[0].split()
    given = (word for before, word in pairwise(words) if not re.match("--(ig|des|co)", before))
    paths = [found[1] for word in given if (found := _PATH.fullmatch(word.strip("'\")")))]
    paths = [path for path in paths if path.partition("/")[0] in folders or re.search(r"test_\w*\.py$", path)]
    return not paths or any(re.match(rf"{re.escape(path)}(/|::|$)", test) for path in paths for test in tests)


def _code(text: str) -> str:
    return f"`{clip(text.replace('`', chr(39)), 120)}`"
