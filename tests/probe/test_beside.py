"""Two tests on two workers: what they are seen to use, and when they collide."""

import socket

import pytest

from flakebot.method.side_by_side import Usage
from flakebot.model.beside import Beside, Hold, Resource, WatchResources
from flakebot.model.condition import Condition
from flakebot.model.trial import Isolation, Outcome

FORK = Condition(Isolation.FORK)
SOURCE = """
import fcntl, os, pathlib, socket, pytest

OWN = f"own-{os.getpid()}.txt"

def round_trip(path, text):
    pathlib.Path(path).write_text(text)
    assert pathlib.Path(path).read_text() == text

def test_a(): round_trip("out.txt", "a")
def test_b(): round_trip("out.txt", "b")

def test_own_a(): round_trip(OWN, "a")
def test_own_b(): round_trip(OWN, "b")

@pytest.mark.xdist_group("out")
def test_grouped_a(): round_trip("out.txt", "a")
@pytest.mark.xdist_group("out")
def test_grouped_b(): round_trip("out.txt", "b")

@pytest.fixture
def lock():
    with open("lock", "w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield

def test_locked_a(lock): round_trip("out.txt", "a")
def test_locked_b(lock): round_trip("out.txt", "b")

def test_private(tmp_path):
    round_trip(tmp_path / "out.txt", "a")
    socket.create_server(("127.0.0.1", 0)).close()

def test_port():
    socket.create_server(("127.0.0.1", PORT)).close()
"""
STATEMENT = "assert pathlib.Path(path).read_text() == text"


@pytest.fixture(scope="module")
def port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture(scope="module")
def made(project, port):
    settings = "[pytest]\naddopts = -p xdist.plugin -n 2 --dist loadgroup\n"
    return project({"test_it.py": SOURCE.replace("PORT", str(port)), "pytest.ini": settings})


@pytest.fixture(scope="module")
def run(made):
    with made.worker() as run:
        yield run


def test_only_what_another_process_could_use_is_recorded(run, port):
    def writes(name):
        usage = Usage.of(name, run(f"test_it.py::{name}", FORK.plus(WatchResources())))
        return [name for name, use in usage.uses.items() if use["writes"]]

    assert writes("test_a") == ["out.txt"]
    assert writes("test_port") == [f"port {port}"]
    assert writes("test_private") == []


@pytest.mark.parametrize(
    ("pair", "seconds", "outcome"),
    [
        ("", 600, Outcome.FAILED),
        ("_own", 600, Outcome.PASSED),
        ("_grouped", 600, Outcome.PASSED),
        ("_locked", 0.1, Outcome.PASSED),
    ],
)
def test_they_collide_unless_the_project_keeps_them_apart(made, run, pair, seconds, outcome):
    test, other = (f"test_it.py::test{pair}_{letter}" for letter in "ab")
    hold = Hold(test, "test_it.py", 1, STATEMENT)  # The statement counts, and not where it once stood.
    beside = Beside(other, (Resource("out.txt", ("", "")),), hold, seconds, scope=("test_it.py",))
    assert run(test, FORK.plus(beside)).outcome is outcome
    assert not list(made.tree.glob("*.txt"))


def test_an_id_may_end_in_its_group(made):
    assert made.runner.tests(["test_it.py::test_grouped_a@out"]) == ["test_it.py::test_grouped_a"]
