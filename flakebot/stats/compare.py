"""Comparing two failure rates."""

import math

from flakebot.model.trial import Tally
from flakebot.stats.intervals import log_choose, lower_bound, upper_bound


def p_higher(first: Tally, second: Tally) -> float:
    """Fisher's exact test: the chance, at equal rates, that `first` has this many of the failures or more."""
    if not first.runs or not second.runs:
        return 1.0
    failures, runs = first.failures + second.failures, first.runs + second.runs
    if not first.failures or not second.passes:
        return 1.0
    if first.rate < second.rate:  # The other tail is the short one.
        return 1 - p_higher(second + Tally(1, 0), first - Tally(1, 0))
    here, there = first.failures, second.failures
    term = math.exp(
        log_choose(first.runs, here) + log_choose(second.runs, there) - log_choose(runs, failures)
    )
    total = term
    while there and here < first.runs and term > total * 1e-12:
        term *= (first.runs - here) * there / ((here + 1) * (second.runs - there + 1))
        total += term
        here, there = here + 1, there - 1
    return min(total, 1.0)


def p_differ(first: Tally, second: Tally) -> float:
    """The smaller of the two one-sided tests."""
    return p_higher(first, second) if first.rate >= second.rate else p_higher(second, first)


def largest_rise(head: Tally, base: Tally, shared: int = 0, confidence: float = 0.99) -> float:
    """The largest ratio of head's rate to base's that the counts leave open.

    `shared` counts head's failures whose seeds failed on base too. Base fails at least as often as
    that share of head's failures, whatever else ties the two together.
    """
    if not base.failures:
        return math.inf
    share = upper_bound(Tally(head.failures, head.failures + base.failures), confidence)
    each = 1 - (1 - confidence) / 2
    bounds = [
        share / (1 - share) * base.runs / max(head.runs, 1),
        upper_bound(head, each) / lower_bound(base, each),
    ]
    if shared:
        bounds.append(1 / lower_bound(Tally(shared, head.failures), confidence))
    return min(bounds)


def is_below(tally: Tally, rate: float, odds: float = 110) -> bool:
    """Whether the true rate is below `rate`. However often it is asked, it is wrong at most once in `odds`.

    The evidence is a mixture of likelihood ratios, which Ville's inequality bounds at every size at once.
    """

    def log_ratio(lower: float) -> float:
        if tally.failures and not lower:
            return -math.inf
        failures = tally.failures and tally.failures * math.log(lower / rate)
        return failures + tally.passes * (math.log1p(-lower) - math.log1p(-rate))

    # Most of the weight is on no failure at all, which is then shown in hardly more trials than it must take.
    shares = {0.0: 0.7, 0.15: 0.15, 0.4: 0.1, 0.7: 0.05}
    return (
        sum(weight * math.exp(min(log_ratio(share * rate), 50)) for share, weight in shares.items()) >= odds
    )
