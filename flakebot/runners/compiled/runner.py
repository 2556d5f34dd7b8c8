"""A runner that builds test binaries once, and runs them directly."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from flakebot.model.profile import Profile
from flakebot.model.trial import Order, Outcome, Seeds, Trial
from flakebot.runners.compiled.edits import edit_variables
from flakebot.runners.compiled.trial import BinaryTrials
from flakebot.runners.programs.runner import ProgramRunner
from flakebot.runners.programs.worker import TrialSetting
from flakebot.runners.protocol import Checkout


class CompiledRunner(ProgramRunner):
    def __init__(self, checkout: Checkout, profile: Profile) -> None:
        super().__init__(checkout, profile)
        self._shuffles: dict[tuple[str, ...], int] = {}
        """Each costs several runs to find, and a repro needs it too."""

    @abstractmethod
    def _trials(self, setting: TrialSetting) -> Iterator[BinaryTrials]:
        """One for each binary that has the request's test."""

    def _prepare(self, setting: TrialSetting) -> Callable[[Seeds], Trial]:
        runs = list(self._trials(setting))

        def run_one(seeds: Seeds) -> Trial:
            env = edit_variables(setting.request.condition, seeds)
            trials = [run(seeds, env) for run in runs] or [Trial(Outcome.PASSED, seeds)]
            # One id may stand for a test in each of several binaries, and the worst of them counts.
            return min(trials, key=lambda t: (t.failure is None, t.outcome is not Outcome.NOT_RUN, not t.ran))

        return run_one

    def _siblings_first(
        self, trials: BinaryTrials, key: tuple[str, ...], test: str, tests: Sequence[str]
    ) -> BinaryTrials:
        """Listed siblings must run before the test, wherever it stands in the binary's own order."""
        if (
            trials.setting.request.condition.order is not Order.LISTED
            or not test
            or list(tests[-1:]) in ([], [test])
        ):
            return trials
        if key not in self._shuffles:
            self._shuffles[key] = trials.shuffle_that_ends_with(test, len(tests) - 1)
        return replace(trials, shuffle=self._shuffles[key])
