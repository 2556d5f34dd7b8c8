"""Running a test as CI does: after those that precede it, in the widest scope that time allows."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

from flakebot.method.change import may_be_inert
from flakebot.model.condition import Condition, InOrder
from flakebot.model.errors import CannotRun
from flakebot.model.failure import Signature
from flakebot.model.interventions import Resume
from flakebot.model.trial import Isolation, Outcome, Trial
from flakebot.trials.budget import Budget
from flakebot.trials.counting import AuditedCount
from flakebot.trials.trials import Trials

SHARE = 0.2
"""Of the budget."""
# A quick suite is run this often, but never for longer than this many seconds.
REPEATS, LONGEST_REPEATS = 30, 3.0
# A test that has failed this often alone, and never passed, needs no wider scope than one that it passes in.
ALWAYS = 6
# A start that takes more than this share of the budget is dear.
DEAR = 0.04


@dataclass(frozen=True, slots=True)
class CiOrder:
    """One run of the tests that CI ran first, with the trials that followed it. It is too dear to repeat."""

    condition: Condition
    trials: tuple[Trial, ...]
    narrowed: AuditedCount | None = None
    """After just those of the tests that make it fail every time, if some do."""


@dataclass(frozen=True, slots=True)
class Scopes:
    suite: AuditedCount | None = None
    """In the widest scope that was reached."""
    costs: dict[tuple[str, ...], float] = field(default_factory=dict)
    """The seconds that each of those scopes took, from the narrowest."""
    accompanied: bool = False
    """Whether another test runs or is imported first. If not, the test is as good as alone."""
    notes: tuple[str, ...] = ()
    ci_order: CiOrder | None = None

    @property
    def narrowed(self) -> AuditedCount | None:
        return self.ci_order.narrowed if self.ci_order else None


def widen(alone: AuditedCount, signature: Signature | None) -> Scopes:
    trials, suite, costs, explained = alone.trials, None, {}, False
    scopes = trials.runner.scopes(trials.test, trials.source.changed)
    time = trials.budget.part(max(trials.budget.total * SHARE, 3 * alone.pace))
    for scope in scopes:
        trials.show("running it as CI does")
        started = time.spent
        count = alone.successor(
            condition=trials.natural().plus(InOrder(scope=scope)), cheapest=Isolation.FORK
        )
        count.extend(2, limit=min(time.left, trials.budget.left * 0.6))
        if not count.tally().runs:
            break
        suite, costs[scope] = count, time.spent - started
        polluted = not count.tally(signature).passes and alone.tally().passes
        brittle = not count.tally().failures and alone.tally().runs >= ALWAYS and not alone.tally().passes
        explained = bool(polluted or brittle) or _left_to_the_comparison(alone, signature)
        # The next scope costs more than this one did.
        if explained or time.left < 1.5 * costs[scope]:
            break

    accompanied = suite is not None and _accompanied(suite, costs.values())
    if suite and suite.pace < 0.2 and (accompanied or not suite.tally().passes):
        suite.extend(REPEATS, 0.4, limit=LONGEST_REPEATS)
    if list(costs) == scopes or explained or (suite and suite.tally().failures):
        return Scopes(suite, costs, accompanied)
    far = suite.condition.words if suite else "alone"
    return Scopes(
        suite, costs, accompanied, (f"There was no time for the whole suite, so it ran only {far}.",)
    )


def _left_to_the_comparison(alone: AuditedCount, signature: Signature | None) -> bool:
    """Whether wider scopes are too dear to run twice, for a test that is already known to flake alone."""
    trials, tally = alone.trials, alone.tally(signature)
    compared = trials.base and trials.can(Resume) and not may_be_inert(trials.source.changed)
    return bool(compared and tally.failures and tally.passes) and trials.startup > DEAR * trials.budget.total


def passes_in_order(trials: Trials, time: Budget) -> bool:
    """Whether one trial passes after the tests that usually come first, in some scope."""
    unbatched = replace(trials.natural(), isolation=trials.unbatched)
    return any(
        trial.outcome is Outcome.PASSED
        for scope in trials.runner.scopes(trials.test, trials.source.changed)
        for trial in trials.run(unbatched.plus(InOrder(scope=scope)), 1, time.left)
    )


def _accompanied(suite: AuditedCount, costs: Collection[float]) -> bool:
    if max(costs) > 2 * min(costs) + 1:
        return True  # A wider scope took longer, and listing its tests can take as long again.
    runner = suite.trials.runner
    if not runner.serial:
        return True  # Its tests run side by side.
    try:
        tests = runner.tests(suite.condition.scope)
    except CannotRun:
        return True
    return tests[:1] != [suite.trials.test] or len({test.partition("::")[0] for test in tests}) > 1
