"""Seeded simulations of the stopping rules, with every planned look and a last one at the budget's end."""

from collections import Counter

import numpy as np
import pytest

from flakebot.model.result import Proof, Verdict
from flakebot.model.trial import Tally
from flakebot.triage.proof import judge
from flakebot.triage.verdict import Evidence, decide, looks


def counts(dice, rates, budget):
    """Yields each side's tally at each look, and whether it is the last."""
    tallies = [Tally() for _ in rates]
    for look in looks():
        more = min(look, budget) - tallies[0].runs
        tallies = [
            t + Tally(int(dice.binomial(more, rate)), more) for t, rate in zip(tallies, rates, strict=True)
        ]
        yield *tallies, look >= budget


def verdicts(head_rate, base_rate, budget, times, **known):
    dice, found = np.random.default_rng(1), Counter()
    for _ in range(times):
        for head, base, last in counts(dice, (head_rate, base_rate), budget):
            evidence = Evidence(head, base, 0, head_rate < 1, base.passes > 0, **known)
            decision = decide(evidence, last)
            if decision.final or last:
                found[decision.verdict] += 1 / times
                break
    return found


@pytest.mark.parametrize(("rate", "budget"), [(0.01, 3000), (0.05, 200), (0.2, 500), (0.5, 30), (0.9, 200)])
def test_equal_rates_are_called_a_new_flake_at_most_once_in_100(rate, budget):
    found = verdicts(rate, rate, budget, 600)
    assert found[Verdict.NEW_FLAKE] <= 0.01
    assert found[Verdict.FLAKE] > 0.85


@pytest.mark.parametrize("known", [{}, {"known_on_base": True}, {"scheduled": True}], ids=str)
def test_a_rise_from_2_to_20_percent_is_called_a_flake_at_most_once_in_100(known):
    found = verdicts(0.2, 0.02, 200, 1000, **known)
    assert found[Verdict.FLAKE] <= 0.01
    assert found[Verdict.NEW_FLAKE] > 0.98


def test_the_schedulers_slight_favour_for_one_process_blames_no_change():
    assert verdicts(0.25, 0.19, 1000, 300, scheduled=True)[Verdict.FLAKE] > 0.98


def test_a_regression_behind_a_flake_is_never_excused():
    assert set(verdicts(1, 0.5, 60, 200, known_on_base=True)) == {Verdict.REGRESSION}


@pytest.mark.parametrize(
    ("rate", "budget"), [(1 / 55, 47), (1 / 55, 330), (0.002, 3000), (0.3, 12), (0.5, 8)]
)
def test_an_unfixed_test_is_called_fixed_at_most_once_in_20(rate, budget):
    dice, fixed = np.random.default_rng(2), 0
    for _ in range(1000):
        for head, base, last in counts(dice, (rate, rate), budget):
            judgement = judge(base, head, last)
            if judgement.proof is not Proof.UNPROVEN or last:
                fixed += judgement.proof is Proof.FIXED
                break
    assert fixed <= 50
