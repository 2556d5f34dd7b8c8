"""Which commit is base, on each CI system, in a checkout of one commit."""

import json

import pytest

from flakebot.step.base import file_at, find_base
from flakebot.step.job import ci_job
from flakebot.workspaces.fetching import FetchingRepository
from tests.support.ci_job import Job


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    """`change` leaves `main` at `fork`, more commits ago than the first fetch brings. `merge` joins them."""
    origin = Job(tmp_path_factory.mktemp("history"), {"where": "first"}).origin
    origin.commit({"where": "fork"})
    origin.git("tag", "fork")
    origin.git("checkout", "-qb", "change")
    for _ in range(32):
        origin.git("commit", "-q", "--allow-empty", "-m", "Change")
    origin.git("checkout", "-q", "main")
    origin.commit({"where": "between"})
    origin.commit({"where": "tip"})
    origin.git("checkout", "-qb", "merge")
    origin.git("merge", "-q", "--no-edit", "change")
    origin.git("checkout", "-q", "main")
    return origin


PUSH = {"GITHUB_ACTIONS": "true", "GITHUB_REF": "refs/heads/main"}
GITLAB = {"GITLAB_CI": "true", "CI_DEFAULT_BRANCH": "main"}


@pytest.mark.parametrize(
    ("ref", "variables", "event", "named", "where", "on_default"),
    [
        ("change", {"GITHUB_BASE_REF": "main"}, {}, None, "fork", False),
        ("merge", {"GITHUB_BASE_REF": "main", "GITHUB_REF": "refs/pull/1/merge"}, {}, None, "tip", False),
        (
            "merge",
            {"GITHUB_REF": "refs/heads/queue"},
            {"merge_group": {"base_sha": "main"}},
            None,
            "tip",
            False,
        ),
        ("change", {**PUSH, "GITHUB_REF": "refs/heads/change"}, {}, None, "fork", False),
        ("main", PUSH, {"before": "fork"}, None, "fork", True),
        ("main", PUSH, {"before": "0" * 40}, None, "between", True),
        ("main", PUSH, {"before": "1" * 40}, None, "between", True),
        ("change", {**GITLAB, "CI_MERGE_REQUEST_TARGET_BRANCH_NAME": "main"}, None, None, "fork", False),
        ("main", {**GITLAB, "CI_COMMIT_BRANCH": "main"}, None, None, "between", True),
        ("change", {"JENKINS_URL": "x", "CHANGE_TARGET": "main"}, None, None, "fork", False),
        ("main", {"JENKINS_URL": "x", "GIT_BRANCH": "origin/main"}, None, None, "between", True),
        ("change", {}, None, None, "fork", False),
        ("change", {}, None, "origin/main", "tip", False),
        ("main", {}, None, "HEAD~2", "fork", False),
    ],
)
def test_base_is_fetched(history, tmp_path, monkeypatch, ref, variables, event, named, where, on_default):
    job = Job(tmp_path, {})
    job.origin = history
    repository = FetchingRepository(job.check_out(ref).folder, tmp_path / "fetched")
    monkeypatch.setenv("GITHUB_SHA", repository.find("HEAD"))
    if event is not None:
        text = json.dumps(event)
        for name in ("main", "fork"):
            text = text.replace(f'"{name}"', f'"{history.git("rev-parse", name).strip()}"')
        (tmp_path / "event").write_text(text)
        variables = {**variables, "GITHUB_EVENT_PATH": str(tmp_path / "event")}

    base = find_base(repository, ci_job(variables), named)
    assert (file_at(repository, base.commit, "where").decode(), base.on_default_branch) == (where, on_default)
    assert job.work.git("rev-list", "--all", "--count").strip() == "1"
