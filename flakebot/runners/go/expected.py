"""Recognising a failure in what a Go repro prints."""

import posixpath
import re
from collections.abc import Sequence

from flakebot.model.failure import BUILD
from flakebot.reports.format import located
from flakebot.reports.report import Case, Report
from flakebot.runners.go.format import GoFormat
from flakebot.runners.go.gotest import within
from flakebot.runners.repro_output import ExpectedFailure, kind_of


class ExpectedOfGo(ExpectedFailure):
    format = GoFormat()

    def _completed(self, failed: Sequence[Case]) -> Sequence[Case]:
        package = posixpath.dirname(self.failure.file) or "."
        return [located(case, case.test, self.source, package) for case in failed]

    def _names_it(self, case: Case) -> bool:
        name = self.failure.signature.test.rpartition("::")[2].replace(" ", "_")
        return not name.startswith(("Test", "Example", "Fuzz")) or within(case.name, name)

    def _dies_silently(self, report: Report, output: str) -> bool:
        named = any(case.name or kind_of(case) == BUILD for case in report.failures)
        return not named and not re.search(r"\.go:\d+:\d+: |^go: ", output, re.MULTILINE)
