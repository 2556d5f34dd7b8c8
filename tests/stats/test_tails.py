import random

from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from flakebot.stats.tails import fit_tail, histogram, round_up


def test_the_bound_for_normal_noise_is_safe_and_not_wasteful():
    for seed in range(20):
        dice = random.Random(seed)
        tail = fit_tail([abs(dice.gauss(0, 1)) for _ in range(3000)])
        bound = tail.bound_for(1e-4)
        assert 2 * stats.norm.sf(bound) <= 1e-4
        assert bound < 7
        assert not tail.caveat


def test_a_tail_without_variance_is_not_trusted():
    dice = random.Random(0)
    assert "heavy" in fit_tail([abs(dice.gauss(0, 1) / dice.gauss(0, 1)) for _ in range(3000)]).caveat


def test_errors_that_are_mostly_zero_and_come_in_steps():
    errors = [0.0] * 900 + [2e-6] * 97 + [1e-4] * 3
    tail = fit_tail(errors)
    assert "3 distinct values" in tail.caveat
    assert not tail.estimates(1e-5) and 0.003 < tail.rate_above(1e-5) < 0.01
    assert tail.bound_for(1e-4) == 2e-4
    assert [each.count for each in histogram(errors, 1e-5) if each.count] == [900, 97, 3]


def test_a_forecast_from_few_trials_is_an_upper_limit():
    dice = random.Random(0)
    few, many = (fit_tail([abs(dice.gauss(0, 1)) for _ in range(trials)]) for trials in (100, 3000))
    assert not few.estimates(5) and 0.029 < few.rate_above(5) < 0.03
    assert few.estimates(0.5)
    assert many.estimates(5) and many.rate_above(5) < 1e-4


def test_a_few_trials_are_not_fitted():
    assert "fitted to 3 trials" in fit_tail([0.1, 0.2, 0.3]).caveat


@given(st.lists(st.just(0.0) | st.floats(1e-18, 1e6), min_size=1, max_size=50), st.floats(1e-12, 1e3))
def test_a_histogram_holds_every_error_on_the_right_side_of_the_bound(errors, bound):
    bins = histogram(errors, bound)
    assert sum(each.count for each in bins) == len(errors)
    beyond = sum(each.count for each in bins if each.high > bound * (1 + 1e-9))
    assert (
        sum(e > bound * (1 + 1e-6) for e in errors) <= beyond <= sum(e > bound * (1 - 1e-6) for e in errors)
    )
    assert len(bins) < 40


def test_one_edge_is_exactly_the_bound():
    """Or the bin that ends there would be drawn as failing. `0.05 * 6 / 6` is a little over 0.05."""
    assert 0.05 in [each.high for each in histogram([0.02, 0.03, 0.094], 0.05)]


@given(st.floats(1e-20, 1e20))
def test_rounding_up_adds_at_most_a_tenth(value):
    assert value * (1 - 1e-8) <= round_up(value) <= value * 1.1 * (1 + 1e-8)
