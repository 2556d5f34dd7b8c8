"""Trials share a dear fixture only where that leaves each seed's outcome as it was."""

import random
import threading

import pytest

from flakebot.model.condition import After, Condition
from flakebot.model.trial import Isolation, Outcome, Seeds
from tests.support.trials import request

SEEDS = [Seeds(n, 1, 1) for n in range(1, 13)]
FORK, BATCH = Condition(Isolation.FORK), Condition(Isolation.BATCH)
CONFTEST = """
import atexit, os, random, socket, threading, time, uuid
import pytest

def note(what):
    with open(os.environ["NOTES"], "a") as notes:
        print(what, file=notes)

def dear(name, make, scope="session"):
    @pytest.fixture(scope=scope, name=name)
    def fixture(tmp_path_factory):
        note(f"+{name}")
        time.sleep(0.03)
        yield make(tmp_path_factory)
        note(f"-{name}")
    return fixture

def folder(factory):
    (path := factory.mktemp("data") / "rows").write_text("a")
    return path

rows = dear("rows", lambda _: [])
files = dear("files", folder)
server = dear("server", lambda _: socket.create_server(("127.0.0.1", 0)))
drawn = dear("drawn", lambda _: random.random())
named = dear("named", lambda _: uuid.uuid4().int % 10 / 10)
seeded = dear("seeded", lambda _: random.seed(7))
of_class = dear("of_class", lambda _: [], "class")

def pytest_sessionfinish():
    note("finish")

def pytest_unconfigure():
    note("unconfigure")

atexit.register(note, "exit")
"""
TESTS = """
import os, random, time
import pytest
from conftest import note

def test_rows(rows):
    rows.append(1)
    assert rows == [1] and random.random() < 0.5

def test_files(files):
    files.write_text(files.read_text() + "b")
    assert files.read_text() == "ab"

def test_server(server): assert server.getsockname() and random.random() < 0.5
def test_drawn(drawn): assert drawn < 0.5
def test_named(named): assert named < 0.5
def test_seeded(seeded): assert random.random() == random.Random(7).random()

class TestOne:
    def test_it(self, of_class): assert of_class == []

class TestOther:
    def test_it(self, of_class): assert of_class == []

def test_waits(server):
    note("waiting")
    time.sleep(600)
"""


class Rig:
    def __init__(self, made, notes):
        self.worker, self._notes = made.runner.worker(made.tree, made.checkout.scratch / "worker"), notes

    def failed(self, name, condition, seeds=SEEDS, **more):
        trials = list(self.worker.run(request(f"test_it.py::{name}", condition, seeds=seeds, **more)))
        assert len(trials) == len(seeds) and all(trial.ran for trial in trials)
        return [trial.seeds.test for trial in trials if trial.failure]

    def notes(self):
        return self._notes.read_text().split()

    def set_ups(self, name):
        """Each of which has been torn down by the end."""
        self.worker.close()
        assert self.notes().count(f"+{name}") == self.notes().count(f"-{name}")
        return self.notes().count(f"+{name}")


@pytest.fixture
def rig(project, tmp_path, monkeypatch):
    monkeypatch.setenv("NOTES", str(tmp_path / "notes"))
    made = Rig(project({"conftest.py": CONFTEST, "test_it.py": TESTS}), tmp_path / "notes")
    yield made
    made.worker.close()


HEADS = [seeds.test for seeds in SEEDS if random.Random(seeds.test).random() >= 0.5]


@pytest.mark.parametrize(
    ("name", "condition", "failing", "set_ups"),
    [
        ("rows", FORK, HEADS, 2),
        ("files", FORK, [], 2),
        ("seeded", FORK, [], 3),
        ("server", BATCH, HEADS, 2),
        ("server", FORK, HEADS, len(SEEDS)),
        ("drawn", BATCH, HEADS, len(SEEDS)),
    ],
)
def test_what_is_shared(rig, name, condition, failing, set_ups):
    assert rig.failed(f"test_{name}", condition) == failing
    assert rig.set_ups(name) == set_ups


def test_a_fixture_that_draws_on_entropy_is_not_shared(rig):
    assert 0 < len(rig.failed("test_named", BATCH)) < len(SEEDS)
    assert rig.set_ups("named") == len(SEEDS)


def test_a_held_fixture_ends_with_its_class(rig):
    assert rig.failed("TestOne::test_it", FORK) == rig.failed("TestOther::test_it", FORK) == []
    assert rig.set_ups("of_class") == 4
    assert [note for note in rig.notes() if "of_class" in note] == ["+of_class", "-of_class"] * 4


def test_after_other_tests_nothing_is_held(rig):
    rig.failed("test_rows", FORK)
    after = FORK.plus(After(("test_it.py::test_drawn",)))
    rig.failed("test_rows", after, SEEDS[:3])
    assert rig.set_ups("rows") == 2 + 3


@pytest.mark.parametrize("isolation", [Isolation.PROCESS, Isolation.FORK])
def test_pytest_is_shut_down_once(rig, isolation):
    rig.failed("test_files", Condition(isolation), SEEDS[:1])
    rig.worker.close()
    assert rig.notes() == ["+files", "-files", "finish", "unconfigure", "exit"]


@pytest.mark.parametrize("isolation", [Isolation.PROCESS, Isolation.BATCH])
def test_a_trial_that_is_stopped_still_tears_down(rig, isolation, tmp_path):
    class OnceItWaits(threading.Event):
        def is_set(self):
            return (tmp_path / "notes").exists() and "waiting" in rig.notes()

    asked = request("test_it.py::test_waits", Condition(isolation), stop=OnceItWaits())
    assert not [trial for trial in rig.worker.run(asked) if trial.outcome is not Outcome.NOT_RUN]
    assert rig.set_ups("server") == 1
    assert rig.notes()[-1] == "exit"


def test_a_report_that_the_options_ask_for_is_not_overwritten(rig, tmp_path, monkeypatch):
    (report := tmp_path / "junit.xml").write_text("mine")
    monkeypatch.setenv("PYTEST_ADDOPTS", f"--junitxml={report}")
    rig.failed("test_files", Condition(), SEEDS[:1])
    assert report.read_text() == "mine"


def test_late_imports_and_dear_fixtures_do_not_make_a_test_slow(project):
    late = {"slow.py": "import time\ntime.sleep(0.2)\nimport other\n", "other.py": ""}
    test = (
        "import time, pytest\n@pytest.fixture(scope='module')\ndef db(): time.sleep(0.2)\n"
        "def test_db(db): pass\ndef test_import(): import slow\n"
    )
    made = project({**late, "test_it.py": test})
    assert all(made.trial(f"test_it.py::{name}").set_up >= 0.2 for name in ("test_db", "test_import"))


def test_the_first_fork_has_the_libraries_that_a_fresh_process_was_slow_to_import(project):
    test = (
        "import sys\ndef test_it():\n    spared = 'wave' in sys.modules\n    import slow\n    assert spared\n"
    )
    made = project({"slow.py": "import time\ntime.sleep(0.6)\nimport wave\n", "test_it.py": test})
    outcomes = [made.trial("test_it.py::test_it", each).outcome for each in (Condition(), FORK)]
    assert outcomes == [Outcome.FAILED, Outcome.PASSED]


@pytest.mark.parametrize(("plugins", "own"), [(("xdist.plugin", "pytest_rerunfailures"), False), ((), True)])
def test_only_the_projects_own_threads_are_a_sign(project, plugins, own):
    start = "import threading\nthreading.Thread(target=threading.Event().wait, daemon=True).start()\n"
    trial = project({"test_it.py": start * own + "def test_it(): pass\n"}, *plugins).trial(
        "test_it.py::test_it"
    )
    assert trial.seen["startup"]["threads"] is own
