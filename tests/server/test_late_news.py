"""What the bot learns late, or in the wrong order."""

from dataclasses import replace
from datetime import UTC, datetime

from flakebot.ci.runs import CiRun
from flakebot.forges.events import Commented, RunEnded
from flakebot.model.errors import CannotRun
from flakebot.server.ci.ingest import IngestRun
from flakebot.server.ci.report import report
from flakebot.server.ci.triage import TriageRun
from flakebot.server.commands.grammar import BotCommand, Verb
from flakebot.server.commands.target import Target
from flakebot.server.commands.triage import Triage
from flakebot.server.issues.fixes import close_if_proven
from flakebot.server.jobs.task import Running
from flakebot.server.routing import route
from flakebot.store.jobs import JobRecord
from tests.support.bot import PROJECT, TEST
from tests.support.world import until

NOW = datetime.now(UTC)
LOG = f"=== short test summary info ===\nFAILED {TEST} - assert 3 < 2\n=== 1 failed in 0.10s ===\n"


def unwatched(start_bot, world):
    """It hears only what the test tells it."""
    bot = start_bot(world, webhooks=False, poll_interval=3600)
    until(lambda: bot.store.notes.get(world.repo, "polled:comments"), "the first poll to end")
    return bot


def test_a_rerun_that_was_quicker_than_the_bot_hides_no_failure(github_world, start_bot):
    world = github_world
    world.commit(PROJECT)
    pull = world.open_pull({"a": "1"})
    bot = unwatched(start_bot, world)
    bot.lab.verdicts[TEST] = "new-flake"
    run_id = world.end_ci(pull.sha, log=LOG)
    world.rerun(run_id)
    world.end_ci(pull.sha, "success")
    route(bot.core, RunEnded(world.repo, run_id, pull.sha, None))
    bot.settle()
    assert world.status(pull.sha).state == "failure" and "`new-flake`" in world.bot_said(pull.number)[0]


def test_a_green_workflow_does_not_hide_a_run_that_could_not_be_read(github_world, start_bot):
    world = github_world
    world.commit(PROJECT)
    pull = world.open_pull({"a": "1"})
    bot = unwatched(start_bot, world)
    run_id = world.end_ci(pull.sha, log=LOG)
    IngestRun(repo=world.repo, run_id=run_id, ended=0).abandon(Running(bot.core, None), "refused")
    bot.store.runs.add(CiRun(world.repo, 999, 1, "lint.yml", pull.sha, "success", NOW, pull=pull.number))
    report(bot.core, world.repo, pull.sha)
    assert world.status(pull.sha).state == "error"

    route(bot.core, RunEnded(world.repo, run_id, pull.sha, None))
    bot.settle()
    assert world.status(pull.sha).state == "success"


def test_a_webhook_overrules_a_poll_that_could_not_see_the_right_to_write(github_world, start_bot):
    world = github_world
    world.commit(PROJECT)
    bot, number = unwatched(start_bot, world), world.open_issue("Odd failures")
    world.comment(number, f"/bot soak {TEST} --runs 7", by="reader")
    world.comment(number, "/bot help")
    for comment in bot.core.repo(world.repo).comments(number):
        for can_write in (None, True, True, None):
            route(bot.core, Commented(world.repo, comment, can_write))
    bot.settle()
    said = world.bot_said(number)
    assert len(said) == 3 and "3/7" in "".join(said) and len(bot.lab.asked) == 1


def test_a_cancelled_triage_leaves_nothing_pending_beside_another_run_s_job(github_world, start_bot):
    world, bot = github_world, start_bot(github_world)
    world.commit(PROJECT)
    pull = world.open_pull({"a": "1"}, fork=True)
    bot.ci(pull.sha, failing=[TEST])
    (run,) = bot.store.runs.on_commit(world.repo, pull.sha)
    bot.store.runs.set_untried([run.jobs[0].failures[0].id], "")
    other = TriageRun(repo=world.repo, run_id=999, attempt=1, environment="default", pull=pull.number)
    bot.core.queue.store([other], limit=10)

    target = Target(pull.number, pull.sha, pull.number, fork=True)
    task = Triage(repo=world.repo, comment=1, index=0, command=BotCommand(Verb.TRIAGE), target=target)
    record = JobRecord(task.id, task.kind, world.repo, "", {}, "quick", 1, NOW, cancel="stop", started_at=NOW)
    task.abandon(Running(bot.core, record), "stop")
    assert bot.store.runs.on_commit(world.repo, pull.sha)[0].jobs[0].failures[0].untried == "stop"
    bot.store.jobs.update(bot.store.jobs.get(other.id), state="done")


def test_a_proof_does_not_close_an_issue_that_has_failed_with_the_fix_in(github_world, start_bot):
    world, bot = github_world, start_bot(github_world)
    bot.ci(world.commit(PROJECT), failing=[TEST])
    (issue,) = world.issues()
    pull = world.open_pull({"a": "1"}, body=f"Fixes #{issue.number}")
    until(lambda: world.bot_said(pull.number), "the verification")
    bot.settle()
    before, merged = bot.case(issue.number), world.commit({"a": "1"})
    bot.ci(merged, failing=[TEST])
    landed = replace(bot.core.repo(world.repo).pull(pull.number), open=False, merged_as=merged)
    assert not close_if_proven(bot.core, world.repo, before, landed)
    assert world.issues()[0].open


def test_the_check_run_follows_a_rerun_that_clears_an_error(github_world, start_bot):
    world = github_world
    world.use_app()
    bot = start_bot(world)
    world.commit(PROJECT)
    pull = world.open_pull({"a": "1"})
    bot.lab.verdicts[pull.sha] = CannotRun("no such interpreter")
    world.rerun(bot.ci(pull.sha, failing=[TEST]))
    assert world.check(pull.sha).conclusion == "failure"
    bot.ci(pull.sha)
    assert world.check(pull.sha).conclusion == "success"
