import random

from flakebot.causes.task_order import Step, deciding

STEPS = [Step(f"job({n})", 3, 1) for n in range(6)]


def trials(fails, seed):
    dice = random.Random(seed)
    orders = [dice.sample(STEPS, len(STEPS)) for _ in range(60)]
    failed = [fails(order, dice) for order in orders]
    return ([order for order, f in zip(orders, failed, strict=True) if f == side] for side in (True, False))


def test_the_pair_whose_order_decides_is_named_first():
    for seed in range(10):
        found = deciding(*trials(lambda order, _: order.index(STEPS[4]) < order.index(STEPS[1]), seed))
        assert found[0][:2] == (STEPS[4], STEPS[1])


def test_no_pair_is_named_when_failures_ignore_the_order():
    assert not any(deciding(*trials(lambda _, dice: dice.random() < 0.2, seed)) for seed in range(50))
