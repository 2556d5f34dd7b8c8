import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from flakebot.causes.measures import is_statistic
from flakebot.causes.message_bounds import find_bound
from flakebot.causes.tolerance import jumps
from flakebot.stats.scales import DOWN, UP, Offset, scale_for
from flakebot.stats.tails import fit_tail

DICE = np.random.default_rng(0)


def suggestion(values, bound, way):
    scale = scale_for(values, bound, way)
    tail = fit_tail(list(map(scale.error, values)), counted=type(scale) is Offset)
    return scale.rounded(tail.bound_for(1e-4))


@pytest.mark.parametrize("trials", [300, 3000])
@pytest.mark.parametrize(
    ("spread", "unit", "bound", "way", "widest"),
    [
        (stats.binom(200, 0.9), 1 / 200, 0.86, DOWN, 0.73),
        (stats.norm(1000, 2), 1, 1004, UP, 1018),
        (stats.norm(-200, 10), 1, -220, DOWN, -290),
        (stats.uniform(), 1, 0.05, DOWN, 1e-8),
        (stats.lognorm(4, scale=1e-9), 1, 1e-6, UP, 10),
    ],
    ids=["accuracy", "ceiling", "reward", "p-value", "final cost"],
)
def test_a_suggested_bound_is_safe_and_not_wasteful(spread, unit, bound, way, widest, trials):
    samples = ((spread.rvs(trials, random_state=seed) * unit).tolist() for seed in range(10))
    bounds = sorted(way * suggestion(values, bound, way) for values in samples)
    tightest = way * bounds[0] / unit
    assert (spread.sf(tightest) if way == UP else spread.cdf(tightest)) < 3 / trials
    middle = way * bounds[5] / unit
    assert (spread.sf(middle) if way == UP else spread.cdf(middle)) < 3e-4
    assert bounds[7] < way * widest


@given(
    st.lists(st.integers(-500, 500), min_size=1, max_size=30),
    st.integers(-500, 500),
    st.sampled_from([UP, DOWN]),
)
def test_every_value_is_in_a_bin_on_its_side_of_the_bound(values, bound, way):
    bins = Offset(0, way).histogram([value / 100 for value in values], bound / 100)
    past = [each for each in bins if way * ((each.low + each.high) / 2 - bound / 100) > 0]
    assert sum(each.count for each in bins) == len(values)
    assert sum(each.count for each in past) == sum(way * value > way * bound for value in values)


@pytest.mark.parametrize(
    ("usual", "rare", "bound", "way", "jump"),
    [
        (10 ** DICE.normal(-9, 3, 500), [], 1e-6, UP, False),
        (10 ** np.linspace(-19, -13, 12), [1e-7], 1e-8, UP, False),
        (10 ** DICE.normal(-11, 1, 500), [3.98] * 20, 1e-4, UP, True),
        (DICE.normal(0.9, 0.02, 500), [], 0.86, DOWN, False),
        (DICE.normal(0.95, 0.01, 500), [0.5] * 20, 0.86, DOWN, True),
    ],
    ids=["slow to converge", "in few trials", "a local minimum", "a noisy accuracy", "training collapses"],
)
def test_a_jump_is_told_from_a_tail(usual, rare, bound, way, jump):
    values = [*usual, *rare]
    within, beyond = (
        [v for v in values if way * v <= way * bound],
        [v for v in values if way * v > way * bound],
    )
    assert jumps(within, beyond, scale_for(values, bound, way)) == jump


@pytest.mark.parametrize(
    ("text", "values", "bound", "statistic"),
    [
        ("heads > 40", DICE.binomial(100, 0.5, 500), 40, True),
        ("mean > 4.8", DICE.normal(5, 0.1, 500), 4.8, True),
        ("result.pvalue > 0.05", DICE.random(500), 0.05, True),
        ("price > 1", DICE.uniform(0, 50, 500), 1, False),
        ("age >= 18", DICE.integers(15, 90, 500), 18, False),
        ("len(name) > 8", DICE.poisson(13, 500), 8, False),
        ("held_out > 0", DICE.binomial(12, 0.2, 500), 0, False),
    ],
)
def test_a_limit_is_told_from_an_allowance_for_noise(text, values, bound, statistic):
    assert is_statistic(values.tolist(), bound, DOWN, text, source_known=True) == statistic


def failures(check):
    dice = random.Random(0)
    return [value for value in (dice.gauss(1, 0.01) for _ in range(500)) if not check(value)]


@pytest.mark.parametrize(
    ("template", "source"),
    [
        ("error {off:.5f} exceeds 0.02", ""),
        ("mean_test.go:12: got {got}, want 1 ± 0.02", ""),
        ("assert_abs_diff_eq!(mean, 1.0, epsilon = 0.02)\n\n    left  = {got}\n    right = 1.0", ""),
        ("Max difference between 1 and {got} allowed is 0.02, but difference was {signed}", ""),
        ("{got} vs 1", 'assert!((mean - 1.0).abs() < 2e-2, "{} vs 1", mean);'),
        ("took {got} seconds\nstep 3: off by {off:.3e} (tol=2e-2)", ""),
    ],
)
def test_a_tolerance_is_read_from_messages(template, source):
    values = failures(lambda value: abs(value - 1) < 0.02)
    messages = [template.format(got=value, off=abs(value - 1), signed=1 - value) for value in values]
    found = find_bound(messages, source)
    assert (found.bound, found.way) == (0.02, UP)
    assert found.value(messages[0]) == pytest.approx(abs(values[0] - 1), rel=1e-3)


def test_a_floor_is_read_from_messages():
    found = find_bound([f"accuracy {value:.3f} is below 0.985" for value in failures(lambda v: v > 0.985)])
    assert (found.bound, found.way) == (0.985, DOWN)


@pytest.mark.parametrize(
    "template", ["error {:.4f} exceeds 1e-9", "got {:.4f}, want 1", "got {:.0f} of 3", "v1.{:.0f}"]
)
def test_failures_that_do_not_crowd_against_a_bound_have_none(template):
    assert find_bound([template.format(value) for value in failures(lambda v: v < 1.02)]) is None
