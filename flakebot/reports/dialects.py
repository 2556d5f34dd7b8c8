"""What each runner means by a JUnit entry."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from flakebot.model.failure import BUILD, CRASH, HANG, Failure, Signature
from flakebot.model.trial import Outcome
from flakebot.reports.pytest_traceback import read_traceback
from flakebot.reports.report import Case, clip

PHASE = re.compile(r'failed on (?:setup|teardown) with "(.*)"', re.DOTALL)
PYTEST_CLASS = re.compile(r"(?:^|\.)(?:test_\w+|\w+_test)(?:\.[A-Z]\w*)*$")


class Entry(NamedTuple):
    title: str
    suite: str
    classname: str
    name: str


class Problem(NamedTuple):
    type: str
    message: str
    body: str
    output: str


def identify(entry: Entry) -> tuple[str, str, str, str]:
    """The runner, the test's likely id, its group and its name."""
    title, suite, classname, name = entry
    if (
        "pytest" in suite
        or title == "pytest tests"
        or (name[:4] == "test" and PYTEST_CLASS.search(classname))
    ):
        group, name = (classname, name) if classname else (name, "")
        return "pytest", pytest_id(group, name), group, name
    return "", name, classname, name


def pytest_id(classname: str, name: str) -> str:
    """Guesses where the module ends and the classes begin. Only the tree's files can settle it."""
    parts = classname.split(".")
    end = len(parts)
    while end > 1 and parts[end - 1][:1].isupper():
        end -= 1
    return "::".join(filter(None, ["/".join(parts[:end]) + ".py", *parts[end:], name]))


def failure_of(runner: str, test: str, entry: Entry, problem: Problem) -> Failure:
    if runner == "pytest":
        if problem.message == "collection failure":
            return Failure(Signature(test, BUILD), read_traceback(test, "", problem.body).message)
        phase = PHASE.fullmatch(problem.message)
        return read_traceback(test, entry.classname, problem.body, phase[1] if phase else problem.message)
    return Failure(Signature(test), clip(problem.body) or clip(problem.message) or clip(problem.output))


def outcome_of(failure: Failure) -> Outcome:
    return {CRASH: Outcome.CRASHED, HANG: Outcome.TIMED_OUT}.get(failure.signature.kind, Outcome.FAILED)


def cut_short(cases: Sequence[Case]) -> str:
    if cases and all(case.runner == "pytest" and not case.name for case in cases):
        return "pytest stopped at errors during collection" if any(case.failed for case in cases) else ""
    return ""
