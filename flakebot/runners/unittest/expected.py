"""Recognising a failure in what a unittest repro prints."""

import re
from collections.abc import Sequence

from flakebot.model.failure import CRASH, HANG
from flakebot.reports.format import ProjectFiles
from flakebot.reports.report import Case, Report
from flakebot.runners.launcher import Finished
from flakebot.runners.repro_output import ExpectedFailure
from flakebot.runners.unittest.format import UnittestFormat

ALARM = re.compile(r"Timeout \([\d:]+\)!\n")
ENDED = re.compile(r"^Ran \d+ test|^Traceback \(most|^usage: ", re.MULTILINE)


class ExpectedOfUnittest(ExpectedFailure):
    format = UnittestFormat()

    def shown_by(self, finished: Finished) -> bool:
        """Without `-v` nothing names a test that never ends, except its stack."""
        signature = self.failure.signature
        if signature.kind != HANG:
            return super().shown_by(finished)
        stack = ALARM.split(finished.output)[1:]
        return bool(finished.status and stack) and f" in {signature.function}" in stack[-1]

    def _completed(self, failed: Sequence[Case]) -> Sequence[Case]:
        files = ProjectFiles([self._file], ".", self.source)
        return list(map(self.format.resolver(Report(tuple(failed)), files), failed))

    def _names_it(self, case: Case) -> bool:
        test = self.failure.signature.test
        # The set-up of a class or a module fails for whichever of its tests was asked for.
        return case.test == test or (bool(case.name) and case.test.startswith(self._file))

    def _dies_silently(self, report: Report, output: str) -> bool:
        return self.failure.signature.kind == CRASH and not ENDED.search(output)

    @property
    def _file(self) -> str:
        return self.failure.signature.test.partition("::")[0]
