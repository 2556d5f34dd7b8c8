from flakebot.model.condition import After, Condition
from flakebot.model.trial import Isolation

TESTS = """
import random
def test_draws(): random.random()
def test_seeds(): random.seed(0)
def test_it(): raise ValueError(random.random())
"""
TEST, FORK = "test_it.py::test_it", Condition(Isolation.FORK)


def test_draws_are_replayed_alone_unless_an_earlier_test_seeded_them(project):
    made = project({"test_it.py": TESTS})
    moved, seeded = (
        made.trial(TEST, FORK.plus(After((f"test_it.py::test_{n}",)))) for n in ("draws", "seeds")
    )
    assert made.trial(TEST, FORK, seeds=[moved.own_seeds]).failure == moved.failure
    assert not seeded.own_seeds.states
