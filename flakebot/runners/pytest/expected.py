"""Recognising a failure in what a pytest repro prints."""

import re
from collections.abc import Sequence

from flakebot.model.trial import Order
from flakebot.reports.format import ProjectFiles
from flakebot.reports.report import Case, Report
from flakebot.runners.pytest.format import PytestFormat
from flakebot.runners.pytest.ids import function_of
from flakebot.runners.repro_output import ExpectedFailure

PYTEST_OUTPUT = "--tb=auto -rfE --verbosity=1"
"""Options that undo a project's terser ones, and change nothing else."""


class ExpectedOfPytest(ExpectedFailure):
    format = PytestFormat()

    def _completed(self, failed: Sequence[Case]) -> Sequence[Case]:
        files = ProjectFiles([self.failure.signature.test.partition("::")[0]], ".", self.source)
        return list(map(self.format.resolver(Report(tuple(failed)), files), failed))

    def _names_it(self, case: Case) -> bool:
        test = self.failure.signature.test
        # A parameter's id may change with each collection.
        alone = self.condition.order is not Order.SUITE and case.test not in self.condition.siblings
        return case.test == test or (alone and function_of(case.test) == function_of(test))

    def _dies_silently(self, report: Report, output: str) -> bool:
        name = re.escape(function_of(self.failure.signature.test).rpartition("::")[2])
        return bool(re.search(rf"::{name}(?:\[.*\])? (?:Killed)?\s*\Z", output))
