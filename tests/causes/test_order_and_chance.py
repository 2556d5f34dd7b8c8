"""`test-order` in a test that also flakes alone."""

import pytest

from tests.cases.case import TEST
from tests.support.projects import Project

SOURCE = """
import random

LIMITS = {{"highest": 0.6}}

def test_first():
    {}

def test_it():
    assert random.random() < LIMITS["highest"]
"""


def triage(folder, first, seed):
    project = Project(folder, {"test_it.py": SOURCE.format(first)})
    options = "--json", "--jobs", 1, "--seed", seed, "--budget", 300
    return project.flakebot("triage", TEST, *options, few_trials=True).result


@pytest.mark.parametrize("seed", [1, 2])
def test_the_test_that_makes_it_fail_every_time_is_named(tmp_path, seed):
    result = triage(tmp_path, 'LIMITS["highest"] = 0', seed)
    assert result["causes"] == ["test-order"]
    assert result["findings"][0]["culprits"] == ["test_it.py::test_first"]
    assert "the global `test_it.LIMITS['highest']`" in result["findings"][0]["summary"]


def test_a_test_that_only_draws_a_number_first_is_not_blamed(tmp_path):
    assert triage(tmp_path, "random.random()", 1)["causes"] == ["unseeded-rng"]
