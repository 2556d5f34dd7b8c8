import random

import pytest

from flakebot.model.trial import Tally
from flakebot.stats.changepoint import Belief


def belief(counts, commits=101):
    tallies = [Tally(*counts.get(n, (0, 0))) for n in range(commits)]
    return Belief(tallies, [0.15, *[0.85 / (commits - 1)] * (commits - 1)])


def test_commits_that_no_count_tells_apart_share_the_belief():
    found = belief({40: (0, 500), 44: (50, 500), 100: (50, 500)})
    assert found.chances[41:45] == pytest.approx([0.25] * 4, abs=1e-3)
    low, high = found.rates(42)
    assert low < 0.002 and high == pytest.approx(0.1, rel=0.2)


def test_equal_counts_at_both_ends_blame_nobody():
    assert belief({0: (100, 2000), 100: (104, 2000)}).chances[0] > 0.99


def test_enough_trials_halfway_are_worth_one_bit_and_those_outside_nothing():
    bits = belief({20: (0, 500), 60: (250, 500), 100: (250, 500)}).information(64)
    assert bits.argmax() == 40 and bits[40] == pytest.approx(1, abs=0.01)
    assert max(bits[10], bits[80]) < 1e-6


def test_a_single_trial_of_a_rare_failure_is_best_spent_one_e_th_of_the_way():
    assert belief({0: (0, 2000), 100: (100, 2000)}).information(1).argmax() == 37


@pytest.mark.parametrize("counts", [{100: (0, 1)}, {0: (10**6, 10**6), 50: (0, 10**6), 100: (1, 10**6)}])
def test_counts_that_fit_no_answer_still_give_a_distribution(counts):
    assert belief(counts).chances.sum() == pytest.approx(1)


def test_a_belief_of_nine_in_ten_is_right_that_often():
    dice, right = random.Random(0), []
    for _ in range(400):
        culprit, low, high = dice.randrange(1, 6), dice.choice([0, 0.02]), dice.choice([0.1, 0.3])
        rates = [low if n < culprit else high for n in range(6)]
        counts = {n: (sum(dice.random() < rate for _ in range(50)), 50) for n, rate in enumerate(rates)}
        if (chances := belief(counts, 6).chances).max() > 0.9:
            right.append(chances.argmax() == culprit)
    assert len(right) > 150 and sum(right) > 0.95 * len(right)
