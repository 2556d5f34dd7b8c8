"""Whether a repro's output shows the very failure that it is meant to, read as a CI log would be."""

import io
import posixpath
import re
from dataclasses import dataclass, replace

from flakebot.model.condition import Condition
from flakebot.model.failure import BUILD, CRASH, HANG, Failure
from flakebot.model.trial import Order
from flakebot.reports.gotest import within
from flakebot.reports.ids import resolve
from flakebot.reports.log import parse_log
from flakebot.reports.report import Case, Report
from flakebot.reports.sites import Source, locate
from flakebot.runners.launcher import Finished
from flakebot.runners.pytest.ids import function_of

PYTEST_OUTPUT = "--tb=auto -rfE --verbosity=1"
"""Options that undo a project's terser ones, and change nothing else."""
TIMED_OUT = re.compile(r"timeout: sending signal ")
SIGNALLED = re.compile(r"Segmentation fault|Aborted|Killed|Illegal instruction|Bus error|point exception")
NOT_STARTED = (126, 127)


@dataclass(frozen=True, slots=True)
class Expected:
    runner: str
    failure: Failure
    condition: Condition
    source: Source

    def shown_by(self, finished: Finished, junit: Report | None = None) -> bool:
        """`junit` is the report that a plain command wrote, if it is meant to write one."""
        if not finished.status or finished.status in NOT_STARTED:
            return False
        kind, output = self.failure.signature.kind, finished.output
        if TIMED_OUT.search(output) and self.runner in ("cargo", "command"):
            return kind == HANG
        if self.runner == "command":
            return self._by_command(finished, junit)
        report = parse_log(io.BytesIO(output.encode(errors="replace")))
        failed = [case for case in report.cases if case.failed and case.failure]
        if kind == BUILD:
            # A `conftest.py` or a compiler stops the run before the runner names anything.
            said = self.failure.message.strip().rpartition("\n")[2].removeprefix("E ").strip()
            return any(_kind(case) == BUILD for case in failed) or (
                not failed and bool(said) and said in output
            )
        if self.runner == "pytest":
            file = self.failure.signature.test.partition("::")[0]
            failed = list(resolve(Report(tuple(failed)), [file], source=self.source).cases)
        return any(map(self._is_it, failed)) or (kind == CRASH and self._dies_silently(report, output))

    def _is_it(self, case: Case) -> bool:
        assert case.failure
        wanted, failure = self.failure.signature, case.failure
        if not self._names_it(case):
            return False
        if wanted.kind in (CRASH, HANG):
            return failure.signature.kind == wanted.kind  # Where it is caught is a matter of chance.
        if self.runner != "pytest":
            package = (posixpath.dirname(self.failure.file) or ".") if self.runner == "go" else None
            failure = locate(failure, self.source, package)
        return wanted.matches(replace(failure.signature, test=wanted.test))

    def _names_it(self, case: Case) -> bool:
        test = self.failure.signature.test
        if self.runner == "cargo":
            # With several threads, nothing names the test that a binary died in.
            return test.endswith(".rs") or case.name in ("", test.rpartition(" ")[2])
        if self.runner == "go":
            name = test.rpartition("::")[2].replace(" ", "_")
            return not name.startswith(("Test", "Example", "Fuzz")) or within(case.name, name)
        # A parameter's id may change with each collection.
        alone = self.condition.order is not Order.SUITE and case.test not in self.condition.siblings
        return case.test == test or (alone and function_of(case.test) == function_of(test))

    def _dies_silently(self, report: Report, output: str) -> bool:
        """By `os._exit`, `os.Exit` or a signal that nothing catches."""
        if self.runner == "go":
            named = any(case.name or _kind(case) == BUILD for case in report.failures)
            return not named and not re.search(r"\.go:\d+:\d+: |^go: ", output, re.MULTILINE)
        name = re.escape(function_of(self.failure.signature.test).rpartition("::")[2])
        return self.runner == "pytest" and bool(re.search(rf"::{name}(?:\[.*\])? (?:Killed)?\s*\Z", output))

    def _by_command(self, finished: Finished, junit: Report | None) -> bool:
        wanted = self.failure.signature
        own = [
            case.failure for case in (junit or Report()).cases if case.failure and case.test == wanted.test
        ]
        if own:
            return any(wanted.matches(locate(failure, self.source).signature) for failure in own)
        assert finished.status
        signalled = not 0 < finished.status <= 128 or bool(SIGNALLED.search(finished.output[-200:]))
        if wanted.kind == CRASH or signalled:
            return wanted.kind == CRASH and signalled
        if junit is None or not junit.cases:
            return wanted.kind == ("" if junit is None else BUILD)
        # Only the command as a whole has a failure that its report does not name.
        return not wanted.kind and all(case.test != wanted.test for case in junit.cases)


def _kind(case: Case) -> str:
    return case.failure.signature.kind if case.failure else ""
