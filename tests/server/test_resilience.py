"""Nothing lost, nothing twice."""

import hashlib
import hmac
import logging
import random
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import httpx

from flakebot.server.webhook import MAX_DELIVERY
from flakebot.store.jobs import JobRecord
from tests.support.bot import PROJECT, TEST, junit
from tests.support.world import until

RED = {"junit": {"junit.xml": junit([TEST])}}


def test_repeated_and_shuffled_deliveries_and_502s_leave_one_issue_and_one_comment(github_world, start_bot):
    world, hub = github_world, github_world.hub
    bot = start_bot(world)
    hub.hold = True
    main = world.commit(PROJECT)
    world.end_ci(main, artifacts=RED)
    pull = world.open_pull({"a": "1"})
    world.end_ci(pull.sha, artifacts=RED)
    old = pull.sha
    world.end_ci(world.push(pull, {"a": "2"}), artifacts=RED)

    for path in ("/issues$", "/comments$", "/statuses/"):
        hub.fail("POST", path, after_write=True)
    hub.limit_rate(1)
    deliveries = hub.deliveries * 2
    random.Random(0).shuffle(deliveries)
    assert {hub.redeliver(delivery) for delivery in deliveries} == {202}
    bot.settle()

    (issue,) = world.issues()
    (said,) = world.bot_said(pull.number)
    assert pull.sha in said and f"#{issue.number}" in said
    assert [world.status(sha).state for sha in (main, old, pull.sha)] == ["success", "failure", "success"]
    assert len(bot.lab.asked) == 2 and not bot.errors()


def test_polling_alone_serves_and_a_stopped_job_resumes(world, start_bot):
    bot = start_bot(world, webhooks=False, webhook_secret=None)
    main = world.commit(PROJECT)
    bot.lab.held.add(main)
    bot.ci(main, failing=[TEST], settle=False)
    until(lambda: bot.lab.asked, "trials to begin")
    bot.stop()
    assert world.issues() == []

    pull = world.open_pull({"a": "1"})
    world.end_ci(pull.sha, artifacts=RED)
    bot.lab.held.clear()
    bot.start()
    until(lambda: world.bot_said(pull.number), "the missed run to be caught up")
    bot.settle()
    (issue,) = world.issues()
    assert world.status(main).state == "success"
    world.close(issue.number)
    until(lambda: bot.case(issue.number).fix == main, "the closing to be noticed")


def test_outages_of_the_forge_and_of_postgresql_delay_work(github_world, start_bot, postgres, postgres_url):
    world = github_world
    bot = start_bot(world, database_url=postgres_url)
    main = world.commit(PROJECT)
    bot.lab.held.add(main)
    bot.ci(main, failing=[TEST], settle=False)
    until(lambda: bot.lab.asked, "trials to begin")
    postgres.stop()
    try:
        assert world.hub.redeliver(world.hub.deliveries[-1]) == 503
    finally:
        postgres.start()
    with world.hub.outage():
        bot.lab.held.clear()
        until(lambda: any(job.turn > 3 for job in bot.store.jobs.unfinished()), "several tries")
    bot.settle()
    assert len(world.issues()) == 1 and len(bot.lab.asked) == 1


def test_a_job_that_keeps_failing_ends_in_a_visible_error(github_world, start_bot):
    world = github_world
    bot = start_bot(world)
    main = world.commit(PROJECT | {".flakebot.toml": "[issues]\ndayly_cap = 1\n"})
    bot.ci(main, failing=[TEST])
    (digest,) = world.issues()
    assert world.status(main).state == "error" and "did you mean daily_cap" in digest.body

    main = world.commit({".flakebot.toml": None})
    bot.lab.verdicts[main] = ZeroDivisionError("oops")
    bot.ci(main, failing=[TEST])
    assert world.status(main).state == "error" and "oops" in world.issues()[0].body
    assert [job.turn for job in bot.errors()] == [3, 1]
    bot.expects_bugs = True

    bot.ci(world.commit({"a": "1"}), failing=[TEST])
    assert "oops" not in world.issues()[0].body


def test_a_dry_run_logs_its_writes_and_makes_none(github_world, start_bot, caplog):
    world = github_world
    caplog.set_level(logging.INFO, "flakebot")
    bot = start_bot(world, dry_run=True)
    main = world.commit(PROJECT)
    bot.ci(main, failing=[TEST])
    pull = world.open_pull({"a": "1"})
    bot.ci(pull.sha, failing=[TEST])
    assert (world.issues(), world.comments(pull.number), world.labels()) == ([], [], [])
    assert world.status(main) is None and world.status(pull.sha) is None
    assert caplog.text.count("dry run: open_issue") == 1
    assert "dry run: comment" in caplog.text and "dry run: set_status" in caplog.text


def test_bad_deliveries_are_refused_and_a_job_that_never_reached_its_queue_is_run(github_world, start_bot):
    bot = start_bot(github_world)

    def deliver(body, secret=github_world.secret):
        signature = hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()
        headers = {"X-GitHub-Event": "workflow_run", "X-Hub-Signature-256": f"sha256={signature}"}
        return httpx.post(f"{bot.url}/webhook", content=body, headers=headers, trust_env=False).status_code

    assert deliver(b"{}", "wrong") == 401
    assert deliver(b"{") == deliver(b"[]") == deliver(b"[" * 100_000) == 400
    assert deliver(b" " * (MAX_DELIVERY + 1)) == 413
    assert bot.store.jobs.recent() == []

    then = datetime.now(UTC) - timedelta(minutes=1)
    stranded = JobRecord(
        "old", "issues", github_world.repo, "", {"repo": github_world.repo}, "quick", 10, then
    )
    bot.store.jobs.add(stranded)
    bot.store.jobs.add(replace(stranded, id="deadly", starts=30))
    bot.core.queue.mend()
    bot.settle()
    assert {job.id: job.state for job in bot.store.jobs.recent()} == {"old": "done", "deadly": "error"}
