"""Where the search spends its trials, and the repro that forces an order of threads."""

import sys

import pytest

from flakebot.model.condition import Condition
from flakebot.model.interventions import WatchDraws
from flakebot.model.schedules import Stagger
from flakebot.model.trial import Isolation, Outcome
from flakebot.runners.protocol import Recipe
from flakebot.runners.pytest.runner import PytestRunner
from tests.cases.case import TEST
from tests.support import projects, simulation, trials

# The second task gives up on the first only if that one is held back.
THREADS = """
import threading
from concurrent.futures import ThreadPoolExecutor

def test_it():
    first, order = threading.Event(), []
    tasks = [lambda: order.append("a") or first.set(), lambda: first.wait(1) or order.append("b")]
    {}
    assert order == ["a"]
"""
STARTS = {
    "threads": "ts = [threading.Thread(target=f) for f in tasks]; [t.start() or t for t in ts][0].join()",
    "pool": "with ThreadPoolExecutor(2) as pool: [pool.submit(task) for task in tasks]",
}


@pytest.mark.parametrize("how", STARTS)
def test_a_thread_that_is_held_back_fails_a_trial_and_its_repro_alike(tmp_path, how):
    files = {"test_it.py": THREADS.format(STARTS[how])}
    project = trials.Project(PytestRunner, tmp_path, files, python=sys.executable)
    held = Condition(Isolation.FORK).plus(Stagger((3000, 0)))
    assert project.trial(TEST, held).outcome is Outcome.FAILED
    assert project.trial(TEST, held.plus(Stagger((0, 100)))).outcome is Outcome.PASSED
    repro = project.shell(project.runner.repro(Recipe(TEST, held, None, frozenset(), 1, None)))
    assert "['b', 'a']" in repro.stdout


def test_a_quick_test_after_a_slow_one_is_not_run_many_times_in_its_suite(tmp_path):
    log = tmp_path / "log"
    source = f"""
    import random, time

    def test_slow():
        with open({str(log)!r}, "a") as file:
            file.write(".")
        time.sleep(1)

    def test_it():
        assert random.random() < 0.9
    """
    project = projects.Project(tmp_path / "project", {"test_it.py": source})
    result = project.flakebot("triage", TEST, "--seed", 1, "--jobs", 2, "--json").result
    assert (result["verdict"], result["causes"]) == ("flake", ["unseeded-rng"])
    assert len(log.read_text()) < 10


def test_the_search_ends_once_more_trials_would_add_little(monkeypatch):
    runner, sound = simulation.SimulatedRunner, simulation.Commit()
    assert simulation.triage(sound, sound).seconds > 40  # This runner cannot see what the test depends on.
    monkeypatch.setattr(runner, "instruments", runner.instruments | {WatchDraws.instrument})
    result, longer = simulation.triage(sound, sound), simulation.triage(sound, sound, budget=600)
    assert result.seconds < 20 and "its rate here is below 0.0" in result.reason
    assert longer.head.runs > 40_000 > result.head.runs
