"""A step with the job's token and no server."""

import json
import subprocess
import sys

import pytest

from flakebot.ci.claims import read_claim
from flakebot.forges.values import JOB_LOGINS
from flakebot.server import markers
from tests.support.actions_job import start_job
from tests.support.bot import PROJECT
from tests.support.ci_job import ADD, SUBTRACT, Job
from tests.support.results import TEST

OTHER = "tests/test_estimate.py::test_other"


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr("flakebot.step.comment.SETTLE", 0.01)


def test_parallel_jobs_share_one_comment_and_each_clears_its_own_part(world):
    world.commit(PROJECT)
    pull = world.open_pull({"a.py": "1"})
    forged = world.comment(pull.number, f"Mine\n\n{markers.comment_marker('triage')}", by="reader")
    job, _ = start_job(world, pull.sha, pull)
    assert all("Commented" in said for said in job.in_parallel(3, {TEST: "flake"}))
    (comment,) = world.comments(pull.number, by=JOB_LOGINS[world.kind])
    assert [comment.body.count(f"(leg{number})") for number in range(3)] == [1, 1, 1]
    assert world.comments(pull.number)[0].id == forged
    assert not world.issues()

    later, _ = start_job(world, world.push(pull, {"a.py": "2"}), pull)
    assert "newer commit" in job.publish({TEST: "regression"})
    later.passes("leg0")
    body = world.comments(pull.number)[1].body
    assert "(leg0)" not in body
    assert "(leg1)" in body
    later.passes("leg1")
    later.passes("leg2")
    assert [each.body.startswith("**No test fails") for each in world.comments(pull.number)] == [False, True]


def test_legs_without_names_neither_replace_nor_clear_each_other(github_world):
    world = github_world
    world.commit(PROJECT)
    pull = world.open_pull({"a.py": "1"})
    job, _ = start_job(world, pull.sha, pull)
    job.publish({TEST: "flake"})
    job.publish({OTHER: "regression"})
    job.passes()
    (comment,) = world.comments(pull.number)
    assert comment.body.index("test_other") < comment.body.index(TEST.partition("::")[2])


def test_parallel_jobs_leave_one_issue_and_respect_its_closing(world):
    job, _ = start_job(world, world.commit(PROJECT))
    said = job.in_parallel(3, {TEST: "flake"})
    first, *others = world.issues()
    assert said == [f"Tracked in {first.url}"] * 3
    assert first.open
    assert all(not each.open and f"Duplicate of #{first.number}" in each.body for each in others)
    assert world.labels().count("flakebot") == 1

    world.close(first.number)
    later, _ = start_job(world, world.commit({"a.py": "1"}))
    assert later.publish({TEST: "flake"}) == f"Tracked in {first.url}"
    assert [each.number for each in world.issues("open")] == [first.number]
    world.close(first.number, "not_planned")
    assert later.publish({TEST: "flake"}) == ""
    assert not world.issues("open")


def test_a_readers_marker_is_not_believed(github_world):
    world = github_world
    job, _ = start_job(world, world.commit(PROJECT))
    job.publish({TEST: "flake"})
    (real,) = world.issues()
    world.open_issue("Mine", real.body, by="reader")
    world.edit_issue(real.number, body="The marker is gone.")
    job.publish({TEST: "flake"})
    assert [each.author == "reader" for each in world.issues()] == [False, True, False]


def test_the_cap_and_the_digest_outlast_a_job(github_world):
    world, settings = github_world, "[issues]\ndaily_cap = 1"
    job, _ = start_job(world, world.commit(PROJECT))
    for test in (TEST, OTHER, f"{OTHER}_too"):
        job.publish({test: "flake"}, settings=settings)
    _, digest = world.issues()
    assert [case.tests for case in markers.read_waiting(digest.body)] in (
        [(OTHER,), (f"{OTHER}_too",)],
        [(f"{OTHER}_too",), (OTHER,)],
    )
    assert digest.body.count("test_other") == 2


def test_many_failures_are_one_issue(github_world):
    job, _ = start_job(github_world, github_world.commit(PROJECT))
    job.publish({f"{TEST}_{number}": "broken" if number < 3 else None for number in range(12)})
    assert [each.title for each in github_world.issues()] == ["Many tests fail at once in ci.yml"]


def test_what_the_quarantine_let_through_files_nothing(github_world):
    job, _ = start_job(github_world, github_world.commit(PROJECT))
    job.publish({f"{TEST}_{number}": "quarantined" for number in range(12)})
    assert not github_world.issues()


def test_secrets_of_the_job_are_not_posted(github_world):
    job, _ = start_job(github_world, github_world.commit(PROJECT))
    job.environ["DEPLOY_KEY"] = "assert slope"
    job.publish({TEST: "flake"})
    (issue,) = github_world.issues()
    assert markers.read_case(issue.body).signatures[0].statement == "[masked]() < 2"


def test_a_forks_job_cannot_plant_an_issue_on_gitea(gitea_world):
    world = gitea_world
    job, _ = start_job(world, world.commit(PROJECT))
    job.publish({TEST: "flake"})
    pull = world.open_pull({"a.py": "1"}, fork=True)
    forked, _ = start_job(world, pull.sha, pull)
    world.tokens = {**world.tokens, "fork": forked.token}
    (real,) = world.issues()
    world.api(
        "POST",
        "/issues",
        by="fork",
        title="Planted",
        body=real.body,
        labels=[world.api("GET", "/labels")[0]["id"]],
    )
    assert [each.number for each in world.forge().repo(world.repo).own_issues()] == [real.number]


def test_the_command_publishes_and_a_later_pass_clears_it(github_world, tmp_path):
    world = github_world
    world.commit(PROJECT)
    pull = world.open_pull({"a.py": "1"})
    running, _ = start_job(world, pull.sha, pull)
    (event := tmp_path / "event.json").write_text(json.dumps(running.job.event))
    variables = running.environ | {"GITHUB_EVENT_PATH": str(event), "FLAKEBOT_TOKEN": running.token}
    job = Job(tmp_path, ADD, SUBTRACT)
    step = job.run(**variables)
    assert step.status == 1
    assert "(`regression`)" in world.comments(pull.number)[0].body
    claim = read_claim(step.out.encode().splitlines(), int(variables["GITHUB_RUN_ID"]))
    assert [result.verdict for _, result in claim.failures] == ["regression"]
    assert job.run("true", **variables, GITHUB_RUN_ATTEMPT="2").status == 0
    assert world.comments(pull.number)[0].body.startswith("**No test fails")


def test_trouble_is_said_and_never_raised(github_world):
    job, _ = start_job(github_world, github_world.commit(PROJECT), right="read")
    assert "read-only" in job.publish({TEST: "flake"})
    job.token = "expired-token"
    assert "does not accept" in job.publish({TEST: "flake"})
    job.token = "two words"
    assert "a space" in job.publish({TEST: "flake"})
    assert not github_world.issues()


def test_a_green_run_imports_no_forge_client():
    code = "import sys, flakebot.step.green; print(*{'httpx', 'pydantic', 'sqlalchemy'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "\n"
