"""The promised error rates, from the real method on seeded, simulated tests.

`benchmarks/gate.py` measures the same on more runs.
"""

import re
from collections import Counter

import pytest

from flakebot.model.failure import Signature
from flakebot.model.question import Question, Replay
from tests.support.simulation import EARLIER, TEST, Commit, prove, triage, verdicts

QUICK, SLOW = 0.001, 2.0
SEEDED, UNSEEDED = 0, None
NOTE = ("README.md",)


def excused(found):
    return found["flake"] + found["broken"]


@pytest.mark.parametrize("seconds", [QUICK, SLOW])
@pytest.mark.parametrize("stream", [SEEDED, UNSEEDED])
def test_a_rise_from_2_to_20_percent_is_excused_at_most_once_in_100(seconds, stream):
    head, base = (Commit(rate, seconds=seconds, stream=stream) for rate in (0.2, 0.02))
    found = verdicts(head, base, 100)
    assert excused(found) <= 1
    assert seconds == SLOW or found["new-flake"] >= 98


@pytest.mark.parametrize("seconds", [QUICK, SLOW])
def test_a_new_failure_in_one_run_in_five_is_excused_at_most_once_in_100(seconds):
    assert (
        excused(verdicts(Commit(0.2, raises=0.25, seconds=seconds), Commit(0.2, seconds=seconds), 100)) <= 1
    )


@pytest.mark.parametrize(
    ("commit", "changed"),
    [
        (Commit(0.05), ("setup.py",)),
        (Commit(0.5, stream=UNSEEDED), ("setup.py",)),
        (Commit(0.2, seconds=SLOW), ("setup.py",)),
        (Commit(0.2, seconds=SLOW, stream=UNSEEDED), NOTE),
        (Commit(0.3, skips=0.6, stream=UNSEEDED), ("setup.py",)),
        (Commit(hangs=0.3), NOTE),
        (Commit(0.1, polluted=0.1), ("setup.py",)),
        (Commit(0.2, polluted=0.2, seconds=SLOW), ("setup.py",)),
    ],
    ids=str,
)
def test_a_plain_flake_is_excused_and_never_blamed(commit, changed):
    found = verdicts(commit, commit, 40, changed=changed)
    assert found["flake"] >= (36 if commit.seconds == SLOW and commit.polluted else 39)
    assert not found["new-flake"] + found["regression"]


def test_a_slow_flake_that_fails_at_first_is_not_called_broken():
    commit = Commit(0.6, seconds=SLOW)
    assert set(verdicts(commit, commit, 40, changed=NOTE)) == {"flake"}


def test_a_change_that_only_shifts_the_random_stream_is_blamed_at_most_once_in_100():
    found = verdicts(Commit(0.2, stream=1), Commit(0.2), 100)
    assert found["new-flake"] <= 1 and found["flake"] >= 95


def test_a_doubt_about_batches_does_not_take_the_budget():
    commit = Commit(0.2, stream=UNSEEDED)
    assert max(triage(commit, commit, seed).seconds for seed in range(20)) < 10


def test_a_regression_behind_a_flake_is_never_excused():
    assert set(verdicts(Commit(1), Commit(0.5), 20)) == {"regression"}


@pytest.mark.parametrize(("polluted", "verdict"), [(1, "regression"), (0.3, "new-flake")])
def test_a_flake_that_cis_order_makes_commoner_is_blamed(polluted, verdict):
    question = Question(TEST, replay=Replay((EARLIER,)))
    found = verdicts(Commit(0.03, polluted=polluted), Commit(0.03, polluted=0.03), 20, question=question)
    assert found[verdict] >= 19 and not excused(found)


def test_too_few_trials_block_and_name_a_budget_that_settles_it():
    commit = Commit(0.2, seconds=8)
    (gap,) = triage(commit, commit).gaps
    budget = int(re.search(r"--budget (\d+)", gap.remedy)[1])
    assert gap.requirement == "enough"
    assert triage(commit, commit, budget=budget).verdict == "flake"


@pytest.mark.parametrize("seconds", [6, 22, 40])
def test_a_slow_test_is_no_hang(seconds):
    result = triage(Commit(seconds=seconds), Commit(seconds=seconds))
    assert (result.verdict, result.failure) == ("not-reproduced", None)


def test_our_own_time_limit_excuses_nothing():
    for changed in NOTE, ("setup.py",):
        result = triage(Commit(hangs=1), Commit(hangs=1), budget=600, changed=changed)
        assert result.verdict == "inconclusive"
        assert "--timeout" in result.gaps[0].remedy


def test_history_excuses_what_is_not_reproduced_only_after_enough_trials():
    signature = Signature(TEST, "AssertionError")
    question = Question(TEST, signature, in_history=True, passed_on_same_tree=True)
    assert triage(Commit(seconds=0.2), Commit(seconds=0.2), question=question).verdict == "flake"
    assert triage(Commit(seconds=15), Commit(seconds=15), question=question).verdict == "not-reproduced"


def test_the_counts_in_a_reason_are_those_of_the_table():
    for seed in range(60):
        result = triage(Commit(0.2, seconds=SLOW, stream=UNSEEDED), Commit(0.02, seconds=SLOW), seed)
        assert set(re.findall(r"\d+/\d+", result.reason)) <= {str(result.head), str(result.base)}


@pytest.mark.parametrize(("rate", "seconds"), [(1 / 55, 0.3), (0.3, SLOW), (0.5, 6)])
def test_an_unfixed_test_is_called_fixed_at_most_once_in_20(rate, seconds):
    head, base = Commit(rate, seconds=seconds, stream=1), Commit(rate, seconds=seconds)
    assert Counter(prove(head, base, seed).verdict for seed in range(60))["fixed"] <= 3
