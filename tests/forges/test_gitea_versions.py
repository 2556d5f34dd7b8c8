"""Servers other than the real Gitea 1.25 of the other tests, as canned replies."""

import json
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from flakebot.forges.connect import connect
from flakebot.forges.errors import Unsupported
from flakebot.server.context import check_forge
from flakebot.settings.bot import BotSettings
from tests.support.github import serve

SHA = "a" * 40


@pytest.fixture
def gitea():
    replies = {}

    def answer(method, path, *_):
        reply = replies.get(path.removeprefix("/api/v1").removeprefix("/repos/o/r"))
        return 404 if reply is None else 200, {}, json.dumps(reply).encode()

    def start(version, paths=()):
        replies.update({"/version": {"version": version}}, **dict(paths))
        return forge

    with serve(answer) as server:
        forge = connect("gitea", f"http://127.0.0.1:{server.server_port}", token="token")
        yield start
        forge.close()
        server.shutdown()


@pytest.mark.parametrize(
    ("version", "named"), [("13.0.5+gitea-1.22.0", "Forgejo 13.0.5"), ("1.24.7", "Gitea 1.24.7")]
)
def test_a_server_without_the_api_for_runs_is_refused_by_name(gitea, version, named):
    forge = gitea(version)
    with pytest.raises(Unsupported, match=named):
        forge.check()
    with pytest.raises(Unsupported, match=named):
        list(forge.repo("o/r").runs(datetime.now(UTC)))


@pytest.mark.parametrize(
    ("version", "safe"),
    [("1.25.5", False), ("development", False), ("1.26.0", True), ("1.27.0+dev-12", True)],
)
def test_forks_go_to_the_runners_only_where_permissions_are_enforced(gitea, version, safe):
    forge, own = (
        gitea(version),
        {"forge": "gitea", "url": "https://example.org", "token": "t", "repos": "o/r"},
    )
    check_forge(forge, BotSettings(**own))
    if safe:
        check_forge(forge, BotSettings(**own, ci_forks=True))
    else:
        with pytest.raises(Unsupported, match="`ci_forks` needs Gitea"):
            check_forge(forge, BotSettings(**own, ci_forks=True))


def test_a_newer_server_links_runs_by_id_and_keeps_each_attempt(gitea):
    def jobs(attempt, conclusion):
        job = {"id": attempt, "name": "test", "run_attempt": attempt, "status": "completed"}
        return {"jobs": [job | {"conclusion": conclusion}]}

    def status(run):
        return {
            "id": run,
            "context": "CI",
            "status": "success",
            "target_url": f"/o/r/actions/runs/{run}/jobs/9",
        }

    run = {"id": 700, "run_number": 3, "run_attempt": 2, "path": "ci.yml@refs/heads/main", "event": "push"}
    run |= {"head_sha": SHA, "status": "completed", "conclusion": "success", "html_url": ""}
    paths = {
        f"/commits/{SHA}/statuses": [status(700), status(700), status(2)],
        "/actions/runs/700": run,
        "/actions/runs/700/attempts/1/jobs": jobs(1, "failure"),
        "/actions/runs/700/attempts/2/jobs": jobs(2, "success"),
    }
    repo = gitea("1.27.0", paths).repo("o/r")
    assert repo.run_ids_on(SHA) == [700]
    latest = repo.run(700)
    assert [repo.jobs(each)[0].conclusion for each in (replace(latest, attempt=1), latest)] == [
        "failure",
        "success",
    ]
