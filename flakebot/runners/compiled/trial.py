"""Running a test binary once."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from flakebot.model.condition import Condition
from flakebot.model.failure import CRASH, HANG, Failure, Signature
from flakebot.model.interventions import WholeSuite
from flakebot.model.trial import Order, Outcome, Seeds, Trial
from flakebot.reports.report import clip
from flakebot.reports.sites import Source
from flakebot.runners.programs.session import Program, ProgramResult
from flakebot.runners.programs.worker import TrialSetting


@dataclass(frozen=True, slots=True)
class BinaryTrials(ABC):
    setting: TrialSetting
    name: str
    """Empty when the binary as a whole is the test."""
    program: Program
    shuffle: int | None
    """The seed that makes listed siblings run first."""
    source: Source

    def __call__(self, seeds: Seeds, env: Mapping[str, str]) -> Trial:
        return self._judge(self._run(self._shuffle(seeds), env), seeds)

    def each(self, names: Mapping[str, str], seeds: Seeds) -> Iterator[tuple[str, Trial]]:
        """From one run, the trial of each test that it reached. `names` are the tests' in the binary."""
        ending, setting = self._run(self._shuffle(seeds), {}), self.setting
        for test, name in names.items():
            own = replace(
                self, name=name, setting=replace(setting, request=replace(setting.request, test=test))
            )
            if (trial := own._judge(ending, seeds)).outcome is not Outcome.NOT_RUN:
                yield test, trial

    def _shuffle(self, seeds: Seeds) -> int | None:
        return seeds.test if self.setting.request.condition.order is Order.SHUFFLED else self.shuffle

    def shuffle_that_ends_with(self, test: str, others: int) -> int:
        """Neither libtest nor Go takes an order, but both take a seed, and one in `others + 1` will do."""
        best = (-1, 0)
        for seed in range(1, min(8 * (others + 1), 100)):
            ran = self._order(self._run(seed, {}).output)
            best = max(best, (ran.index(test) if test in ran else -1, seed))
            if best[0] >= others:
                break
        return best[1]

    def _died_silently(self, ending: ProgramResult) -> Failure:
        request = self.setting.request
        if ending.status is None:
            return Failure(Signature(request.test, HANG), f"no result within {request.timeout:g} s")
        said = f"the binary ended with status {ending.status}\n{ending.output[-2000:]}"
        return Failure(Signature(request.test, CRASH), clip(said))

    @abstractmethod
    def _run(self, shuffle: int | None, env: Mapping[str, str]) -> ProgramResult: ...

    @abstractmethod
    def _judge(self, ending: ProgramResult, seeds: Seeds) -> Trial: ...

    @abstractmethod
    def _order(self, output: str) -> list[str]:
        """The tests, as they began."""


def chosen(condition: Condition) -> set[str] | None:
    """The names that a run of many tests is limited to."""
    suite = condition.get(WholeSuite)
    return {name for names in suite.orders.values() for name in names} if suite else None
