"""`flakebot.triage`, `soak` and `verify`, called as a program would."""

import re
import sys
import threading
from pathlib import Path

import pytest

import flakebot
from demo import ci
from tests.support.projects import Project

TEST = "test_it.py::test_it"
FLAKY = {"test_it.py": "import random\ndef test_it():\n    assert random.random() > 0.3\n"}


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    return Project(tmp_path, FLAKY)


def options(project, **more):
    return {"folder": project.folder, "python": sys.executable, "seed": 1, **more}


def test_the_manuals_example_runs(tmp_path):
    (example,) = re.findall(
        r"```python\n(.*?)```", Path(__file__).parents[1].joinpath("docs/output.md").read_text(), re.S
    )
    project = Project(tmp_path / "project", ci.copy_project(tmp_path / "copy"))
    (tmp_path / "example.py").write_text(example)
    ran = project.sh(f"python {tmp_path}/example.py")
    assert ran.out.startswith("flake "), ran.err
    assert "unseeded-rng" in ran.out and "numpy.random.seed(" in ran.out


def test_a_seed_fixes_a_soak(project):
    seen = []
    first, second = (
        flakebot.soak(TEST, runs=1, isolation="process", **options(project, watch=seen.append))[0]
        for _ in "ab"
    )
    assert (first.head, first.failure) == (second.head, second.failure)
    assert first.head.runs == 1 and first.verdict is None
    assert {progress.test for progress in seen} == {TEST}


def test_a_fix_is_proven(project):
    project.write({"test_it.py": FLAKY["test_it.py"].replace("    assert", "    random.seed(0)\n    assert")})
    (result,) = flakebot.verify(TEST, base="main", **options(project))
    assert result.verdict is flakebot.Proof.FIXED and not result.blocks


def test_a_stopped_call_returns_what_it_has(project):
    stop = threading.Event()
    (result,) = flakebot.soak(
        TEST, runs=10**9, **options(project, stop=stop, watch=lambda now: now.head.runs and stop.set())
    )
    assert result.interrupted and result.head.runs > 0


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"runs": 0}, flakebot.UserError, "runs must be more than 0"),
        ({"order": "backwards"}, flakebot.UserError, "order must be one of"),
        ({"rusn": 5}, TypeError, "rusn"),
    ],
)
def test_bad_arguments_are_named(project, arguments, error, words):
    with pytest.raises(error, match=words):
        flakebot.soak(TEST, **options(project), **arguments)
