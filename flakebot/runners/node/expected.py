"""Recognising a failure in what a JavaScript repro prints."""

from collections.abc import Sequence
from dataclasses import replace

from flakebot.model.failure import HANG
from flakebot.reports.format import located
from flakebot.reports.report import Case, Report
from flakebot.runners.launcher import Finished
from flakebot.runners.node.format import NodeFormat
from flakebot.runners.node.ids import called, split_id, within
from flakebot.runners.repro_output import ExpectedFailure
from flakebot.runners.shell import TIMED_OUT


class ExpectedOfNode(ExpectedFailure):
    format = NodeFormat()

    def shown_by(self, finished: Finished) -> bool:
        if TIMED_OUT in finished.output:
            return self.failure.signature.kind == HANG
        return super().shown_by(finished)

    def _completed(self, failed: Sequence[Case]) -> Sequence[Case]:
        """A tool prints paths from its own package."""
        file = self.failure.file
        placed = (
            replace(c, failure=replace(c.failure, file=c.failure.file and file)) for c in failed if c.failure
        )
        return [located(case, case.test, self.source) for case in placed]

    def _names_it(self, case: Case) -> bool:
        name = split_id(self.failure.signature.test)[1]
        return within(name, case.name) or bool(called(name, [case.name]))

    def _dies_silently(self, report: Report, output: str) -> bool:
        return not any(case.name for case in report.failures)
