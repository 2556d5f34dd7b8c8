"""Speed never buys a wrong answer: each kind of isolation gives the rate of fresh processes, or is left."""

import re

import pytest

from tests.cases.case import TEST
from tests.support.projects import Project


def soak(tmp_path, source, *options, runs=40):
    project = Project(tmp_path / "project", {"test_it.py": source})
    ran = project.flakebot("soak", TEST, "--runs", runs, "--seed", 1, "--jobs", 2, "--json", *options)
    assert ran.result["head"]["runs"] == runs, ran.out
    return ran.result["head"]["failures"], " ".join(ran.result["notes"]), project


def test_every_kind_counts_the_same_failures_and_a_seed_replays_one(tmp_path):
    source = (
        "import random, uuid\ndef test_it():\n    assert random.random() < 0.8 and uuid.uuid4().int % 5\n"
    )
    failures, notes, project = soak(tmp_path, source, runs=1000)
    assert 300 < failures < 420
    assert "moved" not in notes
    replay = re.search(r"`(flakebot soak .*?)`", notes)[1]
    assert project.sh(replay).status == 1


def test_a_cheap_fixture_is_set_up_and_torn_down_for_each_trial(tmp_path):
    log = tmp_path / "log"
    source = f"""
    import pytest

    @pytest.fixture(scope="session")
    def shared():
        yield []
        open({str(log)!r}, "a").write(".")

    def test_it(shared, tmp_path):
        shared.append(1)
        assert shared == [1] and not list(tmp_path.iterdir())
        (tmp_path / "file").touch()
    """
    assert soak(tmp_path, source, runs=100)[0] == 0
    assert log.read_text() == "." * 100


def test_data_made_at_import_gets_fresh_processes(tmp_path):
    source = "import random\nDATA = random.random()\ndef test_it():\n    assert DATA < 0.5\n"
    failures, notes, _ = soak(tmp_path, source, runs=16)
    assert 2 <= failures <= 14
    assert "`process` isolation" in notes


def test_a_cached_draw_gets_forks(tmp_path):
    source = """
    import functools, random

    draw = functools.cache(lambda: random.random())

    def test_it():
        assert draw() < 0.9
    """
    failures, notes, _ = soak(tmp_path, source, runs=200)
    assert 8 <= failures <= 35
    assert "`fork` isolation" in notes


@pytest.mark.parametrize("isolation", ["auto", "batch"])
def test_state_that_is_left_behind_invents_no_failure(tmp_path, isolation):
    source = "SEEN = []\ndef test_it():\n    SEEN.append(1)\n    assert len(SEEN) < 20\n"
    failures, notes, _ = soak(tmp_path, source, "--isolation", isolation, runs=200)
    assert failures == 0
    assert "`fork` isolation" in notes


def test_the_hash_seed_is_varied(tmp_path):
    failures, notes, _ = soak(tmp_path, "def test_it():\n    assert hash('a') % 2\n", runs=24)
    assert 4 <= failures <= 20
    assert "`process` isolation" in notes


def test_trials_share_no_file_in_the_tree(tmp_path):
    source = """
    import time

    def test_it():
        with open("lock", "x"):
            time.sleep(0.005)
    """
    failures, notes, project = soak(tmp_path, source)
    assert (failures, notes) == (0, "")
    assert not (project.folder / "lock").exists()


def test_trials_that_share_a_file_elsewhere_run_one_at_a_time(tmp_path):
    source = f"""
    import fcntl, time

    def test_it():
        with open({str(tmp_path / "lock")!r}, "w") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            time.sleep(0.03)
    """
    failures, notes, _ = soak(tmp_path, source, "--isolation", "fork", runs=200)
    assert failures == 0
    assert "one at a time" in notes


def test_a_leaking_test_gets_a_new_process_before_it_fills_the_memory(tmp_path):
    source = "LEAK = []\ndef test_it():\n    LEAK.append(b'x' * (20 << 20))\n    assert len(LEAK) < 20\n"
    assert soak(tmp_path, source, runs=80)[:2] == (0, "")
