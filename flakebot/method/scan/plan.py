"""The ways in which a scan runs the suite, and how they share the time.

By their names in JSON:

- `reversed`, `usual`: these go first, and together put each pair of tests both ways round.
- `within-files`, `across-files`: orders that put each test right after each other one.
- `alone`, `second-run`: each test in a fork of its own, and each twice in the usual order.
- `files`: with only the test's own file imported.
- `surroundings`: another date, zone, locale, and order of files and rows, all at once from the first import.
- `hash-seeds`: fresh processes.
- `seeds`, `dates`, `load`: for tests that draw at random or whose checks vary, that read the clock, and that
  wait.
- `shuffled`: for runners whose tests run side by side, with varying numbers of threads.

A test that crashes or hangs is left out from then on, and the run goes on without it.
"""

import itertools
import random
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import TypeVar

from flakebot.causes.ambient.bench import Bench
from flakebot.causes.ambient.signs import Signs
from flakebot.causes.ambient.variations import Variations
from flakebot.causes.amplify import loaded
from flakebot.method.scan.margins import WATCHERS
from flakebot.method.scan.orders import by_file, neighbouring, within_files
from flakebot.method.scan.record import Record
from flakebot.method.scan.suite import Run, Suite, Tests
from flakebot.model import moments
from flakebot.model.ambient import Glance, for_a_suite
from flakebot.model.condition import Condition, InOrder, Intervention, Shuffled
from flakebot.model.interventions import RaceDetector, SlowClock, WatchDraws, WholeSuite
from flakebot.model.result import Cause
from flakebot.model.second_run import SecondRun
from flakebot.model.trial import Isolation

# Where further runs add little. So many orders show a polluter 19 times in 20 though 18 other tests clean up
# after it, and so many seeds show a failure of one run in 65 as surely.
MOST_ORDERS, MOST_SEEDS = 60, 200
# With those of the variations, enough to see both orders of two strings in a set.
HASH_SEEDS = 7
LOADED_RUNS, BURNERS = 3, 4
# Tests that each get a process are handed out so many at a time, for so many seconds.
HANDFUL, TURN = 25, 1.0

# Shares of the budget after which a run is cut, so that a suite that is too big still runs in several ways.
# The rest of the run then has another process, and no pair across the cut is covered.
STRETCH, LONG_STRETCH = 0.15, 0.35
# The weight of the two runs that come first.
FIRST = 4

USUAL = "usual"

Wanted = TypeVar("Wanted", bound=Intervention)


@dataclass(eq=False)
class Strand:
    """One way of running the tests."""

    name: str
    words: str
    runs: Iterator[Run]
    weight: float
    """Its share of the time."""
    hurried: bool = False
    """Whether slow tests sit out some of its runs."""
    after: "Strand | None" = None
    """The one that chooses its tests."""
    stretch: float = STRETCH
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

    def due(self, now: float, one_run: float) -> tuple[float, int]:
        """The next run is counted in, so that a light strand does not start with the heavy ones."""
        return (self.spent + sum(now - began for began in self.running) + one_run) / self.weight, len(
            self.running
        )


def plan(suite: Suite, record: Record) -> list[Strand]:
    """Among strands of one weight, the likeliest to find something comes first."""
    focus = tuple(test for test in suite.tests if test in suite.focus)
    first = [usual(suite)]
    if suite.trials.runner.serial and len(suite.tests) > 1:
        first.insert(
            0,
            Strand(
                "reversed", "in reverse order", iter([Run((suite.tests[::-1],))]), FIRST, stretch=LONG_STRETCH
            ),
        )
    watched = suite.trials.can(WatchDraws, SlowClock, Glance)
    rest = _watched(suite, record, focus) if watched else _unwatched(suite, focus)
    return [*first, *_orders(suite), *_apart(suite, focus), *_processes(suite, focus), *rest]


def usual(suite: Suite, stretch: float = LONG_STRETCH) -> Strand:
    return Strand(USUAL, "in the usual order", iter([Run((suite.tests,))]), FIRST, stretch=stretch)


def _orders(suite: Suite) -> Iterator[Strand]:
    tests, runner = suite.tests, suite.trials.runner
    if len(tests) < 2 or not suite.trials.can(WholeSuite):
        if not suite.trials.can(WatchDraws):
            yield Strand("seeds", "with more seeds", itertools.repeat(Run((tests,)), MOST_SEEDS), 3)
        return
    if not runner.serial:
        # Where tests run side by side, their number matters as much as their order.
        shuffled = Condition().plus(Shuffled(scope=suite.scope))
        # The race detector takes long to build, and finds failures of its own.
        threads = (each for each in runner.amplifiers(shuffled) if not each.get(RaceDetector))
        conditions = itertools.islice(itertools.cycle([shuffled, *threads]), MOST_SEEDS)
        yield Strand("shuffled", "shuffled", (Run((tests,), each.interventions) for each in conditions), 3)
        return

    def runs(orders: Iterable[list[str]]) -> Iterator[Run]:
        return (
            Run((tuple(order),), _if_able(suite, *WATCHERS))
            for order in itertools.islice(orders, MOST_ORDERS)
        )

    dice = random.Random(suite.trials.seeds(1, Isolation.PROCESS)[0].test)
    yield Strand(
        "within-files", "in other orders within their files", runs(within_files(tests, dice)), 3, hurried=True
    )
    if len(by_file(tests)) > 1:
        yield Strand(
            "across-files", "in orders that mix the files", runs(neighbouring(tests, dice)), 2, hurried=True
        )


def _apart(suite: Suite, tests: Tests) -> Iterator[Strand]:
    twice = _if_able(suite, SecondRun())
    handfuls = (tuple((test,) for test in tests[at : at + HANDFUL]) for at in range(0, len(tests), HANDFUL))
    words = "each alone" + ", and then a second time" * bool(twice)
    yield Strand("alone", words, (Run(groups, twice, turn=TURN) for groups in handfuls), 2)
    if twice:
        # Where fixtures make a process dear, this reaches the tests that the strand above does not.
        yield Strand("second-run", "each twice, in the usual order", iter([Run((tests,), twice)]), 1)
    if suite.trials.runner.serial and len(by_file(suite.tests)) > 1:
        runs = (
            Run((tuple(own),), (InOrder(scope=(file,)),), fresh=True) for file, own in by_file(tests).items()
        )
        yield Strand("files", "with only their own file imported", runs, 0.3)


def _processes(suite: Suite, tests: Tests) -> Iterator[Strand]:
    variations = [able for each in for_a_suite(datetime.now(UTC)) if (able := _if_able(suite, *each))]
    causes = dict.fromkeys(f"`{each.cause}`" for variation in variations for each in variation)
    runs = (Run((tests,), variation, fresh=True) for variation in variations)
    yield Strand("surroundings", f"with changes to {', '.join(causes)}", runs, 3)
    if suite.trials.unbatched is not Isolation.PROCESS:
        runs = (Run((tests,), fresh=True) for _ in range(HASH_SEEDS))
        yield Strand("hash-seeds", "with other hash seeds", runs, 0.7)


def _unwatched(suite: Suite, tests: Tests) -> Iterator[Strand]:
    """For a runner that cannot see into a test, so that all get what a few may need."""
    trials = suite.trials
    yield Strand("load", "under load", itertools.repeat(Run((tests,), _load()), LOADED_RUNS), 0.5)
    seeds = trials.seeds(1, Isolation.PROCESS)[0]
    variations = Bench(trials, trials.natural(), seeds, trials.budget, trials.subject).variations
    if dates := variations.at(*moments.likeliest(variations.now)):
        yield Strand("dates", "on other dates", (Run((tests,), each) for each in dates), 1)


def _watched(suite: Suite, record: Record, tests: Tests) -> Iterator[Strand]:
    """More seeds, dates and load are for the tests that one watched run shows to need them."""
    histories, checks = record.histories, _if_able(suite, *WATCHERS)

    def seeded() -> Iterator[Run]:
        for _ in range(MOST_SEEDS):
            noisy = record.margins.varying()
            yield Run((tuple(test for test in tests if histories[test].draws or test in noisy),), checks)

    def dated() -> Iterator[Run]:
        readers = tuple(test for test in tests if histories[test].clock_reads)
        reads = max((histories[test].clock_reads for test in readers), default=0)
        variations = Variations(Signs(True, {Cause.CLOCK: {}}, reads=reads), datetime.now(UTC))
        yield from (Run((readers,), each) for each in variations.likely_to_fail())

    def pressed() -> Iterator[Run]:
        yield from [Run((tuple(test for test in tests if histories[test].waits),), _load())] * LOADED_RUNS

    run = Run((tests,), (WatchDraws(), SlowClock(), Glance(), *checks))
    yield (watch := Strand("", "to see which draw at random or read a clock", iter([run]), 1.5))
    yield Strand("seeds", "with more seeds, as they draw at random", seeded(), 1.5, True, watch)
    yield Strand("dates", "on other dates, as they read the clock", dated(), 0.7, True, watch)
    yield Strand("load", "under load, as they wait or time something", pressed(), 0.25, True, watch)


def _load() -> tuple[Intervention, ...]:
    return loaded(Condition(), BURNERS).interventions


def _if_able(suite: Suite, *interventions: Wanted) -> tuple[Wanted, ...]:
    return tuple(each for each in interventions if suite.trials.can(type(each)))
