"""The pure parts of a scan: its orders, who sits out, and margins."""

import random
from itertools import pairwise, permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flakebot.method.scan.margins import Margins
from flakebot.method.scan.orders import by_file, neighbouring, within_files
from flakebot.method.scan.sweep import MOST_TURNS, turns
from flakebot.model.trial import Outcome, Seeds, Trial


@given(st.integers(2, 25), st.integers())
def test_each_item_comes_right_after_each_other_one(count, seed):
    orders = list(neighbouring(range(count), random.Random(seed)))
    assert len(orders) <= count + 1 and all(sorted(order) == list(range(count)) for order in orders)
    assert {pair for order in orders for pair in pairwise(order)} == set(permutations(range(count), 2))


@given(st.lists(st.integers(1, 7), max_size=5), st.integers())
def test_files_stay_together_and_all_their_pairs_are_covered(sizes, seed):
    tests = [f"{file}.py::{test}" for file, size in enumerate(sizes) for test in range(size)]
    orders = list(within_files(tests, random.Random(seed)))
    assert all(order == [test for own in by_file(order).values() for test in own] for order in orders)
    wanted = {pair for own in by_file(tests).values() for pair in permutations(own, 2)}
    assert wanted <= {pair for order in orders for pair in pairwise(order)}


@given(st.dictionaries(st.text(max_size=2), st.floats(0, 100)), st.floats(0.01, 100))
def test_only_slow_tests_sit_out_and_only_where_time_is_short(seconds, allowed):
    every = turns(seconds, allowed)
    by_speed = [every[test] for test in sorted(seconds, key=seconds.get)]
    assert by_speed == sorted(by_speed) and max(by_speed, default=1) <= MOST_TURNS
    assert set(by_speed[: len(by_speed) // 2]) <= {1}
    assert sum(seconds.values()) >= allowed * 0.999 or set(by_speed) <= {1}


@pytest.mark.parametrize(
    ("errors", "near"),
    [
        ([0.1, 0.7], True),
        ([0.1, 0.3], False),
        ([0.9, 0.9], False),
        ([0.9, 0.901], False),
        ([0.9, 0.97], True),
    ],
)
def test_a_check_is_near_its_bound_if_its_error_varies_by_more_than_is_left(errors, near):
    margins = Margins()
    for error in errors:
        reading = {
            "parameter": "atol",
            "bound": 1.0,
            "error": error,
            "difference": error,
            "scale": 1,
            "epsilon": 0,
        }
        margins.add("test", Trial(Outcome.PASSED, Seeds(0, 0, 0), seen={"checks": {"a.py:1": reading}}))
    margins.add("test", Trial(Outcome.PASSED, Seeds(0, 0, 0), seen={"checks": {"a.py:1": "forged"}}))
    assert [(each.error, each.runs) for each in margins.near()] == [(max(errors), 2)] * near


@pytest.mark.parametrize(
    ("text", "near"), [("accuracy > 0.86", True), ("share > 0.86", False), ("elapsed", False)]
)
def test_a_floor_has_a_margin_if_it_is_one_for_a_score(text, near):
    margins = Margins()
    for value in (0.95, 0.87, 0.91):
        seen = {"thresholds": {"key": {"site": "a.py:1", "small": 0.86, "large": value, "text": text}}}
        margins.add("test", Trial(Outcome.PASSED, Seeds(0, 0, 0), seen=seen))
    assert [(each.parameter, each.error, each.bound) for each in margins.near()] == [
        ("floor", 0.87, 0.86)
    ] * near
