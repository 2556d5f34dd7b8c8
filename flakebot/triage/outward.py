"""Running a test as CI does: after those that precede it, in the widest scope that time allows."""

from dataclasses import dataclass, field, replace

from flakebot.model.errors import CannotRun
from flakebot.model.failure import Signature
from flakebot.model.trial import Isolation, Order
from flakebot.soak.series import Series
from flakebot.triage.conditions import describe

SHARE = 0.2
"""Of the budget."""
# A quick suite is run this often, but never for longer than this many seconds.
REPEATS, LONGEST_REPEATS = 30, 3.0


@dataclass
class Reach:
    suite: Series | None = None
    """In the widest scope that was reached."""
    costs: dict[tuple[str, ...], float] = field(default_factory=dict)
    """The seconds that each of those scopes took, from the narrowest."""
    accompanied: bool = False
    """Whether another test runs or is imported first. If not, the test is as good as alone."""
    notes: list[str] = field(default_factory=list)


def go_outward(alone: Series, signature: Signature | None) -> Reach:
    bench, reach = alone.bench, Reach()
    scopes = bench.subject.runner.scopes(bench.test, bench.lab.changed)
    ends = bench.lab.clock() + max(bench.budget * SHARE, 3 * alone.pace)
    for scope in scopes:
        bench.show("running it as CI does")
        condition, started = replace(bench.natural(), order=Order.SUITE, scope=scope), bench.lab.clock()
        series = alone.successor(condition=condition, cheapest=Isolation.FORK)
        series.extend(2, limit=min(ends - started, bench.left * 0.6))
        if not series.tally().runs:
            break
        reach.suite, reach.costs[scope] = series, bench.lab.clock() - started
        explained = not series.tally(signature).passes and alone.tally().passes
        # The next scope costs more than this one did.
        if explained or ends - bench.lab.clock() < 1.5 * reach.costs[scope]:
            break

    if suite := reach.suite:
        reach.accompanied = _accompanied(suite)
        if suite.pace < 0.2 and (reach.accompanied or not suite.tally().passes):
            suite.extend(REPEATS, 0.4, limit=LONGEST_REPEATS)
    if list(reach.costs) != scopes and not (suite and suite.tally().failures):
        far = describe(suite.condition) if suite else "alone"
        reach.notes.append(f"There was no time for the whole suite, so it ran only {far}.")
    return reach


def _accompanied(suite: Series) -> bool:
    runner = suite.bench.subject.runner
    if "suite" not in runner.probes:
        return True  # Its tests run side by side.
    try:
        tests = runner.tests(suite.condition.scope)
    except CannotRun:
        return True
    return tests[:1] != [suite.bench.test] or len({test.partition("::")[0] for test in tests}) > 1
