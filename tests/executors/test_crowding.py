"""Trials that starve each other run one at a time."""

from dataclasses import replace

import pytest

from flakebot.executors.crowding import Crowding
from flakebot.model.condition import Condition
from flakebot.model.failure import Failure, Signature
from flakebot.model.trial import Isolation, Outcome, Seeds, Trial
from flakebot.trials.source import Batch, Revision
from tests.cases.case import TEST
from tests.support.projects import Project

SEEDS = [Seeds(n, 1, 1) for n in range(12)]
BATCH = Batch(TEST, [Revision.HEAD], Condition(Isolation.BATCH), SEEDS, 9, 9, 9, 9, float, bool, print)


def passes(*seconds):
    return [Trial(Outcome.PASSED, SEEDS[0], each) for each in seconds]


@pytest.mark.parametrize(
    ("side_by_side", "alone", "starves"),
    [
        ([0.08] * 12, [0.3, 0.02, 0.02, 0.02, 0.02], True),
        ([0.04] * 12, [0.02] * 5, False),
        ([0.01, 0.5] * 6, [0.01] * 5, False),
        ([0.08] * 12, [0.02], False),
    ],
    ids=["thread pools", "a busy machine", "a time that varies", "too few trials"],
)
def test_only_a_clear_gain_counts(side_by_side, alone, starves):
    crowding = Crowding()
    crowding.note_side_by_side(BATCH, [passes(*side_by_side)])
    assert crowding.worth_trying_alone(BATCH)
    crowding.note_alone(BATCH, passes(*alone), jobs=2)

    assert crowding.starves(BATCH) is starves
    assert not crowding.worth_trying_alone(BATCH)
    assert not crowding.starves(replace(BATCH, condition=Condition(Isolation.PROCESS)))


def test_a_test_that_has_failed_side_by_side_stays_so():
    crowding = Crowding()
    failed = Trial(Outcome.FAILED, SEEDS[0], 0.08, Failure(Signature(TEST, "AssertionError")))
    crowding.note_side_by_side(BATCH, [[], [failed]])
    crowding.note_side_by_side(BATCH, [passes(*[0.08] * 12)])
    assert not crowding.worth_trying_alone(BATCH)


def test_trying_a_test_alone_neither_drops_nor_repeats_a_seed(tmp_path):
    log = tmp_path / "log"
    source = f"""
    import random, time

    def test_it():
        time.sleep(0.01)
        with open({str(log)!r}, "a") as log:
            log.write(f"{{random.random()}}\\n")
    """
    project = Project(tmp_path / "project", {"test_it.py": source})
    ran = project.flakebot("soak", TEST, "--runs", 120, "--seed", 1, "--jobs", 2, "--json")
    assert ran.result["head"] == {"runs": 120, "failures": 0}
    draws = log.read_text().split()
    assert len(draws) == len(set(draws)) == 120
