"""What each runner means by a JUnit entry."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import takewhile
from typing import NamedTuple

from flakebot.model.failure import BUILD, CRASH, HANG, Failure, Signature
from flakebot.model.question import Replay
from flakebot.reports import gotest
from flakebot.reports.go_log import go_id
from flakebot.reports.libtest import read_panic
from flakebot.reports.pytest_traceback import read_traceback
from flakebot.reports.report import GO_DIED, Case, clip
from flakebot.reports.transcript import MAX_REPLAYS

PHASE = re.compile(r'failed on (?:setup|teardown) with "(.*)"', re.DOTALL)
PYTEST_CLASS = re.compile(r"(?:^|\.)(?:test_\w+|\w+_test)(?:\.[A-Z]\w*)*$")
GO_TEST = re.compile(r"(?:Test|Example|Fuzz)\w*(?:/\S*)?")
GO_PACKAGE_ENTRIES = frozenset({"TestMain", "Failure", "[build failed]", "[setup failed]"})
JAVA_CLASS = re.compile(r"(?:[a-z_]\w*\.)+[A-Z][\w$]*")
JAVA_METHOD = re.compile(r"(\w+)(?:[(\[{].*)?")
EXCEPTION = re.compile(r"(?:[\w$]+\.)*(\w*(?:Error|Exception|Failure))")
CTEST_KINDS = {"Timeout": HANG, "SEGFAULT": CRASH, "Subprocess aborted": CRASH}


class Entry(NamedTuple):
    title: str
    suite: str
    classname: str
    name: str
    by_go: bool
    has_result: bool
    """GoogleTest alone writes a `result` attribute."""


class Problem(NamedTuple):
    type: str
    message: str
    body: str
    output: str


def identify(entry: Entry) -> tuple[str, str, str, str]:
    """The runner, the test's likely id, its group and its name."""
    title, suite, classname, name, by_go, _ = entry
    if (
        "pytest" in suite
        or title == "pytest tests"
        or (name[:4] == "test" and PYTEST_CLASS.search(classname))
    ):
        group, name = (classname, name) if classname else (name, "")
        return "pytest", f"{_parent(group)}::{name}" if name else _parent(group), group, name
    if title == "nextest-run":
        return "cargo", name, classname, name
    if by_go or ("/" in suite and (GO_TEST.fullmatch(name) or name in GO_PACKAGE_ENTRIES)):
        package, name = suite or classname, "" if name in GO_PACKAGE_ENTRIES else name
        return "go", go_id(package, name), package, name
    return "", _other_id(entry), classname, name.strip()


def _other_id(entry: Entry) -> str:
    """As `--gtest_filter`, Surefire's `-Dtest`, Vitest's list, Jest's `-t` and `ctest -R` spell it."""
    classname, name = entry.classname, entry.name.strip()
    if classname == entry.name or not classname:
        return name or entry.suite or "unnamed"
    if entry.has_result or entry.title == "AllTests":
        return f"{classname}.{name}"
    if entry.title == "vitest tests":
        return f"{classname} > {name}"
    if JAVA_CLASS.fullmatch(classname) and (method := JAVA_METHOD.fullmatch(name)):
        return f"{classname}#{method[1]}"
    return name or classname


@lru_cache(1024)
def _parent(classname: str) -> str:
    """Guesses where the module ends and the classes begin. Only the tree's files can settle it."""
    parts = classname.split(".")
    end = len(parts)
    while end > 1 and parts[end - 1][:1].isupper():
        end -= 1
    return "::".join(["/".join(parts[:end]) + ".py", *parts[end:]])


def failure_of(runner: str, test: str, entry: Entry, problem: Problem) -> Failure:
    if runner == "pytest":
        if problem.message == "collection failure":
            return Failure(Signature(test, BUILD), read_traceback(test, "", problem.body).message)
        phase = PHASE.fullmatch(problem.message)
        return read_traceback(test, entry.classname, problem.body, phase[1] if phase else problem.message)
    text = problem.body.strip() or f"{problem.message}\n{problem.output}"
    if runner == "go":
        if re.search(r"\[(?:build|setup) failed\]|Build error", f"{entry.name} {problem.message} {text}"):
            return Failure(Signature(test, BUILD), clip(text))
        return gotest.read_failure(test, text)
    if runner == "cargo":
        if "timeout" in problem.type or "abort" in problem.type:
            return Failure(Signature(test, HANG if "timeout" in problem.type else CRASH), clip(text))
        # The body may be only an excerpt of the output.
        return read_panic(test, entry.name, problem.output if "panicked" in problem.output else text)
    exception = EXCEPTION.fullmatch(problem.type)
    return Failure(
        Signature(test, exception[1] if exception else CTEST_KINDS.get(problem.message, "")), clip(text)
    )


def without_echoes(cases: Sequence[Case]) -> tuple[Case, ...]:
    """Go fails every parent of a failed subtest."""
    failed = [case.test for case in cases if case.runner == "go" and case.failed and case.name]
    parents = set(failed) - set(gotest.leaves(failed))
    return tuple(replace(case, echo=True) if case.test in parents else case for case in cases)


def with_order(cases: Sequence[Case]) -> list[Case]:
    """pytest writes a suite's tests in the order in which they ran."""
    earlier: dict[str, None] = {}
    ordered, replays = [], 0
    for case in cases:
        listed = case.runner == "pytest" and bool(case.name)
        if listed and case.failure and replays < MAX_REPLAYS:
            replays += 1
            before = takewhile(case.test.__ne__, earlier)
            ordered.append(replace(case, replay=Replay(tuple(before))))
        else:
            ordered.append(case)
        if listed:
            earlier[case.test] = None
    return ordered


def cut_short(cases: Sequence[Case]) -> str:
    # The test that was running is written with no name.
    if any(case.runner == "pytest" and (not case.group or case.group == "pytest") for case in cases):
        return "pytest was interrupted"
    failed = [case for case in cases if case.failed and case.failure]
    if failed and all(case.runner == "pytest" and not case.name for case in cases):
        return "pytest stopped at errors during collection"
    fatal = (gotest.PANIC, CRASH, HANG)
    if any(case.runner == "go" and case.failure and case.failure.signature.kind in fatal for case in failed):
        return GO_DIED
    return ""
