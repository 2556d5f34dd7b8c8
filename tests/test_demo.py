"""The demo's quick parts. All of it is `python -m demo`."""

import pytest

from demo import ci, tools
from demo.__main__ import show
from tests.support import github_schemas, programs


@pytest.fixture
def bare(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(tools, "FOLDER", tmp_path / "tools")
    return tmp_path


def test_it_says_why_there_is_no_gitea(bare):
    with pytest.raises(tools.Unavailable, match="no micromamba, mamba or conda"):
        tools.find_gitea()
    (bare / "conda").write_text("#!/bin/sh\necho no network >&2; exit 1")
    (bare / "conda").chmod(0o755)
    with pytest.raises(tools.Unavailable, match="conda could not install gitea: no network"):
        tools.find_gitea()


def test_a_gitea_installed_earlier_is_used(bare):
    (bare / "tools/gitea/bin").mkdir(parents=True)
    (bare / "tools/gitea/bin/gitea").touch(0o755)
    assert tools.find_gitea() == str(bare / "tools/gitea/bin/gitea")


def test_make_test_fetches_what_it_can_and_names_the_rest(bare, monkeypatch):
    monkeypatch.setattr(github_schemas, "FOLDER", bare / "schemas")
    only_go = '[ "$9" = go ] && /bin/mkdir -p "$5/bin" && /bin/cp "$0" "$5/bin/go"'
    (bare / "conda").write_text(f"#!/bin/sh\n{only_go}")
    (bare / "conda").chmod(0o755)
    programs.fetch()
    assert programs.need("go") == str(bare / "tools/go/bin/go")
    lacking = {line.partition(":")[0] for line in programs.lacking()}
    assert lacking >= {"gitea", "rust", "chromium", "GitHub's API description"}
    assert "go" not in lacking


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
