import math
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from flakebot.model.trial import Tally
from flakebot.stats.compare import largest_rise, p_higher
from flakebot.stats.intervals import interval, runs_to_see

tallies = st.integers(1, 5000).flatmap(lambda n: st.builds(Tally, st.integers(0, n), st.just(n)))


@given(tallies)
def test_the_interval_is_clopper_pearson(tally):
    expected = stats.binomtest(tally.failures, tally.runs).proportion_ci(method="exact")
    assert interval(tally) == pytest.approx((expected.low, expected.high), abs=1e-7)


@pytest.mark.parametrize("runs", [5, 47, 200])
def test_intervals_cover_the_rate_at_least_95_times_in_100(runs):
    intervals = [interval(Tally(failures, runs)) for failures in range(runs + 1)]
    for rate in (0.001, 0.02, 0.1, 0.37, 0.5, 0.9):
        covering = [k for k, (low, high) in enumerate(intervals) if low <= rate <= high]
        assert stats.binom.pmf(covering, runs, rate).sum() >= 0.95


@given(tallies, tallies)
def test_the_comparison_is_fishers(first, second):
    table = [[first.failures, first.passes], [second.failures, second.passes]]
    expected = stats.fisher_exact(table, alternative="greater").pvalue
    assert p_higher(first, second) == pytest.approx(expected, rel=1e-6, abs=1e-9)


def test_a_soak_is_sized_to_fail_999_times_in_1000():
    runs = runs_to_see(1 / 55, 0.999)
    assert (54 / 55) ** runs <= 0.001 < (54 / 55) ** (runs - 1)


def test_the_largest_rise_seldom_understates_the_true_one():
    dice = random.Random(0)

    def tally(rate):
        return Tally(sum(dice.random() < rate for _ in range(200)), 200)

    assert sum(largest_rise(tally(0.2), tally(0.05)) < 4 for _ in range(300)) <= 6
    assert largest_rise(Tally(3, 100), Tally(0, 100)) == math.inf


def test_failures_that_share_their_seeds_bound_the_rise_sooner():
    tally = Tally(8, 10_000)
    assert largest_rise(tally, tally, shared=8) < 2 < largest_rise(tally, tally)
