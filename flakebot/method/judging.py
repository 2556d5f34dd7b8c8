"""Whether the change is at fault: a comparison where the failure was found, and one in CI's order.

A failure that needed load is compared at the lightest load that shows it, because enough load fails any
timeout and would hide a slowdown.
"""

from dataclasses import replace

from flakebot.method.ci_order import ci_condition, compare_in_order
from flakebot.method.comparison import Comparison, compare
from flakebot.method.excuse import Circumstances, Judged
from flakebot.method.search import Reproduction, Search
from flakebot.method.verdict import Counted, Decision
from flakebot.model.condition import Condition
from flakebot.model.result import Verdict
from flakebot.model.trial import Order, Outcome, Tally


def judge_change(
    circumstances: Circumstances, search: Search, found: Reproduction, narrowed: Condition
) -> Judged:
    """`narrowed` is the least that the failure needs of the condition that it was found under."""
    # As CI runs it, each commit has its own order. Only an order that we chose is the same for both.
    condition = found.count.condition if found.as_ci is None else narrowed
    comparison = _compare(circumstances, search, found, condition)
    # A few tests of head's usual order say nothing of what base's own order does.
    stands_in = comparison.decision.verdict.blames and search.scopes.narrowed and found.as_ci is None
    if comparison.decision.verdict.blocks and not stands_in:
        return Judged(comparison, None, found.as_ci)
    in_order = check_ci_order(circumstances, search, comparison)
    if in_order and (in_order.decision.verdict.blames or (stands_in and in_order.pairs.enough)):
        return Judged(in_order, in_order, None)
    return Judged(comparison, in_order, found.as_ci)


def check_ci_order(circumstances: Circumstances, search: Search, earlier: Comparison) -> Comparison | None:
    trials, replay = circumstances.trials, circumstances.question.replay
    if not trials.base or circumstances.inert():
        return None
    condition = ci_condition(trials, replay, search.scopes, earlier.condition)
    if condition is None:
        return None
    condition = replace(condition, solo=earlier.condition.solo)
    return compare_in_order(trials, condition, replay, earlier, search.scopes.ci_order)


def _compare(
    circumstances: Circumstances, search: Search, found: Reproduction, condition: Condition
) -> Comparison:
    trials, question, why_new = circumstances.trials, circumstances.question, circumstances.first.why_new
    searched, amplified = found.count.counts(), found.as_ci is not None
    # A new test that is expected to fail records a fault, and does not bring one.
    expected = question.signature is None and searched.failing[found.signature][0].xfailed
    first = circumstances.first.base
    in_other_orders = question.replay.drawn_order and search.alone.tally().passes > 0
    known = Counted(
        Tally(),
        None,
        head_passes=amplified or bool(searched.passing) or question.passed_on_same_tree or in_other_orders,
        base_passes=first is not None and first.outcome is Outcome.PASSED and condition.order is Order.ALONE,
        known_on_base=question.in_history and question.signature is not None,
        new_test=bool(why_new) and not expected,
        why_new=why_new,
    )
    base = None if why_new else trials.base
    more = not amplified and ci_condition(trials, question.replay, search.scopes, condition) is not None
    comparison = compare(found, condition, base, known, circumstances.inert, more)
    if not comparison.pairs.head.runs:  # The search's trials are all that there are.
        comparison = replace(comparison, pairs=replace(comparison.pairs, head=searched))

    suite = search.scopes.suite
    if base and suite and comparison.decision.verdict is Verdict.BROKEN and condition.order is Order.ALONE:
        # Base may pass after an earlier test that the change took away.
        (in_suite,) = trials.run_on([base], suite.condition, 2)
        if any(trial.outcome is Outcome.PASSED for trial in in_suite):
            comparison = compare(
                replace(found, count=suite), suite.condition, base, known, circumstances.inert
            )

    if comparison.decision.verdict is Verdict.BROKEN and base and search.survey.contested:
        time = trials.budget.part(trials.budget.left / 3)
        if other := search.survey.only_base_passes(searched.failing[found.signature][0], time):
            elsewhere = Reproduction(other.count, other.signature)
            comparison = compare(elsewhere, other.count.condition, base, known, circumstances.inert)

    base_passes = comparison.pairs.base and comparison.pairs.base.passing
    if trials.base and not base_passes and comparison.decision.verdict.blames and circumstances.flaws():
        # A base that never passes here is no witness against the change.
        reason = "It fails on head, and base could not be run as itself."
        return replace(comparison, decision=Decision(Verdict.INCONCLUSIVE, reason, True))
    return comparison
