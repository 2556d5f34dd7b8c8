"""Recognising a failure in what a cargo repro prints."""

from collections.abc import Sequence

from flakebot.model.failure import HANG
from flakebot.reports.format import located
from flakebot.reports.report import Case
from flakebot.runners.cargo.format import CargoFormat
from flakebot.runners.launcher import Finished
from flakebot.runners.repro_output import ExpectedFailure
from flakebot.runners.shell import NOT_STARTED, TIMED_OUT


class ExpectedOfCargo(ExpectedFailure):
    format = CargoFormat()

    def shown_by(self, finished: Finished) -> bool:
        if finished.status and finished.status not in NOT_STARTED and TIMED_OUT in finished.output:
            return self.failure.signature.kind == HANG
        return super().shown_by(finished)

    def _completed(self, failed: Sequence[Case]) -> Sequence[Case]:
        return [located(case, case.test, self.source) for case in failed]

    def _names_it(self, case: Case) -> bool:
        test = self.failure.signature.test
        # With several threads, nothing names the test that a binary died in.
        return test.endswith(".rs") or case.name in ("", test.rpartition(" ")[2])
