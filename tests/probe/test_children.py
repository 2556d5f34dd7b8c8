"""A trial's seed reaches the Python processes that a test starts, and so does a repro's."""

import pytest

from flakebot.model.condition import Condition
from flakebot.model.trial import Isolation, Seeds
from flakebot.probe.seeding import CHILDREN
from flakebot.runners.protocol import Recipe

DRAW = """
import os, random, sys, uuid
def drawn(_=None): return f"{random.random()}{random.Random().random()}{uuid.uuid4().hex}"
if __name__ == "__main__": print(drawn())
"""
TESTS = """
import multiprocessing, os, subprocess, sys
from draw import drawn

def in_pool(method):
    with multiprocessing.get_context(method).Pool(1) as pool:
        return pool.apply(drawn)

def run(*args, **how): return subprocess.check_output(*args, text=True, **how).strip()

def test_draws():
    values = [run([sys.executable, "draw.py"]), run([sys.executable, "draw.py"], env={})]
    values += [run(f"{sys.executable} draw.py", shell=True), *map(in_pool, ["fork", "fork", "spawn"])]
    raise ValueError(" ".join(values))

def test_sees_nothing_of_it(tmp_path):
    assert run(["/usr/bin/env"], env={"A": "1"}) == "A=1"
    (tmp_path / "sitecustomize.py").write_text("print('own')")
    show = "import os; print(os.environ['PYTHONPATH'], *(name for name in os.environ if 'SEED' in name))"
    assert run([sys.executable, "-c", show], env={"PYTHONPATH": str(tmp_path)}) == f"own\\n{tmp_path}"
"""


@pytest.fixture(scope="module")
def made(project):
    return project({"draw.py": DRAW, "test_it.py": TESTS})


def test_each_child_draws_its_own_numbers_and_a_repro_draws_them_again(made):
    test, seeds = "test_it.py::test_draws", [Seeds(n, 1, 1) for n in (1, 2, 1)]
    trials = made.trials(test, Condition(Isolation.BATCH), seeds=seeds)
    first, other, again = (trial.failure.message.removeprefix("ValueError: ") for trial in trials)
    assert first == again
    assert len({*first.split(), *other.split()}) == 12
    command = made.runner.repro(Recipe(test, Condition(), seeds[0], frozenset({CHILDREN})))
    assert first in made.shell(made.activate + command).stdout


def test_a_child_keeps_its_variables_and_its_own_sitecustomize(made):
    assert made.trial("test_it.py::test_sees_nothing_of_it").failure is None
