"""The demo's quick parts. All of it is `python -m demo`."""

import pytest

from demo import ci, tools
from demo.__main__ import show


@pytest.fixture
def bare(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(tools, "PREFIX", tmp_path / "tools")
    return tmp_path


def test_it_says_why_there_is_no_gitea(bare):
    with pytest.raises(tools.Unavailable, match="no micromamba, mamba or conda"):
        tools.find_gitea()
    (bare / "conda").write_text("#!/bin/sh\necho no network >&2; exit 1")
    (bare / "conda").chmod(0o755)
    with pytest.raises(tools.Unavailable, match="conda could not install Gitea: no network"):
        tools.find_gitea()


def test_a_gitea_installed_earlier_is_used(bare):
    (bare / "tools/bin").mkdir(parents=True)
    (bare / "tools/bin/gitea").touch(0o755)
    assert tools.find_gitea() == str(bare / "tools/bin/gitea")


def test_the_red_run_is_a_real_one(tmp_path):
    files = ci.copy_project(tmp_path / "project")
    strict = files["tests/test_training.py"].replace("atol=0.05", "atol=0")
    (tmp_path / "project/tests/test_training.py").write_text(strict)
    run = ci.run_until_red(tmp_path / "project")
    assert "FAILED tests/test_training.py::test_fit_recovers_the_weights" in run.log
    assert "Not equal to tolerance" in run.junit.read_text()


def test_the_issue_is_shown_without_its_markers(capsys):
    show("Flaky test", "<!-- flakebot:begin report -->\n\nIt is flaky.")
    shown = capsys.readouterr().out
    assert "It is flaky." in shown
    assert "flakebot:begin" not in shown
