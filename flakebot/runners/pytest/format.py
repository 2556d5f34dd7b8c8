"""How pytest appears in CI's logs and JUnit files."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from itertools import takewhile

from flakebot.model.failure import BUILD, Failure, Signature
from flakebot.reports.format import Entry, Format, Problem, ProjectFiles
from flakebot.reports.report import Case, Report
from flakebot.reports.transcript import MAX_REPLAYS
from flakebot.runners.pytest.output.log import PytestLog
from flakebot.runners.pytest.output.names import NameResolver
from flakebot.runners.pytest.output.options import COMMAND_LINE
from flakebot.runners.pytest.output.traceback import read_traceback

PHASE = re.compile(r'failed on (?:setup|teardown) with "(.*)"', re.DOTALL)
PYTEST_CLASS = re.compile(r"(?:^|\.)(?:test_\w+|\w+_test)(?:\.[A-Z]\w*)*$")


class PytestFormat(Format):
    name = "pytest"
    command_line = COMMAND_LINE
    log_reader = PytestLog

    def identify(self, entry: Entry) -> tuple[str, str, str] | None:
        title, suite, classname, name, _, _ = entry
        named_alike = name[:4] == "test" and PYTEST_CLASS.search(classname)
        if not ("pytest" in suite or title == "pytest tests" or named_alike):
            return None
        group, name = (classname, name) if classname else (name, "")
        return f"{_parent(group)}::{name}" if name else _parent(group), group, name

    def failure(self, test: str, entry: Entry, problem: Problem) -> Failure:
        if problem.message == "collection failure":
            return Failure(Signature(test, BUILD), read_traceback(test, "", problem.body).message)
        phase = PHASE.fullmatch(problem.message)
        return read_traceback(test, entry.classname, problem.body, phase[1] if phase else problem.message)

    def finish_suite(self, cases: list[Case]) -> list[Case]:
        """pytest writes a suite's tests in the order in which they ran."""
        earlier: dict[str, None] = {}
        ordered, replays = [], 0
        for case in cases:
            listed = case.runner == self.name and bool(case.name)
            if listed and case.failure and replays < MAX_REPLAYS:
                replays += 1
                before = takewhile(case.test.__ne__, earlier)
                ordered.append(replace(case, replay=replace(case.replay, before=tuple(before))))
            else:
                ordered.append(case)
            if listed:
                earlier[case.test] = None
        return ordered

    def finish_file(self, report: Report) -> Report:
        own = [case for case in report.cases if case.runner == self.name]
        # The test that was running is written with no name.
        if any(case.group in ("", "pytest") for case in own):
            return replace(report, cut_short="pytest was interrupted")
        only_modules = len(own) == len(report.cases) and not any(case.name for case in own)
        if only_modules and any(case.failed and case.failure for case in own):
            return replace(report, cut_short="pytest stopped at errors during collection")
        return report

    def resolver(self, report: Report, files: ProjectFiles) -> Callable[[Case], Case]:
        return NameResolver([case for case in report.cases if case.runner == self.name], files)


@lru_cache(1024)
def _parent(classname: str) -> str:
    """Guesses where the module ends and the classes begin. Only the tree's files can settle it."""
    parts = classname.split(".")
    end = len(parts)
    while end > 1 and parts[end - 1][:1].isupper():
        end -= 1
    return "::".join(["/".join(parts[:end]) + ".py", *parts[end:]])
