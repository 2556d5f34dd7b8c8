"""A server beside jobs that use `flakebot run`."""

import pytest

from flakebot.model.gap import Gap, Requirement
from tests.support.actions_job import start_job
from tests.support.bot import PROJECT
from tests.support.results import TEST

OTHER = "tests/test_estimate.py::test_other"


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr("flakebot.step.comment.SETTLE", 0.01)


def test_a_step_and_a_server_keep_one_issue_whichever_is_first(world, start_bot):
    bot = start_bot(world)
    bot.ci(world.commit(PROJECT), failing=[OTHER])
    sha, found = world.commit({"a.py": "1"}), {TEST: "flake", OTHER: "flake"}
    job, taken = start_job(world, sha)
    job.publish(found)
    taken.finish("success", job.log(found))
    bot.read(sha)
    assert len(bot.lab.asked) == 1
    assert [bot.case(each.number).tests for each in world.issues()] == [(OTHER,), (TEST,)]
    assert bot.store.runs.rate(world.repo, TEST).failures == 1


def test_a_step_and_a_server_keep_one_comment(github_world, start_bot):
    world, bot = github_world, start_bot(github_world)
    world.commit(PROJECT)
    pull = world.open_pull({"a.py": "1"})
    for verdict, ending in (("regression", "failure"), ("flake", "success")):
        job, taken = start_job(world, pull.sha, pull)
        job.publish({TEST: verdict})
        taken.finish(ending, job.log({TEST: verdict}))
        bot.read(pull.sha)
        (comment,) = world.comments(pull.number)
        assert comment.body.count(f"(`{verdict}`)") == 1
        assert "flakebot:job" not in comment.body
        assert world.status(pull.sha).state == ending
        if ending == "failure":
            world.push(pull, {"a.py": "2"})
    assert not bot.lab.asked


@pytest.mark.parametrize("gaps", [(), (Gap(Requirement.NOTHING_UNTESTED, "Coverage is too low.", "Add."),)])
def test_a_claim_never_makes_up_for_a_red_job(github_world, start_bot, gaps):
    world, bot = github_world, start_bot(github_world)
    world.commit(PROJECT)
    pull = world.open_pull({"a.py": "1"})
    job, taken = start_job(world, pull.sha, pull)
    taken.finish("failure", job.log({TEST: "flake"}, gaps=gaps))
    bot.read(pull.sha)
    assert world.status(pull.sha).state == "failure"
    assert not bot.lab.asked


def test_a_forks_claim_is_shown_and_counts_nowhere_else(github_world, start_bot):
    world, bot = github_world, start_bot(github_world)
    world.commit(PROJECT)
    pull = world.open_pull({"a.py": "1"}, fork=True)
    job, taken = start_job(world, pull.sha, pull)
    taken.finish("success", job.log({TEST: "flake"}), {"flakebot-report": {"report.json": "{}"}})
    bot.read(pull.sha)
    assert "(`flake`)" in world.bot_said(pull.number)[0]
    assert not world.issues()
    assert not bot.store.runs.rate(world.repo, TEST).runs


def test_the_log_of_a_plain_green_job_is_not_downloaded(github_world, start_bot):
    start_bot(github_world).ci(github_world.commit(PROJECT), passing=[TEST])
    assert not [each for each in github_world.hub.requests if each.path.endswith("/logs")]
