"""The ways in which a scan runs the suite, and how they share the time."""

import itertools
import math
import random
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime

from flakebot.causes.amplify import loaded
from flakebot.method.scan.orders import by_file, neighbouring, within_files
from flakebot.method.scan.record import Record
from flakebot.method.scan.suite import Run, Suite, Tests
from flakebot.model.ambient import for_a_suite
from flakebot.model.condition import Condition, InOrder, Shuffled
from flakebot.model.interventions import SlowClock, WatchChecks, WatchDraws
from flakebot.model.second_run import SecondRun
from flakebot.model.trial import Isolation

# Where further runs add little. So many random orders show a polluter 19 times in 20 though 18 other tests
# clean up after it, and so many seeds a failure of one run in 65.
MOST_ORDERS, MOST_SEEDS = 60, 200
FEWEST_PROCESSES = 12
LOADED_RUNS, BURNERS = 3, 4
# Tests that each get a process are handed out so many at a time, for so many seconds.
HANDFUL, TURN = 25, 1.0

USUAL = "usual"


@dataclass(eq=False)
class Strand:
    """One way of running the tests."""

    name: str
    words: str
    runs: Iterator[Run]
    weight: float
    """Its share of the time."""
    hurried: bool = False
    """Whether slow tests sit out most of its runs."""
    after: "Strand | None" = None
    """The one that chooses its tests."""
    unfinished: deque[Run] = field(default_factory=deque)
    exhausted: bool = False
    began: int = 0
    running: list[float] = field(default_factory=list)
    """When each of the runs that are under way began."""
    spent: float = 0.0
    reached: Counter[str] = field(default_factory=Counter)

    @property
    def complete(self) -> bool:
        return self.exhausted and not self.unfinished and not self.running

    def due(self, now: float) -> tuple[float, int]:
        return (self.spent + sum(now - began for began in self.running)) / self.weight, len(self.running)


def plan(suite: Suite, record: Record) -> list[Strand]:
    """The likeliest to find something come first."""
    trials, tests = suite.trials, suite.tests
    focus = tuple(test for test in tests if test in suite.focus)
    dice = random.Random(trials.seeds(1, Isolation.PROCESS)[0].test)
    serial, company = trials.runner.serial, len(tests) > 1
    checks = (WatchChecks(),) if trials.can(WatchChecks) else ()
    twice = (SecondRun(),) if trials.can(SecondRun) else ()

    def orders(rows: Iterable[list[str]]) -> Iterator[Run]:
        return (Run((tuple(row),), checks) for row in itertools.islice(rows, MOST_ORDERS))

    def seeds() -> Iterator[Run]:
        for _ in range(MOST_SEEDS):
            noisy = record.margins.varying()
            yield Run((tuple(t for t in focus if record.histories[t].draws or t in noisy),), checks)

    def under_load() -> Iterator[Run]:
        waiting = tuple(test for test in focus if record.histories[test].waits or not watched)
        run = Run((waiting,), loaded(Condition(), BURNERS).interventions)
        yield from itertools.repeat(run, LOADED_RUNS)

    watched = trials.can(WatchDraws, SlowClock)
    watch = Strand("", "", iter([Run((focus,), (WatchDraws(), SlowClock(), *checks))] * watched), math.inf)
    alone = (
        Run(tuple((t,) for t in focus[at : at + HANDFUL]), twice, turn=TURN)
        for at in range(0, len(focus), HANDFUL)
    )
    files = (
        Run((tuple(own),), (InOrder(scope=(file,)),), fresh=True) for file, own in by_file(focus).items()
    )
    several = serial and len(by_file(tests)) > 1
    strands = [
        serial and company and Strand("reversed", "in reverse order", iter([Run((tests[::-1],))]), math.inf),
        usual(suite),
        Strand("alone", "each alone" + ", and then a second time" * bool(twice), alone, 2),
        serial
        and company
        and Strand(
            "within-files", "in other orders within their files", orders(within_files(tests, dice)), 2, True
        ),
        not serial and company and Strand("shuffled", "shuffled", _shuffles(suite), 3),
        Strand(
            "processes",
            "in fresh processes, with other hash seeds and surroundings",
            _processes(suite, focus),
            2,
            True,
        ),
        several
        and Strand(
            "across-files", "in orders that mix the files", orders(neighbouring(tests, dice)), 1.5, True
        ),
        watch,
        watched and Strand("seeds", "with more seeds, if they draw at random", seeds(), 1.5, True, watch),
        bool(twice)
        and Strand("second-run", "each twice, in the usual order", iter([Run((focus,), twice)]), 1),
        Strand(
            "load", "under load" + ", if they read a clock or wait" * watched, under_load(), 0.5, True, watch
        ),
        several and Strand("files", "with only their own file imported", files, 0.5),
    ]
    return [strand for strand in strands if isinstance(strand, Strand)]


def usual(suite: Suite) -> Strand:
    return Strand(USUAL, "in the usual order", iter([Run((suite.tests,))]), math.inf)


def _shuffles(suite: Suite) -> Iterator[Run]:
    """Where tests run side by side, their number matters as much as their order."""
    shuffled = Condition().plus(Shuffled(scope=suite.scope))
    conditions = itertools.cycle([shuffled, *suite.trials.runner.amplifiers(shuffled)])
    return (Run((suite.tests,), each.interventions) for each in itertools.islice(conditions, MOST_SEEDS))


def _processes(suite: Suite, tests: Tests) -> Iterator[Run]:
    variations = for_a_suite(datetime.now(UTC))
    varied = [tuple(each for each in variation if suite.trials.can(type(each))) for variation in variations]
    return (Run((tests,), each, fresh=True) for each in [*varied, *[()] * (FEWEST_PROCESSES - len(varied))])
