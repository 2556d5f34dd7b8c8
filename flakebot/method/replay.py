"""Running a test as CI did: after the same tests, and with the same seeds."""

from collections.abc import Sequence
from dataclasses import replace

from flakebot.causes.test_order import few_of
from flakebot.method.gate import FEWEST
from flakebot.method.scopes import CiOrder
from flakebot.model.condition import After, Condition, InOrder
from flakebot.model.failure import Signature
from flakebot.model.interventions import Resume
from flakebot.model.question import Replay
from flakebot.model.trial import Isolation, Seeds, Trial
from flakebot.trials.counting import AuditedCount
from flakebot.trials.counts import Counts
from flakebot.trials.source import Revision
from flakebot.trials.trials import Trials

# The first round has this many trials, or as many as take this long, but no fewer than the gate wants.
MOST_AT_FIRST, FIRST_SECONDS = 60, 2.0
# An order of this many tests or files is run once, and not over and over.
LONG_ORDER = 30
CERTAIN = 6


def in_ci_order(trials: Trials, replay: Replay) -> Condition:
    """Where CI's output shows no order, the usual one."""
    widest = trials.runner.scopes(trials.test, trials.source.changed)[-1]
    return trials.natural().plus(
        After(replay.before, scope=widest) if replay.before else InOrder(scope=widest)
    )


def as_in_ci(seeds: list[Seeds], replay: Replay, first: bool) -> list[Seeds]:
    """CI's hash seed for all, and its other seed for the first."""
    if replay.hash_seed is not None:
        seeds = [each._replace(hash=replay.hash_seed) for each in seeds]
    if replay.seed is not None and first:
        seeds = [seeds[0]._replace(test=replay.seed), *seeds[1:]]
    return seeds


def run_in_order(
    trials: Trials,
    revision: Revision,
    condition: Condition,
    seeds: Sequence[Seeds],
    seconds: float,
    start: Seeds | None = None,
) -> list[Trial]:
    """Where the runner can, the earlier tests run once for all the trials, from the seeds `start`."""
    if seeds and trials.can(Resume):
        solo = condition.solo or not is_dear(trials)  # Each job would run the earlier tests again.
        condition = replace(condition, isolation=Isolation.FORK, solo=solo).plus(
            Resume((start or seeds[0]).test)
        )
    return trials.run_on([revision], condition, seeds, seconds)[0]


def replay_order(
    alone: AuditedCount, signature: Signature | None, replay: Replay, seconds: float
) -> CiOrder | None:
    """For a long order. It runs once, and narrowing it down takes at most as long again."""
    trials = alone.trials
    if len(replay.before) < LONG_ORDER or replay.seconds_before > seconds or not trials.can(Resume):
        return None
    trials.show("running it after the tests that CI ran before it")
    condition = replace(in_ci_order(trials, replay), isolation=trials.unbatched, solo=True)
    seeds = as_in_ci(trials.seeds(first_round(trials), trials.unbatched), replay, first=True)
    ran = tuple(run_in_order(trials, trials.subject, condition, seeds, seconds))
    if not any(trial.ran for trial in ran):
        return None
    if not (failure := ran[0].failure) or (signature and not signature.matches(failure.signature)):
        return CiOrder(condition, ran)

    def fails(tests: Sequence[str], scope: tuple[str, ...] = condition.scope) -> bool:
        again = trials.run(condition.plus(After(tuple(tests), scope=scope)), seeds[:1], seconds)
        return Counts.of(again).tally(failure.signature).failures > 0

    if fails((), ()):  # It follows CI's seeds, and not its order.
        return CiOrder(condition, ran)
    trials.show("minimising the tests that ran before")
    before = ran[0].siblings
    culprits = () if fails(()) else tuple(few_of(before, trials, fails))
    few = After(culprits, scope=() if fails(culprits, ()) else condition.scope)
    count = alone.successor(condition=trials.natural().plus(few), cheapest=Isolation.FORK)
    count.extend(CERTAIN, limit=seconds)
    if count.tally(failure.signature).rate < 1:
        return CiOrder(condition, ran)
    # Where CI kept to the usual order, base keeps to its own: the change may have moved or removed a test.
    usual = trials.runner.tests(condition.scope)[: len(before) + 1] == [*before, trials.test]
    return CiOrder(condition.plus(InOrder(scope=condition.scope)) if usual else condition, ran, count)


def is_dear(trials: Trials) -> bool:
    """Whether the fewest trials that the gate wants take a good part of the budget."""
    return trials.slow or FEWEST * trials.slowest > trials.budget.total / 8


def first_round(trials: Trials) -> int:
    return max(min(MOST_AT_FIRST, int(FIRST_SECONDS / max(trials.slowest, 1e-3))), FEWEST)
