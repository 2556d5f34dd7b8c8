"""Whether a repro's output shows the very failure that it is meant to, read as a CI log would be."""

import io
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace

from flakebot.model.condition import Condition
from flakebot.model.failure import BUILD, CRASH, HANG, Failure
from flakebot.reports.format import Format
from flakebot.reports.log import log_report
from flakebot.reports.report import Case, Report
from flakebot.reports.sites import Source
from flakebot.runners.launcher import Finished
from flakebot.runners.shell import NOT_STARTED


@dataclass(frozen=True)
class ExpectedFailure(ABC):
    failure: Failure
    condition: Condition
    source: Source

    @property
    @abstractmethod
    def format(self) -> Format: ...

    def shown_by(self, finished: Finished) -> bool:
        if not finished.status or finished.status in NOT_STARTED:
            return False
        kind, output = self.failure.signature.kind, finished.output
        report = log_report(io.BytesIO(output.encode(errors="replace")), [self.format])
        failed = [case for case in report.cases if case.failed and case.failure]
        if kind == BUILD:
            # A `conftest.py` or a compiler stops the run before the runner names anything.
            said = self.failure.message.strip().rpartition("\n")[2].removeprefix("E ").strip()
            return any(kind_of(case) == BUILD for case in failed) or (
                not failed and bool(said) and said in output
            )
        matched = any(map(self._is_it, self._completed(failed)))
        return matched or (kind == CRASH and self._dies_silently(report, output))

    def _is_it(self, case: Case) -> bool:
        assert case.failure
        wanted, failure = self.failure.signature, case.failure
        if not self._names_it(case):
            return False
        if wanted.kind in (CRASH, HANG):
            return failure.signature.kind == wanted.kind  # Where it is caught is a matter of chance.
        # Where its output cannot hold a character, pytest escapes the whole line.
        escaped = replace(wanted, statement=wanted.statement.encode("unicode-escape").decode())
        return any(each.matches(replace(failure.signature, test=wanted.test)) for each in (wanted, escaped))

    @abstractmethod
    def _completed(self, failed: Sequence[Case]) -> Sequence[Case]:
        """With what the source adds to their signatures."""

    @abstractmethod
    def _names_it(self, case: Case) -> bool: ...

    def _dies_silently(self, report: Report, output: str) -> bool:
        """By `os._exit`, `os.Exit` or a signal that nothing catches."""
        return False


def kind_of(case: Case) -> str:
    return case.failure.signature.kind if case.failure else ""
