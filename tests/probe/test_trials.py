"""What a trial reports, and what the instruments see, in a real pytest."""

import os
import sys
import textwrap
import threading
import time

import pytest

from flakebot.causes.reduction_order import WatchValues
from flakebot.causes.tie import WatchChoices
from flakebot.model.condition import Condition
from flakebot.model.interventions import SlowClock, WatchChecks, WatchDraws
from flakebot.model.profile import Profile
from flakebot.model.schedules import Schedule
from flakebot.model.trial import Isolation, Seeds
from flakebot.runners.protocol import Checkout, Request
from flakebot.runners.pytest.runner import PytestRunner

SOURCE = """
import math, os, random, subprocess, time, unittest
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_almost_equal

def helper(x):
    assert (
        x == 2
    )

def test_helper(): helper(1)
def test_skips(): pytest.skip("no GPU")

@pytest.mark.xfail(strict=True)
def test_strict(): pass

@pytest.fixture
def dirty():
    yield
    raise OSError("teardown")

def test_teardown(dirty): pass

@pytest.mark.filterwarnings("error")
def test_warns():
    import warnings; warnings.warn("old", DeprecationWarning)

class TestOld(unittest.TestCase):
    def setUp(self): self.items = getattr(self, "items", []) + [1]
    def test_fresh(self): self.assertEqual(self.items, [1])
    def test_fails(self): self.assertEqual(1, 2)
    def test_places(self): self.assertAlmostEqual(1.0, 1.001, places=2)

def test_strays():
    child = subprocess.Popen(["sleep", "300"], start_new_session=True)
    open(os.environ["PIDS"], "a").write(f"{child.pid} ")
    time.sleep(300)

def test_atol(): assert_allclose([1.0, 2.5], [1.0, 2.0], rtol=0, atol=1)
def test_rtol(): assert_allclose(11.0, 10.0, rtol=0.5)
def test_allclose(): assert np.allclose(np.float32([1.25]), 1, rtol=0, atol=0.5)
def test_to_zero(): assert np.isclose(2e-9, 0, rtol=1e-3)
def test_isclose(): assert math.isclose(9.0, 10.0, rel_tol=0.2)
def test_approx(): assert [1.5, 2.0] == pytest.approx([1.0, 2.0], abs=2)
def test_decimal(): assert_almost_equal(1.0, 1.001, decimal=2)
def test_plain(): assert all(abs(a - 1) < 0.5 for a in (1.0, 1.25))
def test_mirrored(): assert 0.5 > abs(1.25 - 1)
def test_threshold(): assert 0.25 < 0.5

def test_computes():
    scores = np.random.rand(5)
    picks = np.argmax(scores), scores.argsort()[0], max("abc", key=lambda _: random.random())
    raise ValueError(picks, sorted(scores), os.urandom(2), np.random.mtrand._rand.rand())
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    home = tmp_path_factory.mktemp("probe").resolve()
    tree = home / "tree"
    tree.mkdir()
    (tree / "test_it.py").write_text(textwrap.dedent(SOURCE))
    profile = Profile(env={"PIDS": str(home / "pids"), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"})
    worker = PytestRunner(Checkout(tree, home, python=sys.executable), profile).worker(tree, home)

    def run(test, isolation=Isolation.BATCH, times=1, timeout=60, watched=()):
        seeds = [Seeds(7, 1, 1)] * times
        condition = Condition(isolation).plus(*watched)
        request = Request(
            f"test_it.py::{test}", condition, seeds, timeout, time.monotonic() + 120, threading.Event()
        )
        return list(worker.run(request))

    run.pids = home / "pids"
    yield run
    worker.close()


@pytest.mark.parametrize(
    ("test", "outcome", "kind"),
    [
        ("test_skips", "skipped", None),
        ("test_absent", "could-not-run", None),
        ("test_strict", "failed", "XPASS"),
        ("test_teardown", "failed", "OSError"),
        ("test_warns", "failed", "DeprecationWarning"),
        ("TestOld::test_fresh", "passed", None),
        ("TestOld::test_fails", "failed", "AssertionError"),
    ],
)
def test_outcomes_hold_when_a_test_is_repeated(run, test, outcome, kind):
    found = [(t.outcome, t.failure and t.failure.signature.kind) for t in run(test, times=3)]
    assert found == [(outcome, kind)] * 3


def test_the_signature_is_the_first_line_of_the_deepest_statement(run):
    signature = run("test_helper")[0].failure.signature
    assert (signature.function, signature.statement) == ("helper", "assert (")


@pytest.mark.parametrize("isolation", Isolation)
def test_a_hang_is_an_outcome_and_leaves_no_process(run, isolation):
    (trial,) = run("test_strays", isolation, timeout=1.5)
    assert trial.outcome == "timed-out"
    assert trial.failure.signature.function == "test_strays"
    assert not [pid for pid in run.pids.read_text().split() if os.path.exists(f"/proc/{pid}")]


@pytest.mark.parametrize(
    ("test", "parameter", "error", "bound"),
    [
        ("test_atol", "atol", 0.5, 1),
        ("test_rtol", "rtol", 0.1, 0.5),
        ("test_allclose", "atol", 0.25, 0.5),
        ("test_to_zero", "atol", 2e-9, 1e-8),
        ("test_isclose", "rel_tol", 0.1, 0.2),
        ("test_approx", "abs", 0.5, 2),
        ("test_decimal", "decimal", 0.001, 0.015),
        ("TestOld::test_places", "places", 0.001, 0.005),
        ("test_plain", "bound", 0.25, 0.5),
        ("test_mirrored", "bound", 0.25, 0.5),
    ],
)
def test_error_and_bound_are_recorded_when_a_check_passes(run, test, parameter, error, bound):
    (trial,) = run(test, watched=[WatchChecks()])
    (reading,) = trial.seen["checks"].values()
    assert trial.outcome == "passed"
    assert reading["parameter"] == parameter
    assert (reading["error"], reading["bound"]) == pytest.approx((error, bound))


def test_a_threshold_on_something_that_is_no_distance_is_no_tolerance(run):
    assert run("test_threshold", watched=[WatchChecks()])[0].seen["checks"] == {}


def test_neither_isolation_nor_instruments_change_what_a_test_computes(run):
    everything = [WatchChecks(), WatchChoices(), WatchDraws(), SlowClock(), Schedule()]
    trials = [
        *run("test_computes", Isolation.PROCESS),
        *run("test_computes", Isolation.FORK, watched=[WatchValues()]),
        *run("test_computes", times=3, watched=everything),
    ]
    assert len(trials) == 5
    assert len({trial.failure.message for trial in trials}) == 1
    assert trials[0].failure.signature.kind == "ValueError"
