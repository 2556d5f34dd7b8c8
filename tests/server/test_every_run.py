"""A status is green only if all of CI ran, and every red run of the commit is explained."""

import pytest

from flakebot.forges.events import PullChanged, RunEnded
from flakebot.server.ci.triage import request_triage
from flakebot.server.routing import route
from tests.server.test_late_news import LOG, unwatched
from tests.support.bot import PROJECT, TEST, junit
from tests.support.world import until

REPORT = {"junit": {"junit.xml": junit([TEST])}}


def job(name, command, more=""):
    return f"  {name}: {{runs-on: ubuntu-latest, steps: [run: '{command}'], {more}}}\n"


def project(world, **workflows):
    files = {f"{world.workflows}/{name}.yml": text for name, text in workflows.items()}
    return world.commit(PROJECT | files)


def hear(bot, sha, run_id):
    route(bot.core, RunEnded(bot.world.repo, run_id, sha, None))
    bot.settle()


def hear_of_pull(bot, number):
    route(bot.core, PullChanged(bot.world.repo, "opened", bot.core.repo(bot.world.repo).pull(number)))
    bot.settle()


def test_a_job_that_a_flake_kept_from_running_blocks_until_it_has_run_and_passed(world, start_bot):
    bot = start_bot(world)
    jobs = job("test", "pip install . && pytest") + job("e2e", "make e2e", "needs: test")
    project(world, ci=f"on: pull_request\njobs:\n{jobs}")
    pull = world.open_pull({"a": "1"})
    run_id = bot.ci(pull.sha, failing=[TEST])
    status = world.status(pull.sha)
    assert (status.state, status.description) == ("failure", "1 flake; rerun CI: The job e2e never ran.")
    assert "The job `e2e` never ran" in world.bot_said(pull.number)[0]

    world.rerun(run_id)
    world.end_ci(pull.sha, "success", job="test")
    world.end_ci(pull.sha, "failure", job="e2e")
    bot.read(pull.sha, 2)
    assert "e2e failed" in world.status(pull.sha).description

    world.rerun(run_id)
    for name in ("test", "e2e") if world.kind == "gitea" else ("e2e",):
        world.end_ci(pull.sha, "success", job=name)
    bot.read(pull.sha, 3)
    assert world.status(pull.sha).state == "success"


def test_a_deployment_from_main_holds_up_main_and_no_pull_request(github_world, start_bot):
    world, bot = github_world, start_bot(github_world)
    deploy = job("deploy", "./deploy.sh", "needs: test, if: github.ref == 'refs/heads/main'")
    on = "{push: {branches: [main]}, pull_request: {}}"
    publish = job("publish", "./publish.sh", "if: github.event.workflow_run.conclusion == 'success'")
    sha = project(
        world,
        ci=f"name: CI\non: {on}\njobs:\n{job('test', 'pytest')}{deploy}",
        docs=f"name: Docs\non: {{workflow_run: {{workflows: [CI], branches: [main]}}}}\njobs:\n{publish}",
    )
    bot.ci(sha, failing=[TEST])
    assert world.status(sha).state == "failure" and "deploy never ran" in world.status(sha).description
    assert "publish of the workflow Docs" in world.status(sha).description
    assert "flake" in world.issues()[0].labels
    pull = world.open_pull({"a": "1"})
    bot.ci(pull.sha, failing=[TEST])
    assert world.status(pull.sha).state == "success"


def push_that_fails(world):
    tests, lint = job("test", "pytest"), job("lint", "ruff check")
    main = project(world, ci=f"on: push\njobs:\n{tests}", lint=f"on: pull_request\njobs:\n{lint}")
    world.end_ci(main, "success")
    sha = world.commit({"a": "1"}, "change")
    return main, sha, world.end_ci(sha, artifacts=REPORT)


@pytest.mark.parametrize(
    ("forge", "news"),
    [
        ("gitea", "lint"),
        ("github", "push pull"),
        ("github", "push lint"),
        ("github", "pull lint push"),
        ("github", "lint"),
    ],
)
def test_a_red_push_from_before_the_pull_request_is_triaged(forge, news, request, start_bot):
    world = request.getfixturevalue(f"{forge}_world")
    bot = unwatched(start_bot, world)
    main, sha, pushed = push_that_fails(world)
    bot.lab.verdicts[TEST] = "regression"
    if news.startswith("push"):
        hear(bot, sha, pushed)
        assert world.status(sha) is None and not bot.lab.asked
    pull = world.open_pull(branch="change")
    linting = world.take_job(sha, workflow="lint.yml")
    linting.finish("success")
    until(lambda: bot.core.repo(world.repo).run(linting.run_id).conclusion, "the linter's run to end")
    for word in news.split():
        if word == "pull":
            hear_of_pull(bot, pull.number)
        else:
            hear(bot, sha, pushed if word == "push" else linting.run_id)
    ((_, bench, question),) = bot.lab.asked
    assert bench.base == main and question.passed_on_base and "AssertionError" in question.message
    assert world.status(sha).state == "failure" and "`regression`" in world.bot_said(pull.number)[0]


def test_closing_a_pull_request_neither_loses_its_triage_nor_erases_the_verdict(world, start_bot):
    bot = start_bot(world)
    world.commit(PROJECT)
    pull = world.open_pull({"a": "1"})
    bot.lab.verdicts[TEST] = "new-flake"
    bot.lab.held.add(pull.sha)
    bot.ci(pull.sha, failing=[TEST], settle=False)
    until(lambda: bot.lab.asked, "the trials to begin")
    world.close(pull.number)
    until(lambda: "closed" in world.status(pull.sha).description, "the trials to be cancelled")
    bot.lab.held.clear()

    if world.kind == "gitea":
        world.reopen(pull.number)
    else:
        pull = world.open_pull(branch=pull.branch)
    bot.ci(pull.sha)
    assert (world.status(pull.sha).state, world.status(pull.sha).description) == ("failure", "1 new-flake")
    (said,) = world.bot_said(pull.number)
    assert "`new-flake`" in said and "An earlier run of this commit failed" in said


def test_an_excuse_against_one_base_is_none_against_another(github_world, start_bot):
    world, bot = github_world, start_bot(github_world)
    main = project(world, ci=f"on: push\njobs:\n{job('test', 'pytest')}")
    faulty = world.commit({"a": "1"}, "faulty")
    sha = world.commit({"b": "1"}, "change", start="faulty")
    world.api("POST", "/pulls", by="writer", title="A note", body="", head="change", base="faulty")
    bot.lab.verdicts[TEST] = "broken"
    bot.ci(sha, failing=[TEST])
    assert world.status(sha).state == "success"
    bot.lab.verdicts[TEST] = "regression"
    world.open_pull(branch="change")
    until(lambda: world.status(sha).state == "failure", "the second look")
    assert [bench.base for _, bench, _ in bot.lab.asked] == [faulty, main]


def test_a_pull_request_is_never_its_own_base(github_world, start_bot):
    world, bot = github_world, start_bot(github_world)
    main = world.commit(PROJECT)
    pull = world.open_pull({"a": "1"})
    bot.ci(pull.sha, failing=[TEST])
    (run,) = bot.store.runs.on_commit(world.repo, pull.sha)
    for base in (None, run.head):
        bot.store.runs.move(run, pull.number, base, from_fork=False)
        bot.store.runs.forget([run.jobs[0].failures[0].id], "")
        request_triage(bot.core, run, again=f"with {base}")
        bot.settle()
    assert [bench.base for _, bench, _ in bot.lab.asked] == [main, main]
    assert world.status(pull.sha).state == "error" and "no base" in world.bot_said(pull.number)[0]


def test_a_fail_and_a_pass_on_main_are_history_only_for_later_commits(github_world, start_bot):
    world, bot = github_world, start_bot(github_world)
    bot.lab.verdicts[TEST] = "not-reproduced"
    for state in ("failure", "success"):
        sha = world.commit(PROJECT)
        world.rerun(bot.ci(sha, failing=[TEST]))
        world.end_ci(sha, "success", artifacts={"junit": {"junit.xml": junit(passing=[TEST])}})
        bot.read(sha, 2)
        assert world.status(sha).state == state
    assert [question.in_history for _, _, question in bot.lab.asked] == [False, True, True]
    assert len(world.issues()) == 1


def test_one_job_s_history_is_not_another_s_and_a_vague_failure_has_none(github_world, start_bot):
    world = github_world
    world.jobs = ("test", "test-gpu")
    bot = start_bot(world)

    def fails(sha, red, **output):
        for name in world.jobs:
            world.end_ci(sha, job=name, **(output if name == red else {"result": "success"}))
        bot.read(sha)
        return bot.lab.asked[-1][2]

    fails(world.commit(PROJECT), "test-gpu", artifacts=REPORT)
    pull = world.open_pull({"a": "1"})
    question = fails(pull.sha, "test", artifacts=REPORT)
    assert not question.in_history and question.passed_on_base
    question = fails(world.push(pull, {"a": "2"}), "test-gpu", artifacts=REPORT)
    assert question.in_history and not question.passed_on_base
    assert "Matches known flake" in world.bot_said(pull.number)[0]
    assert not fails(world.push(pull, {"a": "3"}), "test-gpu", log=LOG).in_history
    assert "Matches known flake" not in world.bot_said(pull.number)[0]


@pytest.mark.parametrize(
    ("forge", "event"),
    [("gitea", "issue_comment"), ("github", "workflow_run"), ("github", "pull_request_target")],
)
def test_a_run_that_may_have_checked_out_anything_is_no_test_of_main(forge, event, request, start_bot):
    world = request.getfixturevalue(f"{forge}_world")
    bot = start_bot(world)
    sha = project(world, ci=f"on: {event}\njobs:\n{job('test', 'pytest')}")
    if forge == "gitea":
        world.comment(world.open_issue("Try it"), "/test")
    else:
        world.state.start_runs(event, sha, "main", world.state)
    bot.ci(sha, failing=[TEST])
    assert not bot.lab.asked and world.status(sha) is None
    assert bot.store.runs.rate(world.repo, TEST).runs == 0
