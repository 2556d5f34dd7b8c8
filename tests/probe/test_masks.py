"""Failures that xfail, a retry plugin, Hypothesis's database or pytest-timeout would hide or disguise."""

import random

import pytest

from flakebot.model.condition import After, Condition, InOrder
from flakebot.model.interventions import WholeSuite
from flakebot.model.trial import Isolation, Seeds
from flakebot.runners.protocol import Recipe
from flakebot.runners.reading import read_files

BATCH = Condition(Isolation.BATCH)
RUNS = 6
# What `random.random() < 0.5` comes to in each trial.
OUTCOMES = ["passed" if random.Random(n + 1).random() < 0.5 else "failed" for n in range(RUNS)]
FAILING = Seeds(*[OUTCOMES.index("failed") + 1] * 3)
PASSING = Seeds(*[OUTCOMES.index("passed") + 1] * 3)

XFAILS = """
import random, unittest, pytest

def check():
    assert random.random() < 0.5

@pytest.mark.xfail
def test_always(): raise KeyError

@pytest.mark.xfail(True, reason="flaky", raises=AssertionError)
def test_marked(): check()

def test_added(request):
    request.applymarker(pytest.mark.xfail)
    check()

def test_caught():
    try: check()
    except AssertionError: pytest.xfail("flaky")

def test_called(): pytest.xfail("not written")

@pytest.mark.xfail(run=False)
def test_never(): pass

@pytest.mark.xfail(strict=True, reason="a known bug")
def test_strict(): assert random.random() >= 0.5

class TestOld(unittest.TestCase):
    @unittest.expectedFailure
    def test_expected(self): assert random.random() >= 0.5
"""


def in_batch(project, test, runs=RUNS):
    """With one start-up seed, so that one process runs them all."""
    return project.trials(test, BATCH, seeds=[Seeds(n + 1, 1, 1) for n in range(runs)])


def repro(project, test, seeds, condition=None, pins=("random",)):
    recipe = Recipe(test, condition or Condition(), seeds, frozenset(pins))
    return project.shell(project.activate + project.runner.repro(recipe))


@pytest.fixture(scope="module")
def xfails(project):
    return project({"test_it.py": XFAILS})


@pytest.mark.parametrize("name", ["test_marked", "test_added", "test_caught"])
def test_a_failure_under_xfail_is_a_failure_in_trials_and_in_the_repro(xfails, name):
    trials = in_batch(xfails, f"test_it.py::{name}")
    assert [trial.outcome for trial in trials] == OUTCOMES
    assert [bool(trial.seen.get("xfail")) for trial in trials] == [bool(trial.failure) for trial in trials]
    signatures = {(t.failure.signature.kind, t.failure.signature.function) for t in trials if t.failure}
    assert signatures == {("AssertionError", "check")}
    done = repro(xfails, f"test_it.py::{name}", FAILING)
    assert done.returncode == 1
    assert "AssertionError" in done.stdout


def test_a_repro_leaves_the_xfail_of_an_earlier_test_alone(xfails):
    test, after = (
        "test_it.py::test_marked",
        Condition().plus(After(("test_it.py::test_always",))),
    )
    in_batch(xfails, test)
    assert [repro(xfails, test, seeds, after).returncode for seeds in (FAILING, PASSING)] == [1, 0]


@pytest.mark.parametrize("name", ["test_called", "test_never"])
def test_an_xfail_with_no_failure_behind_it_is_a_skip(xfails, name):
    assert xfails.trial(f"test_it.py::{name}").outcome == "skipped"


@pytest.mark.parametrize("name", ["test_strict", "TestOld::test_expected"])
def test_under_a_strict_xfail_it_is_the_pass_that_fails_as_ci_reports_it(xfails, name, tmp_path):
    test = f"test_it.py::{name}"
    trials = in_batch(xfails, test)
    assert [trial.outcome for trial in trials] == OUTCOMES
    command = xfails.runner.repro(Recipe(test, Condition(), FAILING, frozenset({"random"})))
    done = xfails.shell(f"{xfails.activate}PYTEST_ADDOPTS=--junitxml={tmp_path}/report.xml {command}")
    (tmp_path / "job.log").write_text(done.stdout)
    signature = trials[FAILING.test - 1].failure.signature
    assert signature.kind in done.stdout
    for file in ("job.log", "report.xml"):
        (case,) = read_files([tmp_path / file]).failures
        assert case.failure.signature.matches(signature)


def test_a_sweep_reports_no_expected_failure(xfails):
    suite = WholeSuite({1: tuple(xfails.runner.tests(()))})
    results = dict(xfails.trial("", Condition().plus(InOrder(scope=(".",)), suite)).parts)
    assert results["test_it.py::test_always"].outcome == "skipped"
    failed = {test.rpartition("::")[2] for test, result in results.items() if result.failure}
    assert failed <= {"test_strict", "test_expected"}


OWN_RETRIES = """
import pytest
from _pytest.runner import runtestprotocol

@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol(item, nextitem):
    for _ in range(30):
        reports = runtestprotocol(item, log=False, nextitem=nextitem)
        if all(report.passed for report in reports): break
    for report in reports: item.ihook.pytest_runtest_logreport(report=report)
    return True
"""


@pytest.mark.parametrize(
    ("plugin", "setting", "decorator"),
    [
        ("pytest_retry.retry_plugin", "retries = 30", ""),
        ("pytest_retry.retry_plugin", "", "@pytest.mark.flaky(retries=30)"),
        ("pytest_rerunfailures", "addopts = --reruns 30", ""),
        ("pytest_rerunfailures", "", "@pytest.mark.flaky(reruns=30)"),
        ("flaky.flaky_pytest_plugin", "", "from flaky import flaky\n@flaky(max_runs=30)"),
        ("pytest_repeat", "addopts = --count 5", ""),
        ("pytest_flakefinder", "addopts = --flake-finder", ""),
        ("own_retries", "", ""),
    ],
)
def test_a_trial_is_one_run_whatever_plugin_would_run_it_again(project, plugin, setting, decorator):
    source = f"import random, pytest\n{decorator}\ndef test_it(): assert random.random() < 0.5\n"
    files = {"test_it.py": source, "pytest.ini": f"[pytest]\n{setting}\n", "own_retries.py": OWN_RETRIES}
    made, test = project(files, plugin), "test_it.py::test_it"
    assert [trial.outcome for trial in in_batch(made, test)] == OUTCOMES
    assert [repro(made, test, seeds).returncode for seeds in (FAILING, PASSING)] == [1, 0]


PROPERTIES = """
import unittest
from hypothesis import HealthCheck, Phase, given, settings, strategies as st
from hypothesis.database import DirectoryBasedExampleDatabase, InMemoryExampleDatabase

def rarely(database):
    phases = [Phase.reuse, Phase.generate]
    untimed = settings(deadline=None, suppress_health_check=[HealthCheck.too_slow])
    return settings(untimed, max_examples=5, derandomize=False, database=database, phases=phases)

@rarely(DirectoryBasedExampleDatabase("examples"))
@given(st.integers(0, 10_000))
def test_on_disk(n): assert n % 7 != 3

class TestOld(unittest.TestCase):
    @rarely(InMemoryExampleDatabase())
    @given(st.integers(0, 10_000))
    def test_in_memory(self, n): assert n % 7 != 3
"""


@pytest.mark.parametrize("name", ["test_on_disk", "TestOld::test_in_memory"])
def test_hypothesis_follows_the_seed_and_remembers_no_earlier_trial(project, name):
    made, test = project({"test_it.py": PROPERTIES}), f"test_it.py::{name}"
    seeds = [Seeds(n, 1, 1) for n in range(12)]
    forwards, backwards = (made.trials(test, BATCH, seeds=order) for order in (seeds, seeds[::-1]))
    assert [t.failure for t in forwards] == [t.failure for t in reversed(backwards)]
    assert {t.failure and t.failure.signature.kind for t in forwards} == {None, "AssertionError"}

    failing, passing = (next(t.seeds for t in forwards if t.outcome == o) for o in ("failed", "passed"))
    assert [repro(made, test, s, pins=["random.Random"]).returncode for s in (failing, passing)] == [1, 0]
    assert not list(made.tree.parent.glob("*/examples/*"))


@pytest.mark.parametrize("method", ["signal", "thread"])
@pytest.mark.parametrize("isolation", [Isolation.BATCH, Isolation.PROCESS])
def test_the_limit_of_pytest_timeout_is_a_failure_in_the_function_that_hung(project, method, isolation):
    source = f"""
        import time, pytest
        def wait(): time.sleep(60)
        @pytest.mark.timeout(0.3, method="{method}", func_only=True)
        def test_it(): wait()
    """
    trial = project({"test_it.py": source}, "pytest_timeout").trial(
        "test_it.py::test_it", Condition(isolation)
    )
    signature = trial.failure.signature
    assert (trial.outcome, signature.kind, signature.function) == ("failed", "hang", "wait")
