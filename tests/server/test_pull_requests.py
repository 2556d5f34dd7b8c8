"""Conversations on pull requests, with real webhooks."""

from dataclasses import replace

from flakebot.model.result import Proof
from flakebot.server.ci.triage import request_triage
from flakebot.server.outdated import marked
from flakebot.workspaces.sandboxed import SetupFailed
from tests.support.bot import PROJECT, TEST, junit
from tests.support.results import FLAKE
from tests.support.world import until


def test_one_comment_follows_the_head_and_a_new_push_cancels_the_old_work(world, start_bot, monkeypatch):
    monkeypatch.setenv("INDEX", "https://user:hunter_2_secret@index.example")
    bot = start_bot(world, setup_env="INDEX")
    world.commit(PROJECT)
    pull = world.open_pull({"a": "1"})
    bot.lab.verdicts[pull.sha] = "regression"
    bot.ci(pull.sha, failing=[TEST])
    (first,) = world.comments(pull.number)
    assert "`regression`" in first.body and pull.sha in first.body
    assert world.status(pull.sha).state == "failure" and world.issues() == []

    old = world.push(pull, {"a": "2"})
    bot.lab.held.add(old)
    bot.ci(old, failing=[TEST], settle=False)
    until(lambda: any(job.progress for job in bot.store.jobs.unfinished()), "live progress")
    until(lambda: world.status(old), "a status")
    assert world.status(old).state == "pending"
    world.push(pull, {"a": "3"})
    until(lambda: world.status(old).state != "pending", "the old head's work to be cancelled")
    assert "newer push" in world.status(old).description
    (stale,) = world.comments(pull.number)
    assert stale.body.startswith("> **Out of date.**") and stale.body.endswith(f"\n\n{first.body}")

    bot.lab.verdicts[pull.sha] = SetupFailed("set-up failed", "401 for hunter_2_secret\nNo matching numpy")
    bot.ci(pull.sha, failing=[TEST])
    (said,) = world.bot_said(pull.number)
    assert "`error`" in said and "No matching numpy" in said and "hunter" not in said
    assert "Out of date" not in said
    assert world.status(pull.sha).state == "error"

    bot.ci(world.push(pull, {"a": "4"}))
    (last,) = world.comments(pull.number)
    assert last.id == first.id and "No test fails" in last.body
    assert world.status(pull.sha).state == "success"


def test_a_push_marks_the_verdict_and_the_proof_as_old_before_ci_has_run(github_world, start_bot):
    world = github_world
    bot = start_bot(world)
    main = world.commit(PROJECT)
    bot.ci(main, failing=[TEST])
    (issue,) = world.issues()
    assert f"Commit `{main[:10]}`" in issue.body
    pull = world.open_pull({"a": "1"}, body=f"fixes #{issue.number}")
    until(lambda: world.bot_said(pull.number), "the proof")
    old = pull.sha
    bot.lab.verdicts[old] = "inconclusive"
    bot.ci(old, failing=[TEST])
    assert "comment `/bot triage` with" in world.bot_said(pull.number)[1]

    bot.lab.verdicts[TEST] = replace(FLAKE, verdict=Proof.UNPROVEN)
    with bot.store.db.lock(world.repo, "comments"):  # Until the new head's trials are held.
        bot.lab.held.add(world.push(pull, {"a": "2"}))
    notice = f"> **Out of date.** This is about commit {old}."
    until(lambda: all(said.startswith(notice) for said in world.bot_said(pull.number)), "both notices")
    bot.lab.held.clear()
    bot.settle()
    proof, verdict = world.bot_said(pull.number)
    assert proof.startswith("**The fix is not proven") and verdict.startswith(notice)


def test_a_comment_is_marked_once_and_cleared_when_its_commit_returns():
    said = "**This change broke the test.**\n\n<sub>For commit aaa</sub>"
    assert marked(said, "aaa") == said != marked(said, "bbb")
    assert marked(marked(said, "bbb"), "ccc") == marked(said, "bbb")
    assert marked(marked(said, "bbb").replace("\n", "\r\n"), "aaa") == said.replace("\n", "\r\n")
    assert marked("About no commit.", "bbb") == "About no commit."


def test_a_fork_gets_history_alone_until_a_maintainer_approves(world, start_bot):
    bot = start_bot(world)
    bot.ci(world.commit(PROJECT), failing=[TEST])
    (issue,) = world.issues()
    pull = world.open_pull({"a": "1"}, body=f"fixes #{issue.number}", fork=True)
    bot.ci(pull.sha, failing=[TEST])
    until(lambda: len(world.bot_said(pull.number)) == 2, "both notices")
    said = "".join(world.bot_said(pull.number))
    assert f"known flake #{issue.number}" in said and "`/bot triage`" in said and "`/bot verify`" in said
    assert world.status(pull.sha).state == "failure" and len(bot.lab.asked) == 1

    request_triage(bot.core, bot.store.runs.on_commit(world.repo, pull.sha)[0], approved="comment:1")
    bot.settle()
    _, bench, question = bot.lab.asked[-1]
    assert bench.fork and question.in_history
    assert world.status(pull.sha).state == "success" and len(world.bot_said(pull.number)) == 2
    assert f"| #{pull.number} |" in world.issues()[0].body


def test_an_app_posts_a_check_and_reruns_flakes_once_when_asked_to(github_world, start_bot):
    world = github_world
    world.use_app()
    bot = start_bot(world)
    world.commit(PROJECT | {".flakebot.toml": "[issues]\nrerun_flakes = true\n"})
    pull = world.open_pull({"a": "1"})
    bot.ci(pull.sha, failing=[TEST])
    check = world.check(pull.sha)
    assert check.conclusion == "success" and "`flake`" in check.summary
    assert [each["path"] for each in check.annotations] == ["tests/test_estimate.py"]
    assert "Found while checking a pull request" in world.issues()[0].body

    run_id = bot.ci(pull.sha, failing=[TEST])
    run = world.api("GET", f"/actions/runs/{run_id}")
    assert (run["run_attempt"], run["status"]) == (2, "completed")


def test_every_failed_job_must_be_explained(github_world, start_bot):
    world = github_world
    world.jobs = ("test (3.11)", "test (windows)", "lint", "build")
    bot = start_bot(world)
    world.commit(PROJECT)
    pull = world.open_pull({"a": "1"})
    report = {"junit.xml": junit([TEST])}
    world.end_ci(pull.sha, job="lint", log="E501 line too long")
    world.end_ci(pull.sha, job="build", log="OSError: [Errno 28] No space left on device")
    world.end_ci(pull.sha, job="test (3.11)", artifacts={"junit-3.11": report})
    world.end_ci(pull.sha, job="test (windows)", artifacts={"junit-windows": report})
    bot.read(pull.sha)
    (said,) = world.bot_said(pull.number)
    for part in ("`flake`", "No environment", "`lint` failed with no failing test", "`build` died of"):
        assert part in said
    assert world.status(pull.sha).state == "error"
    assert [bench.environment.python for _, bench, _ in bot.lab.asked] == ["python3.11"]
