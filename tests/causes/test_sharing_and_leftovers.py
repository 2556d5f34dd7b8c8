"""`shared-resource` and `leftover-state`, through the command line."""

import socket

import pytest

from tests.cases.case import TEST
from tests.support.projects import Project

WORKERS = {"pytest.ini": "[pytest]\naddopts = -p xdist.plugin -n 2\n"}
LISTENS = """
import socket

def test_{}():
    with socket.create_server(("127.0.0.1", {})) as server:
        assert server.getsockname()
"""
REGISTERS = """
COMMANDS = {}

def test_it():
    assert "look" not in COMMANDS
    COMMANDS["look"] = print

def test_other():
    COMMANDS["look"] = print
"""
OPTIONS = "--json", "--jobs", 1, "--seed", 1, "--budget", 300


def on_one_port(port):
    return {"test_it.py": LISTENS.format("it", port), "test_other.py": LISTENS.format("other", port)}


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def test_a_change_that_puts_two_users_of_a_port_on_workers_is_at_fault(tmp_path, port):
    project = Project(tmp_path, on_one_port(port), WORKERS)
    result = project.flakebot("triage", TEST, "--base", "HEAD~1", *OPTIONS, few_trials=True).result
    assert (result["verdict"], result["causes"]) == ("new-flake", ["shared-resource"])
    assert f"`test_other.py::test_other` both use port {port}" in result["findings"][0]["summary"]
    assert "Address already in use" in project.sh(result["repro"]).out
    project.write(on_one_port(0))
    assert project.sh(result["repro"]).status == 0


def test_a_weakness_has_its_own_state_and_repro_beside_the_verdict(tmp_path):
    project = Project(tmp_path, {"test_it.py": REGISTERS})
    result = project.flakebot("triage", TEST, *OPTIONS, few_trials=True).result
    assert (result["verdict"], result["weaknesses"]) == ("flake", ["leftover-state"])
    (weakness,) = result["weakness_findings"]
    assert "the global `test_it.COMMANDS['look']`" in weakness["summary"]
    assert "test_it.py:5 in test_it" in weakness["details"][0]
    assert "1 failed, 1 passed" in project.sh(weakness["repro"]).out
