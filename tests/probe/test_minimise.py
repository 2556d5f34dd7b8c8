import random

import pytest

from flakebot.probe.minimise import minimise


@pytest.mark.parametrize("seed", range(30))
def test_it_finds_just_the_items_that_are_needed_in_their_order(seed):
    dice = random.Random(seed)
    items = list(range(dice.randint(1, 200)))
    needed = sorted(dice.sample(items, dice.randint(1, min(len(items), 20))))

    def enough(some):
        assert list(some) == sorted(some)
        return set(needed) <= set(some)

    assert minimise(items, enough) == needed


@pytest.mark.parametrize("culprit", [0, 1, 499, 500, 999])
def test_one_culprit_costs_one_pass_over_the_items(culprit):
    tried = []
    assert minimise(range(1000), lambda some: tried.extend(some) or culprit in some) == [culprit]
    assert len(tried) <= 1005


def test_a_later_item_that_undoes_an_earlier_one_does_not_mislead_it():
    def enough(some):
        return [each for each in some if each in "PQc"][-1:] in (["P"], ["Q"])

    assert minimise("abPdcefQghijklmnopqr", enough) == ["Q"]
