"""Comparing the commits as CI ran the test: after the tests that precede it, and with CI's seeds.

A test that flakes alone may fail far more often there, if the change makes an earlier test leave
something behind.
"""

from dataclasses import replace

from flakebot.method.comparison import LAST_SHARE, Comparison
from flakebot.method.gate import FEWEST, Pairs
from flakebot.method.replay import as_in_ci, first_round, in_ci_order, is_dear, run_in_order
from flakebot.method.scopes import CiOrder, Scopes
from flakebot.method.verdict import Counted, judge
from flakebot.model.condition import After, Condition, InOrder
from flakebot.model.interventions import Resume
from flakebot.model.question import Replay
from flakebot.model.result import Verdict
from flakebot.model.trial import Order
from flakebot.trials.counts import Counts
from flakebot.trials.source import Revision
from flakebot.trials.trials import Trials

# An order that is only a guess gets this share of the time that is left.
GUESS_SHARE = 0.6


def ci_condition(trials: Trials, replay: Replay, scopes: Scopes, compared: Condition) -> Condition | None:
    """None if trials under `compared` are as near to CI's as can be had."""
    whole = scopes.ci_order.condition if scopes.ci_order else in_ci_order(trials, replay)
    if replay.before:
        return whole
    pinned = replay.hash_seed is not None or replay.seed is not None
    # A slow test has no time to spare for a scope that may never end.
    scope = _affordable(trials, scopes, compared) if trials.slow and scopes.suite else whole.scope
    covered = compared.order is Order.SUITE and compared.scope == scope
    alone = not scopes.accompanied and scope in scopes.costs
    if (covered or alone or (trials.slow and not scopes.suite)) and not pinned:
        return None
    return trials.natural().plus(InOrder(scope=scope))


def _affordable(trials: Trials, scopes: Scopes, compared: Condition) -> tuple[str, ...]:
    """The widest scope that was reached. If each trial runs all of it, the widest that allows enough."""
    widest = list(scopes.costs)[-1]
    if trials.can(Resume) or compared.order is Order.SUITE:
        return widest
    fitting = [scope for scope, two in scopes.costs.items() if FEWEST * two / 2 < trials.budget.total]
    return fitting[-1] if fitting else widest


def compare_in_order(
    trials: Trials, condition: Condition, replay: Replay, earlier: Comparison, done: CiOrder | None = None
) -> Comparison:
    """Rounds go on until the gate has enough, two of them blame the change, or the time is up.

    `done` is head's first round, if the search has run it.
    """
    started, on_base = (
        trials.budget.spent,
        {*earlier.pairs.also_on_base, *(earlier.pairs.base or Counts()).failures},
    )
    needed = replay.before or not earlier.pairs.enough
    time = trials.budget.until(LAST_SHARE) if needed else trials.budget.part(trials.budget.left * GUESS_SHARE)
    size, waiting = first_round(trials), list(done.trials) if done else []
    dear = is_dear(trials)  # Then base runs only the seeds that fail on head.
    # Where a few tests are known to fail it every time, chance has no part, and one round may blame.
    head, other, blamed = Counts(), Counts(), int(bool(done and done.narrowed))

    def look() -> Comparison:
        pairs = Pairs(head, other, frozenset(on_base), trials.budget.spent - started, replayed=dear)
        known = Counted(head.tally(), None, head_passes=False, scheduled=head.shared != head.failures)
        wanted = next(iter(head.signatures(earlier.signature) or head.signatures()), earlier.signature)
        signature, decision = judge(pairs, wanted, known, last=False)
        return Comparison(replace(condition, isolation=trials.unbatched), signature, pairs, decision)

    while time.left > replay.seconds_before:
        trials.show("running it after the tests that precede it", head.tally(), other.tally())
        began, seeds = trials.budget.spent, [trial.seeds for trial in waiting]
        seeds = seeds or as_in_ci(trials.seeds(size, trials.unbatched), replay, first=not head.runs)
        ran, waiting = waiting or run_in_order(trials, trials.subject, condition, seeds, time.left), []
        if condition.scope and not any(trial.ran for trial in ran) and replay.before and ran:
            condition = condition.plus(After(replay.before))  # CI may not have collected the whole tree.
            continue
        earlier_head, head = head, head + Counts.of(ran)
        if not any(trial.ran for trial in ran) or look().pairs.enough:
            break
        wanted = [trial.seeds for trial in ran if trial.failure or not dear]
        replays = run_in_order(
            trials, Revision.BASE, condition, wanted, trials.budget.left * LAST_SHARE, seeds[0]
        )
        head, other = earlier_head + Counts.of(ran, replays), other + Counts.of(replays)
        comparison = look()
        worse = comparison.decision.verdict in (Verdict.REGRESSION, Verdict.NEW_FLAKE)
        # What the earlier tests leave behind may itself be a matter of chance, so they run a second time.
        blamed += worse
        if (
            (worse and blamed > 1)
            or (comparison.pairs.enough and not worse)
            or trials.budget.spent - began > time.left
        ):
            break
        size = size if worse else 2 * size
    return look()
