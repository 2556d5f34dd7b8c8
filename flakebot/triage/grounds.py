"""The conditions in which a failure is sought, and how they share the time."""

from dataclasses import dataclass, replace

from flakebot.causes.amplify import loaded
from flakebot.causes.inquiry import readings
from flakebot.model.errors import CannotRun
from flakebot.model.question import Replay
from flakebot.model.trial import Condition, Isolation, Order
from flakebot.soak.series import Controls, Series
from flakebot.triage.outward import Reach

# A scope that takes no longer than this is searched at once.
CHEAP_SECONDS = 3.0


@dataclass
class Ground:
    series: Series
    weight: float
    """Its share of the time."""
    amplifies: bool = True
    fresh: bool = False
    wait: float = 0.0
    """Dear trials wait, so that cheap ones have had their chance first."""
    spent: float = 0.0

    @property
    def due(self) -> float:
        return self.wait + self.spent / self.weight


def choose_grounds(alone: Series, reach: Reach, replay: Replay) -> list[Ground]:
    # With an unseeded generator, the likeliest way to a failure is one more seed.
    grounds = [Ground(alone, 8.0 if alone.draws_unseeded else 2.0, amplifies=False)]
    if replay != Replay():
        grounds.insert(0, _replayed(alone, reach, replay))
    grounds += [*_among_others(alone, reach), *pressures(alone, reach)]
    if alone.condition.isolation is not alone.bench.subject.runner.isolations[-1]:
        # Only fresh processes vary the hash seed, and what happens as the tests are imported.
        weight = 3.0 if alone.startup.get("drew") or alone.startup.get("threads") else 1.0
        grounds.append(Ground(alone, weight, amplifies=False, fresh=True))
    return grounds


def pressures(alone: Series, reach: Reach) -> list[Ground]:
    """The likeliest to make a rare failure common comes last."""
    natural, runner = alone.bench.natural(), alone.bench.subject.runner
    # Where tests run side by side, pressure on the suite finds more than pressure on one test.
    if reach.costs and "suite" not in runner.probes:
        natural = replace(natural, order=Order.SUITE, scope=next(iter(reach.costs)))
    weighted = [(condition, 0.3) for condition in runner.amplifiers(natural)]
    clocks, threads = _signs(alone)
    weighted.append((loaded(natural), 6.0 if clocks else 1.0))
    if threads and not clocks:
        weighted.append((natural.probed(schedule={"stagger": True}), 1.0))
    return [Ground(alone.successor(condition=condition), weight) for condition, weight in weighted]


def _signs(alone: Series) -> tuple[bool, bool]:
    """Whether the test reads a clock, and whether it starts threads."""
    bench = alone.bench
    if bench.slow or "patience" not in bench.subject.runner.probes:
        return False, False
    trials = bench.run(alone.condition.unbatched().probed(patience=1, schedule={}), 1, bench.left / 10)
    threads = any(seen.get("threads") for seen in readings(trials, "schedule"))
    return any(readings(trials, "patience")), threads


def _replayed(alone: Series, reach: Reach, replay: Replay) -> Ground:
    """With the order and the seeds that CI's log shows."""
    bench = alone.bench
    seeds = bench.lab.seeds(1, Isolation.PROCESS)[0]
    seeds = seeds._replace(test=seeds.test if replay.seed is None else replay.seed)
    seeds = seeds._replace(hash=seeds.hash if replay.hash_seed is None else replay.hash_seed)
    order = Order.LISTED if replay.before else Order.SUITE if replay.seed is None else Order.SHUFFLED
    scope = reach.suite.condition.scope if reach.suite and not replay.before else ()
    condition = replace(bench.natural(), order=order, siblings=replay.before, scope=scope)
    series = Series(bench, condition, cheapest=Isolation.FORK, controls=Controls(1), first=seeds)
    series.extend(1, limit=bench.left / 4)
    return Ground(series, 0.1, amplifies=order is not Order.SUITE)


def _among_others(alone: Series, reach: Reach) -> list[Ground]:
    grounds = [
        Ground(alone.successor(condition=condition, cheapest=Isolation.FORK), weight)
        for scope in reach.costs
        for condition, weight in _reordered(alone, scope)
    ]
    if reach.suite and reach.accompanied:
        weight = 0.15 if len(alone.bench.subject.runner.isolations) > 1 else 1.0
        grounds.append(Ground(reach.suite, weight, amplifies=False))
    for ground in grounds:
        ground.wait = max(reach.costs[ground.series.condition.scope] - CHEAP_SECONDS, 0) / 2
    return grounds


def _reordered(alone: Series, scope: tuple[str, ...]) -> list[tuple[Condition, float]]:
    bench, runner = alone.bench, alone.bench.subject.runner
    try:
        others = tuple(test for test in runner.tests(scope) if test != bench.test)
    except CannotRun:
        return []
    if not others:
        return []
    shuffled = replace(bench.natural(), order=Order.SHUFFLED, scope=scope), 0.7
    if "suite" not in runner.probes:
        return [shuffled]
    # Running last finds most polluters in one trial.
    return [(replace(bench.natural(), order=Order.LISTED, scope=scope, siblings=others), 0.02), shuffled]
