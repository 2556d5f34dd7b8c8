"""Tests whose ids change with each collection."""

import random
import re
import string
import uuid
from datetime import datetime

import pytest

from flakebot.model.condition import After, Condition, InOrder
from flakebot.model.interventions import WholeSuite
from flakebot.model.trial import Isolation, Seeds
from flakebot.runners.protocol import Recipe
from flakebot.runners.pytest.ids import FOLDER, compare

FUNCTION = "test_it.py::test_it"
NOW = 1_800_000_000.0
STALE = "0f8fad5b-d9cb-469f-a165-70867728950e"


def letters(dice, count):
    return "".join(dice.choices(string.ascii_lowercase + "_", k=count))


KINDS = {
    "uuid": lambda dice, _: uuid.UUID(int=dice.getrandbits(128)),
    "hex": lambda dice, _: f"{dice.getrandbits(64):016x}",
    "integer": lambda dice, _: dice.randrange(10**6),
    "float": lambda dice, _: dice.gauss(0, 1),
    "epoch": lambda _, now: int(now),
    "time": lambda dice, now: datetime.fromtimestamp(now + dice.random()),
    "date": lambda _, now: datetime.fromtimestamp(now).date(),
    "local date": lambda _, now: f"{datetime.fromtimestamp(now):%m-%d-%Y %H:%M:%S}",
    "mail date": lambda _, now: f"{datetime.fromtimestamp(now):%a, %d %b %Y}",
    "ctime": lambda _, now: datetime.fromtimestamp(now).ctime(),
    "address": lambda dice, _: f"<Key object at {dice.getrandbits(44):#x}>",
    "word": lambda dice, _: f"user_{letters(dice, 8)}",
    "path": lambda dice, now: f"{FOLDER if now == NOW else '/home/ci'}/tmp{letters(dice, 8)}/a.txt",
}


@pytest.mark.parametrize("kind", KINDS)
def test_an_id_from_another_day_stands_for_its_own_parameter_and_no_other(kind):
    for seed in range(50):
        dice = random.Random(seed)

        def collect(now, dice=dice):
            changing = [f"{FUNCTION}[{KINDS[kind](dice, now)}-{size}]" for size in ("small", "large")]
            return [*changing, f"{FUNCTION}[7-small]"]

        parameters = compare(FUNCTION, [collect(NOW) for _ in range(4)], NOW)
        *in_ci, stable = collect(NOW - 4_000_000)
        here = [test.replace(FOLDER, "/copy") for test in collect(NOW)]
        for place, stale in enumerate(in_ci):
            assert [test for test in here if re.fullmatch(parameters.alias(stale), test)] == [here[place]]
        for other in (stable, FUNCTION, in_ci[0].replace("small", "new"), f"{FUNCTION}[no such-small]"):
            assert parameters.alias(other) is None


SOURCE = """
import time, uuid, pytest

ran = []

@pytest.mark.parametrize("key", [uuid.uuid4()], ids=str)
def test_one(key): raise KeyError

@pytest.mark.parametrize("at, size", [(time.time_ns(), "small"), (time.time_ns(), "large"), (1, "small")])
def test_sizes(at, size):
    ran.append(size)
    assert size == "small"

@pytest.mark.parametrize("key", [(uuid.uuid4(), n) for n in range(3)], ids=lambda key: str(key[0]))
def test_alike(key): assert key[1] != 1

@pytest.mark.parametrize("word", {"ash", "elm", "fir", "oak", "yew"})
def test_set(word): raise ValueError(word)

@pytest.mark.parametrize("path", [__file__])
def test_path(path): pass

def test_last(): assert "large" not in ran
"""
SMALL, LARGE = (f"test_it.py::test_sizes[1700000000000000000-{size}]" for size in ("small", "large"))


@pytest.fixture(scope="module")
def made(project):
    return project({"test_it.py": SOURCE})


@pytest.mark.parametrize(
    ("test", "outcome"),
    [
        ("test_it.py::test_one", "failed"),
        (f"test_it.py::test_one[{STALE}]", "failed"),
        (SMALL, "passed"),
        (LARGE, "failed"),
        (f"test_it.py::test_alike[{STALE}]", "failed"),
        ("test_it.py::test_path[/home/ci/test_it.py]", "passed"),
    ],
)
def test_a_changing_id_is_run_under_the_name_that_was_asked_for(made, test, outcome):
    trials = [made.trial(test, Condition(isolation)) for isolation in (Isolation.PROCESS, Isolation.BATCH)]
    assert [trial.outcome for trial in trials] == [outcome] * 2
    assert all(trial.failure.signature.test == test for trial in trials if trial.failure)
    assert made.runner.tests([test]) == [test]
    done = made.shell(made.activate + made.runner.repro(Recipe(test, Condition())))
    assert done.returncode == (outcome == "failed"), done.stdout


@pytest.mark.parametrize("name", ["test_one[typo]", "test_sizes[1700000000000000000-new]", "test_set[bay]"])
def test_a_parameter_that_is_not_there_stands_for_no_other(made, name):
    assert made.trial(f"test_it.py::{name}").outcome == "could-not-run"


def test_parameters_from_a_set_keep_their_ids(made):
    trials = made.trials("test_it.py::test_set[fir]", runs=3)
    assert [trial.failure.message for trial in trials] == ["ValueError: fir"] * 3


def test_an_earlier_test_is_found_by_a_stale_id(project):
    made, test = project({"test_it.py": SOURCE}), "test_it.py::test_last"
    for sibling, fails in ((LARGE, True), (SMALL, False)):
        after = Condition().plus(After((sibling,)))
        assert bool(made.trial(test, after).failure) == fails
        assert made.shell(made.activate + made.runner.repro(Recipe(test, after))).returncode == fails


def test_the_rounds_of_a_sweep_agree_on_the_ids(made):
    tests = tuple(made.runner.tests(()))
    sweep = Condition().plus(InOrder(scope=(".",)), WholeSuite({1: tests, 2: tests[::-1]}))
    first, second = made.trials("", sweep, seeds=[Seeds(1, 1, 1), Seeds(2, 2, 2)])
    assert tuple(dict(first.parts)) == tuple(dict(second.parts))[::-1] == tests
