"""Trials after one run of the earlier tests, and what the process is seen to read."""

import sys

import pytest

from flakebot.model.condition import After, Condition
from flakebot.model.interventions import Resume
from flakebot.model.profile import Profile
from flakebot.model.trial import Isolation, Seeds
from flakebot.runners.pytest.runner import PytestRunner
from tests.support.trials import Project, request

FILES = {
    "test_a.py": """
        import os, random, threading, time
        import state

        def test_pollutes():
            open(os.environ["LOG"], "a").write("ran ")
            state.dirty = True

        def test_seeds():
            random.seed(1)

        def test_leaves_a_thread():
            threading.Thread(target=time.sleep, args=(60,), daemon=True).start()
    """,
    "test_b.py": """
        import ctypes, os, random, subprocess, threading
        import pytest, state

        @pytest.fixture(scope="session")
        def server():
            yield
            open(os.environ["LOG"], "a").write("stopped ")

        def test_cleans_up_too_late(server):
            dirty, state.dirty = state.dirty, False
            assert not dirty

        def test_draws():
            raise ValueError(random.random())

        def test_alone():
            assert threading.active_count() == 1

        def test_reads():
            open("data/rows").close()

        def test_starts():
            subprocess.run(["true"])

        def test_sleeps_in_c():
            ctypes.PyDLL(None).sleep(200)
    """,
    "state.py": "dirty = False",
    "unused.py": "",
    "data/rows": "",
}


@pytest.fixture
def project(tmp_path):
    env = {"LOG": str(tmp_path / "log"), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    return Project(PytestRunner, tmp_path, FILES, Profile(env=env), python=sys.executable)


def resumed(project, test, *before):
    condition = Condition(Isolation.FORK).plus(After(before), Resume(5))
    asked = request(f"test_b.py::{test}", condition, runs=0)
    asked.seeds.extend(Seeds(n, 1, 1) for n in range(6))
    worker = project.runner.worker(project.tree, project.checkout.scratch / "worker")
    try:
        return list(worker.run(asked))
    finally:
        worker.close()


def test_earlier_tests_run_once_and_every_trial_meets_what_they_left(project, tmp_path):
    trials = resumed(project, "test_cleans_up_too_late", "test_a.py::test_pollutes")
    assert [trial.outcome for trial in trials] == ["failed"] * 6
    assert (tmp_path / "log").read_text() == "ran stopped "


@pytest.mark.parametrize(("before", "values"), [("test_a.py::test_pollutes", 6), ("test_a.py", 1)])
def test_a_generator_that_an_earlier_test_seeded_is_not_seeded_afresh(project, before, values):
    assert len({trial.failure.message for trial in resumed(project, "test_draws", before)}) == values


def test_half_the_trials_run_beside_a_thread_that_was_left_running(project):
    trials = resumed(project, "test_alone", "test_a.py::test_leaves_a_thread")
    assert [trial.outcome for trial in trials] == ["passed"] * 3 + ["failed"] * 3


@pytest.mark.parametrize(
    ("test", "read"), [("test_reads", {"data", "state.py"}), ("test_starts", {"*", "state.py"})]
)
def test_the_footprint_has_what_was_imported_and_opened(project, test, read):
    trial = project.trial(f"test_b.py::{test}", watched=("state.py", "unused.py", "data"))
    assert set(trial.seen["footprint"]) == read


@pytest.mark.parametrize("isolation", Isolation)
def test_a_sleep_in_c_that_our_signal_wakes_is_still_a_hang(project, isolation):
    trial = project.trial("test_b.py::test_sleeps_in_c", Condition(isolation), timeout=0.5)
    assert (trial.outcome, trial.failure.signature.function) == ("timed-out", "test_sleeps_in_c")
