"""Running many tests in one trial, and what became of each."""

import math
import posixpath
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from flakebot.method.scan.orders import file_of
from flakebot.model.condition import Company, Condition, InOrder, Intervention
from flakebot.model.errors import CannotRun
from flakebot.model.interventions import WholeSuite
from flakebot.model.trial import Isolation, Outcome, Seeds, Trial
from flakebot.trials.budget import Budget
from flakebot.trials.limits import HANG_FACTOR, LATER_HANG_SECONDS
from flakebot.trials.source import Batch, Revision, TrialSource
from flakebot.trials.trials import Trials

# A test has hung after this share of the budget, within these bounds in seconds.
LIMIT_SHARE, SHORTEST_LIMIT, LONGEST_LIMIT = 1 / 12, 5.0, 120.0
# A fixture that many tests share gets so many times as long.
FIXTURE_PATIENCE = 4

Tests = tuple[str, ...]
Narrow = Callable[[list[str]], list[str]]


@dataclass(frozen=True, slots=True)
class Run:
    groups: tuple[Tests, ...]
    """Each has a process and seeds of its own, and runs in this order where the runner can."""
    under: tuple[Intervention, ...] = ()
    fresh: bool = False
    """Whether each group also imports for itself. If not, it is a fork."""
    turn: float = math.inf
    """Seconds after which no further group starts."""


@dataclass(frozen=True, slots=True)
class Sighting:
    """One test in one run."""

    test: str
    trial: Trial
    run: Run
    order: Tests
    place: int

    @property
    def before(self) -> Tests:
        return self.order[: self.place]


@dataclass(frozen=True, slots=True)
class Ran:
    sightings: list[Sighting]
    rest: tuple[Tests, ...]
    """What a crash, a hang or the end of the time left undone."""


class Suite:
    """The tests that are scanned. It learns how long they take, and any thread may use it."""

    def __init__(
        self,
        trials: Trials,
        selection: Sequence[str] = (),
        narrow: Narrow | None = None,
        limit_share: float = LIMIT_SHARE,
    ) -> None:
        """The tests that `narrow` picks have the rest of their files for company. Raises `CannotRun`."""
        self.trials, self._limit_share = trials, limit_share
        trials.show("collecting the tests")
        tests = trials.runner.tests(selection)
        self.startup = trials.budget.spent if trials.runner.serial else 0.0
        """About the seconds that a fresh process takes to start."""
        self.focus = frozenset(narrow(tests) if narrow else tests)
        """The tests that are asked about."""
        files = set(map(file_of, self.focus))
        self.tests: Tests = tuple(test for test in tests if file_of(test) in files)
        paths = (posixpath.normpath(name.strip().partition("::")[0]) for name in selection)
        self.scope = (tuple(paths) if trials.runner.serial else ()) or (".",)
        self.seconds: dict[str, float] = {}
        """The least that each test has taken. More than that went to fixtures that it shares."""
        self._slowest = 0.0

    @property
    def limit(self) -> float:
        """Seconds after which a test that was never seen to end has hung."""
        share = min(max(self.trials.budget.total * self._limit_share, SHORTEST_LIMIT), LONGEST_LIMIT)
        whole_binary = 1 if self.trials.runner.serial else 3
        return self.trials.source.profile.timeout or max(share * whole_binary, 3 * self._slowest)

    def condition(self, run: Run) -> Condition:
        isolation = Isolation.PROCESS if run.fresh else self.trials.unbatched
        return replace(self.trials.natural(), isolation=isolation).plus(InOrder(scope=self.scope), *run.under)

    def run(self, lane: TrialSource, run: Run, time: Budget, seeds: Sequence[Seeds] = ()) -> Ran:
        """`seeds` are for the first groups. The others get new ones."""
        condition = self.condition(run)
        seeds = [*seeds, *lane.dice.seeds(len(run.groups) - len(seeds), condition.isolation)]
        # A runner that cannot be told an order picks one test only as it does for a triage.
        together = self.trials.runner.serial or len(run.groups[0]) > 1
        way = self._together if together and self.trials.can(WholeSuite) else self._test_by_test
        ended = {trial.seeds: trial for trial in way(lane, run, condition, seeds, time)}
        sightings: list[Sighting] = []
        rest = []
        for group, own in zip(run.groups, seeds, strict=True):
            trial = ended.get(own) or Trial(Outcome.NOT_RUN, own)
            asked = set(group)
            parts = {test: part for test, part in _parts(trial, group) if test in asked}
            order = tuple(parts)
            sightings += (Sighting(test, parts[test], run, order, at) for at, test in enumerate(order))
            if trial.outcome is not Outcome.PASSED and (parts or own not in ended or not time.left):
                rest.append(tuple(test for test in group if test not in parts))
        self._learn(sightings, condition)
        return Ran(sightings, tuple(filter(None, rest)))

    def _together(
        self, lane: TrialSource, run: Run, condition: Condition, seeds: Sequence[Seeds], time: Budget
    ) -> list[Trial]:
        suite = WholeSuite({own.test: group for own, group in zip(seeds, run.groups, strict=True)})
        return self._batch(lane, "", run, condition.plus(suite), seeds, time)

    def _test_by_test(
        self, lane: TrialSource, run: Run, condition: Condition, seeds: Sequence[Seeds], time: Budget
    ) -> Iterator[Trial]:
        """For a runner that reports on one test at a time."""
        turn = time.part(run.turn)
        for group, own in zip(run.groups, seeds, strict=True):
            each = condition if len(group) > 1 else condition.without(Company)
            ran = [(test, self._batch(lane, test, run, each, [own], time)) for test in group if turn.left]
            if parts := tuple((test, trial) for test, trials in ran for trial in trials):
                yield Trial(Outcome.PASSED if len(parts) == len(group) else Outcome.NOT_RUN, own, parts=parts)

    def _batch(
        self,
        lane: TrialSource,
        test: str,
        run: Run,
        condition: Condition,
        seeds: Sequence[Seeds],
        time: Budget,
    ) -> list[Trial]:
        limit = self.limit
        if not lane.profile.timeout and all(test in self.seconds for group in run.groups for test in group):
            limit = min(limit, max(HANG_FACTOR * self._slowest, 2 * LATER_HANG_SECONDS))
        batch = Batch(
            test,
            [Revision.HEAD],
            condition,
            seeds,
            time.part(run.turn).ends,
            time.ends,
            time.ends,
            turn=1,
            timeout=lambda: limit * (1 + condition.load),
            on_trial=lambda _: False,
            on_tick=self.trials.tick,
            set_up_timeout=FIXTURE_PATIENCE * self.limit,
        )
        try:
            return lane.run(batch)[0] if time.left else []
        except CannotRun as error:
            if not run.under:
                raise
            # What a variation does to the runner itself must not end the scan.
            return [Trial(Outcome.NOT_RUN, own, note=str(error)) for own in seeds]

    def _learn(self, sightings: Sequence[Sighting], condition: Condition) -> None:
        for each in () if condition.load else sightings:
            if each.trial.outcome not in (Outcome.TIMED_OUT, Outcome.CRASHED):
                seconds = each.trial.seconds
                self.seconds[each.test] = min(self.seconds.get(each.test, seconds), seconds)
                self._slowest = max(self._slowest, seconds)


def _parts(trial: Trial, group: Tests) -> Sequence[tuple[str, Trial]]:
    """What keeps the runner from starting, such as a `conftest.py` that raises, fails every test."""
    if trial.parts or not (failure := trial.failure):
        return trial.parts
    return [
        (test, replace(trial, failure=replace(failure, signature=replace(failure.signature, test=test))))
        for test in group
    ]
