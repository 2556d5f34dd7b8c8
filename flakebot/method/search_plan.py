"""The conditions in which a failure is sought, and how they share the time.

Each scope runs the test in the usual order, last, shuffled, and after a few random tests. The last finds a
polluter that other tests clean up after.

A search that finds nothing ends early only if the test reads no clock and starts no thread.
"""

import math
from dataclasses import dataclass

from flakebot.causes.amplify import loaded
from flakebot.causes.samples import readings
from flakebot.causes.windows import any_window
from flakebot.method.neighbours import likeliest_files
from flakebot.method.scopes import Scopes
from flakebot.model.condition import After, AfterAFew, Condition, InOrder, Shuffled, company
from flakebot.model.errors import CannotRun
from flakebot.model.interventions import SlowClock, WatchDraws
from flakebot.model.question import Replay
from flakebot.model.schedules import Schedule, Stagger
from flakebot.model.trial import Isolation, Order
from flakebot.trials.counting import AuditedCount, Controls

# A scope that takes no longer than this is searched at once.
CHEAP_SECONDS = 3.0
# The trials after which more would add little, for each minute of the budget. N of them rule out 4 in N.
SEEDS, REPEATS, PROCESSES, ORDERS, BLIND_PRESSURE = 20_000, 4000, 60, 100, 200
LONG_SCOPE, MOST_FILES = 8, 30


@dataclass
class Option:
    """A condition in which the failure may be found."""

    count: AuditedCount
    weight: float
    """Its share of the time."""
    amplifies: bool = True
    fresh: bool = False
    wait: float = 0.0
    """Dear trials wait, so that cheap ones have had their chance first."""
    blind: bool = False
    """Whether nothing that the test was seen to do speaks for it."""
    enough: float = math.inf
    """Its trials for each minute of the budget. Where races may be rare, no number is enough."""
    spent: float = 0.0

    @property
    def exhausted(self) -> bool:
        trials, counts = (
            self.count.trials,
            self.count.counts(isolation=Isolation.PROCESS if self.fresh else None),
        )
        enough = self.enough * max(trials.budget.total / 60, 1) if trials.can(WatchDraws) else math.inf
        return self.spent == math.inf or counts.runs >= enough

    @property
    def due(self) -> float:
        return self.wait + self.spent / self.weight


def choose_options(alone: AuditedCount, scopes: Scopes, replay: Replay) -> list[Option]:
    # With an unseeded generator, the likeliest way to a failure is one more seed.
    weight, enough = (8.0, SEEDS) if alone.draws_unseeded else (2.0, REPEATS)
    pressed = pressures(alone, scopes)
    calm = all(option.blind for option in pressed)
    options = [Option(alone, weight, amplifies=False, enough=enough if calm else math.inf)]
    if replay != Replay():
        options.insert(0, _replayed(alone, scopes, replay))
    options += [*_among_others(alone, scopes), *pressed]
    if alone.condition.isolation is not alone.trials.runner.isolations[-1]:
        # Only fresh processes vary the hash seed, and what happens as the tests are imported.
        blind = not (alone.startup.get("drew") or alone.startup.get("threads"))
        weight, most = (1.0, PROCESSES) if blind else (3.0, math.inf)
        options.append(Option(alone, weight, amplifies=False, fresh=True, blind=blind, enough=most))
    return options


def pressures(alone: AuditedCount, scopes: Scopes) -> list[Option]:
    """The likeliest to make a rare failure common comes last."""
    natural, runner = alone.trials.natural(), alone.trials.runner
    # Where tests run side by side, pressure on the suite finds more than pressure on one test.
    if scopes.costs and not runner.serial:
        natural = natural.plus(InOrder(scope=next(iter(scopes.costs))))
    weighted = [(condition, 0.3) for condition in runner.amplifiers(natural)]
    clocks, threads = _signs(alone)
    weighted.append((loaded(natural), 6.0 if clocks else 1.0))
    if threads and not clocks:
        weighted.append((natural.plus(Stagger()), 1.0))
    if threads and (window := any_window(alone.trials, alone.condition)):
        weighted.append((natural.plus(window), 2.0))
    blind = not (clocks or threads)
    enough = BLIND_PRESSURE if blind else math.inf
    return [
        Option(alone.successor(condition=c), weight, blind=blind, enough=enough) for c, weight in weighted
    ]


def _signs(alone: AuditedCount) -> tuple[bool, bool]:
    """Whether the test reads a clock, and whether it starts threads."""
    trials = alone.trials
    if trials.slow or not trials.can(SlowClock, Schedule):
        return False, False
    ran = trials.run(alone.condition.unbatched().plus(SlowClock(), Schedule()), 1, trials.budget.left / 10)
    threads = any(seen.get("threads") for seen in readings(ran, Schedule))
    return any(readings(ran, SlowClock)), threads


def _replayed(alone: AuditedCount, scopes: Scopes, replay: Replay) -> Option:
    """With the order and the seeds that CI's log shows."""
    trials = alone.trials
    seeds = trials.seeds(1, Isolation.PROCESS)[0]
    seeds = seeds._replace(test=seeds.test if replay.seed is None else replay.seed)
    seeds = seeds._replace(hash=seeds.hash if replay.hash_seed is None else replay.hash_seed)
    order = Order.LISTED if replay.before else Order.SUITE if replay.seed is None else Order.SHUFFLED
    scope = scopes.suite.condition.scope if scopes.suite and not replay.before else ()
    condition = trials.natural().plus(company(order, scope, replay.before))
    count = AuditedCount(trials, condition, cheapest=Isolation.FORK, controls=Controls(1), first=seeds)
    count.extend(1, limit=trials.budget.left / 4)
    return Option(count, 0.1, amplifies=order is not Order.SUITE, enough=ORDERS)


def _among_others(alone: AuditedCount, scopes: Scopes) -> list[Option]:
    options = [
        Option(alone.successor(condition=condition, cheapest=Isolation.FORK), weight)
        for scope in scopes.costs
        for condition, weight in _reordered(alone, scope)
    ]
    if scopes.suite and scopes.accompanied:
        weight = 0.15 if len(alone.trials.runner.isolations) > 1 else 1.0
        options.append(Option(scopes.suite, weight, amplifies=False))
    for option in options:
        option.wait = max(scopes.costs[option.count.condition.scope] - CHEAP_SECONDS, 0) / 2
        option.enough = ORDERS * (10 if option.count.condition.get(AfterAFew) else 1)
    return [*options, *_in_distant_files(alone, scopes)]


def _in_distant_files(alone: AuditedCount, scopes: Scopes) -> list[Option]:
    """Where the suite is too long to run whole, the test runs after one likely file at a time."""
    trials, checkout = alone.trials, alone.trials.checkout
    widest = trials.runner.scopes(trials.test, trials.source.changed)[-1]
    own = trials.test.partition("::")[0]
    if widest in scopes.costs or not own.endswith(".py"):
        return []
    covered = [path for scope in scopes.costs for path in scope]
    files = likeliest_files(checkout.tree / checkout.root, own, covered)
    conditions = [trials.natural().plus(After((file,), scope=(file,))) for file in files[:MOST_FILES]]
    return [
        Option(alone.successor(condition=each, cheapest=Isolation.FORK), 0.1, wait=(1 + rank) / 2, enough=1)
        for rank, each in enumerate(conditions)
    ]


def _reordered(alone: AuditedCount, scope: tuple[str, ...]) -> list[tuple[Condition, float]]:
    trials, runner = alone.trials, alone.trials.runner
    try:
        others = tuple(test for test in runner.tests(scope) if test != trials.test)
    except CannotRun:
        return []
    if not others:
        return []
    shuffled = trials.natural().plus(Shuffled(scope=scope)), 0.7
    if not runner.serial:
        return [shuffled]
    # Running last finds most polluters in one trial.
    last = trials.natural().plus(After(others, scope=scope)), 0.02
    short = trials.natural().plus(AfterAFew(scope=scope)), 0.7
    return [last, shuffled, short] if len(others) > LONG_SCOPE and trials.can(AfterAFew) else [last, shuffled]
