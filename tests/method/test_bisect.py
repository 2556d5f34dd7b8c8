"""The search for the first bad commit, on simulated histories. `benchmarks/bisect_errors.py` runs more."""

import pytest

from benchmarks.bisect_errors import HISTORIES, answers
from flakebot.model.bisection import Onset
from tests.support.simulated_history import bisect
from tests.support.simulation import Commit, SimulatedRunner


def history(steps, commits=200, **traits):
    """`steps` has the rate from each of some commits on, or None where set-up fails."""
    rates = (steps[max(step for step in steps if step <= n)] for n in range(commits))
    return [None if rate is None else Commit(rate, **traits) for rate in rates]


def candidates(result):
    return sorted(int(each.commit.sha) for each in result.bisection.candidates)


@pytest.mark.parametrize("name", HISTORIES)
def test_no_wrong_commit_is_named(name):
    """`python -m benchmarks.bisect_errors` runs enough of these to measure the bound of 1 in 100."""
    seen = answers(name, times=4)
    assert not seen["wrong"] and (seen["right"] >= 3 or "short" in name), seen


@pytest.mark.parametrize(
    ("steps", "culprit"),
    [
        ({0: 0, 1: 0.1}, 1),
        ({0: 0.01, 199: 0.2}, 199),
        ({0: 0, 61: 1}, 61),
        ({0: 0, 40: 0.4, 120: 0.1}, 40),
        ({0: 0, 40: 0.02, 120: 0.3}, 120),
        ({0: 0, 80: None, 131: 0, 150: 0.1}, 150),
        ({0: 0, 80: 1, 131: 0, 150: 0.1}, 150),
    ],
    ids=["first", "last", "always fails", "half fixed", "two rises", "no build", "broken for a while"],
)
def test_the_commit_is_named_with_the_counts_beside_it(steps, culprit):
    result = bisect(history(steps))
    assert result.first_bad == str(culprit) and result.bisection.probability > 0.95 and not result.blocks
    assert result.bisection.before.sha == str(culprit - 1) and result.head.rate > 2 * result.base.rate


def test_with_no_good_commit_it_goes_back_only_about_twice_as_far_as_it_must():
    result = bisect(history({0: 0.2, 300: 0, 960: 0.2}, 1000), good=False)
    assert result.first_bad == "960" and min(int(each.commit.sha) for each in result.bisection.visits) > 900


def test_commits_that_cannot_be_tried_share_the_blame():
    result = bisect(history({0: 0, 59: None, 61: 0.1}))
    assert (result.bisection.onset, result.first_bad, candidates(result)) == (
        Onset.ONE_OF,
        None,
        [59, 60, 61],
    )
    assert [each.probability for each in result.bisection.candidates] == pytest.approx([1 / 3] * 3, abs=0.01)


@pytest.mark.parametrize("good", [True, False])
def test_a_test_that_always_was_flaky_blames_nobody(good):
    result = bisect(history({0: 0.1}), good=good)
    assert (result.bisection.onset, result.bisection.before.sha) == (Onset.ALWAYS, "0") and not result.blocks


def test_old_commits_that_do_not_build_end_the_search_soon():
    result = bisect(history({0: None, 131: 0.1}), good=False)
    assert (result.bisection.onset, result.bisection.before.sha) == (Onset.OUT_OF_REACH, "131")
    assert "the installer failed" in result.reason and len(result.bisection.visits) < 25


def test_a_commit_that_only_changes_the_kind_of_error_is_innocent():
    assert bisect([Commit(raises=0.1)] * 20 + [Commit(0.1)] * 20).bisection.onset is Onset.ALWAYS


def test_with_too_little_time_the_commits_in_question_are_listed():
    result = bisect(history({0: 0, 13: 0.3}, 20, seconds=1), budget=45)
    assert result.bisection.onset is Onset.UNSETTLED and 13 in candidates(result) and result.blocks


def test_a_test_that_never_fails_is_not_bisected():
    assert bisect(history({0: 0}), budget=2).bisection.onset is Onset.NOT_REPRODUCED


def test_replayed_seeds_speed_up_a_slow_test_and_do_not_blame_a_shift_of_the_stream(monkeypatch):
    slow = history({0: 0, 61: 0.2}, seconds=1)
    unseeded = sum(bisect(slow, seed, 900).seconds for seed in range(5))
    monkeypatch.setattr(SimulatedRunner, "seeded", True)
    assert sum(bisect(slow, seed, 900).seconds for seed in range(5)) < 0.8 * unseeded

    shifted = [Commit(0.2 * (n >= 61), seconds=1, stream=n // 100) for n in range(200)]
    named = [bisect(shifted, seed, 900).first_bad for seed in range(5)]
    assert named.count("61") >= 4 and set(named) <= {"61", None}
