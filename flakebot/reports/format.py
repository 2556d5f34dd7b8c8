"""What only a runner knows about its own command line, log and JUnit entries."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from flakebot.model.failure import Failure
from flakebot.reports.options import CommandLine
from flakebot.reports.report import Case, Report
from flakebot.reports.sites import Source, locate
from flakebot.reports.transcript import LogReader, Transcript


class Entry(NamedTuple):
    """A JUnit `testcase`, and what encloses it."""

    title: str
    suite: str
    classname: str
    name: str
    properties: Collection[str]
    """The names of the suite's properties."""
    has_result: bool
    """Whether it has a `result` attribute."""


class Problem(NamedTuple):
    """A JUnit `failure` or `error`, with the output of its entry."""

    type: str
    message: str
    body: str
    output: str

    @property
    def text(self) -> str:
        return self.body.strip() or f"{self.message}\n{self.output}"


class ProjectFiles:
    """The files below a project's root, by their paths from there."""

    def __init__(
        self, files: Iterable[str], root: str, source: Source | None, by_command: bool = False
    ) -> None:
        self.by_command = by_command
        """Whether a command of the project's own runs the tests, and knows them as its report does."""
        self.prefix = "" if root.strip("/") in ("", ".") else root.strip("/").removeprefix("./") + "/"
        self.paths = sorted(f.removeprefix(self.prefix) for f in files if f.startswith(self.prefix))
        self.read = cache(lambda path: source(self.prefix + path) if source else None)


class Format(ABC):
    name: str
    """The `Case.runner` of its cases."""
    command_line: CommandLine | None = None
    log_reader: Callable[[Transcript], LogReader] | None = None

    @abstractmethod
    def identify(self, entry: Entry) -> tuple[str, str, str] | None:
        """The test's likely id, its group and its name, if this runner wrote the entry."""

    @abstractmethod
    def failure(self, test: str, entry: Entry, problem: Problem) -> Failure: ...

    def finish_suite(self, cases: list[Case]) -> list[Case]:
        """Adds what only a whole JUnit suite shows. Other runners' cases may be among these."""
        return cases

    def finish_file(self, report: Report) -> Report:
        """Adds what only a whole JUnit file shows."""
        return report

    def resolver(self, report: Report, files: ProjectFiles) -> Callable[[Case], Case | None]:
        """Gives one of its cases the id that the runner accepts, and a full signature. None drops it."""
        return lambda case: located(case, case.test, files.read)

    def left_out(self, report: Report, files: ProjectFiles) -> str:
        """What only the files show to have been skipped because of a failure. Ids are resolved."""
        return ""

    def nothing_was_left(self, report: Report, files: ProjectFiles) -> bool:
        """Whether the files show that a run which was cut short had no more tests. Ids are resolved."""
        return False


def renamed(case: Case, test: str) -> Case:
    if not (failure := case.failure):
        return case if test == case.test else replace(case, test=test)
    return replace(case, test=test, failure=replace(failure, signature=replace(failure.signature, test=test)))


def located(case: Case, test: str, source: Source, package: str | None = None) -> Case:
    case = renamed(case, test)
    return replace(case, failure=locate(case.failure, source, package)) if case.failure else case
