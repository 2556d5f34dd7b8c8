"""`flakebot scan` on a real pytest project. The scan ends by itself, long before its budget."""

import json
import sys

import pytest
from typer.testing import CliRunner

from flakebot.cli import app
from tests.support.projects import Project

VICTIM = "test_a.py::test_victim[<b>]"
FILES = {
    "shared.py": "seen = []\n",
    "test_a.py": """
        import os, random, pytest, shared
        @pytest.mark.parametrize("_", ["<b>"])
        def test_victim(_): assert not shared.seen
        def test_near(): assert random.random() == pytest.approx(0, abs=1.01)
        def test_fails(): raise ConnectionError("offline")
        def test_crashes(): os._exit(3)
    """,
    "test_broken.py": "import not_installed\n",
    "test_z.py": "import shared\ndef test_polluter(): shared.seen.append(1)\n",
}


@pytest.fixture
def scan(tmp_path, monkeypatch):
    """With fewer fresh processes, which are most of what a scan costs."""
    monkeypatch.setattr("flakebot.method.scan.plan._processes", lambda *_: ())
    monkeypatch.setattr("flakebot.method.scan.plan.MOST_SEEDS", 20)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.chdir(tmp_path)
    settings = ["--python", sys.executable, "--jobs", "2", "--seed", "1", "--budget", "900"]
    return lambda *args: CliRunner().invoke(app, ["scan", *settings, *args], catch_exceptions=False)


def test_it_names_the_polluter_and_lists_the_rest_apart(tmp_path, tmp_path_factory, scan):
    project, page = Project(tmp_path, FILES), tmp_path_factory.mktemp("page") / "scan.html"
    done = scan("--json", "--html", str(page))
    said = json.loads(done.stdout)
    (result,) = said["results"]
    assert (done.exit_code, result["test"], result["verdict"]) == (1, VICTIM, "flake")
    assert result["findings"][0]["culprits"] == ["test_z.py::test_polluter"]
    assert "assert not [1]" in project.sh(result["repro"]).out
    assert {each["test"]: each["failure"]["kind"] for each in said["always_fail"]} == {
        "test_a.py::test_fails": "ConnectionError",
        "test_a.py::test_crashes": "crash",
        "test_broken.py": "build",
    }
    assert [each["test"] for each in said["near_bound"]] == ["test_a.py::test_near"]
    assert all(each["complete"] for each in said["covered"])
    assert "test_victim[&lt;b&gt;]" in page.read_text() and "<b>]" not in page.read_text()
    assert not project.git("status", "--porcelain")


def test_changed_scans_only_what_the_branch_touches(tmp_path, scan):
    project = Project(tmp_path, FILES)
    project.write({"test_new.py": "def test_new(): pass\n"})
    done = scan("--changed")
    assert done.exit_code == 0
    assert (
        "Of 1 test, none was shown to be flaky" in done.stdout and "1 test in the usual order" in done.stdout
    )
