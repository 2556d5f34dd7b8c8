"""A runner that builds test binaries once, and runs them directly."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from flakebot.model.failure import BUILD, Failure, Signature
from flakebot.model.interventions import WholeSuite
from flakebot.model.profile import Profile
from flakebot.model.trial import Order, Outcome, Seeds, Trial
from flakebot.reports.report import clip
from flakebot.runners.compiled.edits import edit_variables
from flakebot.runners.compiled.trial import BinaryTrials
from flakebot.runners.programs.builds import DoesNotBuild
from flakebot.runners.programs.runner import ProgramRunner
from flakebot.runners.programs.session import SessionStopped, ShellSession
from flakebot.runners.programs.worker import TrialSetting, failed
from flakebot.runners.protocol import Checkout


class CompiledRunner(ProgramRunner):
    def __init__(self, checkout: Checkout, profile: Profile) -> None:
        super().__init__(checkout, profile)
        self._shuffles: dict[tuple[str, ...], int] = {}
        """Each costs several runs to find, and a repro needs it too."""

    @abstractmethod
    def _trials(self, setting: TrialSetting) -> Iterator[BinaryTrials]:
        """One for each binary that has the request's test."""

    @abstractmethod
    def _members(self, session: ShellSession) -> Mapping[str, Mapping[str, str]]:
        """For the id of each binary as a whole, its tests' ids with their names in it."""

    def _prepare(self, setting: TrialSetting) -> Callable[[Seeds], Trial]:
        if suite := setting.request.condition.get(WholeSuite):
            return lambda seeds: self._run_many(setting, suite.orders[seeds.test], seeds)
        runs = list(self._trials(setting))

        def run_one(seeds: Seeds) -> Trial:
            env = edit_variables(setting.request.condition, seeds)
            trials = [run(seeds, env) for run in runs] or [Trial(Outcome.PASSED, seeds)]
            # One id may stand for a test in each of several binaries, and the worst of them counts.
            return min(trials, key=lambda t: (t.failure is None, t.outcome is not Outcome.NOT_RUN, not t.ran))

        return run_one

    def _run_many(self, setting: TrialSetting, tests: Sequence[str], seeds: Seeds) -> Trial:
        parts: dict[str, Trial] = {}
        asked = set(tests)
        for whole, members in self._members(setting.session).items():
            if not (names := {test: name for test, name in members.items() if test in asked}):
                continue
            condition = setting.request.condition.plus(WholeSuite({seeds.test: tuple(names.values())}))
            own = replace(setting, request=replace(setting.request, test=whole, condition=condition))
            try:
                ran = [part for binary in self._trials(own) for part in binary.each(names, seeds)]
            except DoesNotBuild as error:
                ran = [
                    (test, failed(Failure(Signature(test, BUILD), clip(str(error))), seeds, 0.0))
                    for test in names
                ]
            except SessionStopped:
                break
            parts.update((test, trial) for test, trial in ran if not (test in parts and parts[test].failure))
        outcome = Outcome.PASSED if len(parts) == len(asked) else Outcome.NOT_RUN
        return Trial(outcome, seeds, parts=tuple(parts.items()))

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
