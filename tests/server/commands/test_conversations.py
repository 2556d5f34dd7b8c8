"""Every command, on both forges, with real webhooks and a scripted engine."""

import time

from flakebot.model.result import Proof, Result
from flakebot.model.trial import Isolation, Tally
from tests.support.bot import PROJECT, TEST, junit
from tests.support.world import until

OTHER = "tests/test_estimate.py::test_offset"


def reply_to(world, number, comment):
    found = [said for said in world.bot_said(number) if f"command:{comment}:" in said]
    assert len(found) <= 1
    return "".join(found)


def heard(bot, number, text, by="writer"):
    comment = bot.world.comment(number, text, by=by)
    until(lambda: bot.store.jobs.get(f"comment:{bot.world.repo}:{comment}"), "the comment to arrive")
    return comment


def ask(bot, number, text, by="writer"):
    comment = heard(bot, number, text, by)
    bot.settle()
    return reply_to(bot.world, number, comment)


def test_commands_on_a_pull_request(world, start_bot):
    bot = start_bot(world)
    bot.lab.present = [TEST, OTHER]
    world.commit(PROJECT)
    source = PROJECT["tests/test_estimate.py"] + "\n\ndef test_offset():\n    pass\n"
    pull = world.open_pull({"tests/test_estimate.py": source})

    heard(bot, pull.number, "/bot soak --runs 111", by="reader")
    ask(bot, pull.number, "/bot help", by="reader")
    (notice,) = world.bot_said(pull.number)
    assert "write access" in notice and not bot.lab.asked

    comment = heard(bot, pull.number, "Let us see.\r\n /BOT  Soak \u2014runs 222 --load 999\r\n")
    bot.settle()
    said = reply_to(world, pull.number, comment)
    assert "3/222" in said and OTHER in said and TEST not in said and pull.sha in said
    assert "lowered to its limit, 64" in said and bot.lab.asked[-1][1].profile.load == 64
    assert world.reactions(comment) == ["eyes"]

    bot.lab.verdicts[TEST] = "inconclusive"
    bot.ci(pull.sha, failing=[TEST])
    assert world.status(pull.sha).state == "failure"
    bot.lab.verdicts[TEST] = "flake"
    assert "`flake`" in ask(bot, pull.number, "/bot triage --budget 600")
    assert bot.lab.asked[-1][1].profile.budget == 600 and bot.lab.asked[-1][2].signature
    assert world.status(pull.sha).state == "success"

    assert "`fixed`" in ask(bot, pull.number, f"/bot verify `{OTHER}`")
    assert bot.lab.asked[-1][1].base not in (None, pull.sha)
    said = ask(bot, pull.number, "/bot status")
    assert "Nothing is queued" in said and "Verify, asked for" in said and TEST in said
    assert "`/bot diverge [TEST]`" in ask(bot, pull.number, "/bot")
    assert "did you mean `soak`" in ask(bot, pull.number, "/bot saok")
    assert "no profile" in ask(bot, pull.number, "/bot soak --profile fast")
    assert not bot.errors()


def test_progress_cancelling_and_a_new_push(world, start_bot, monkeypatch):
    monkeypatch.setattr("flakebot.server.commands.reply.FIRST_EDIT", 0.2)
    bot = start_bot(world)
    world.commit(PROJECT)
    pull = world.open_pull({"a": "1"})
    old = pull.sha
    bot.lab.held.add(old)

    soak = heard(bot, pull.number, f"/bot soak {TEST}")
    until(lambda: "1/10 so far" in reply_to(world, pull.number, soak), "progress")
    assert "**Cancelled** 1 job" in ask(bot, pull.number, "/bot cancel")
    assert "writer asked to stop" in reply_to(world, pull.number, soak).lower()

    soak = heard(bot, pull.number, f"/bot soak {TEST}")
    until(lambda: len(bot.lab.asked) == 2, "the second soak to start")
    world.push(pull, {"a": "2"})
    bot.settle()
    said = reply_to(world, pull.number, soak)
    assert "newer push" in said and old in said and pull.sha not in said
    assert not bot.store.results.of_test(world.repo, TEST)


def test_commands_on_an_issue_take_its_test(world, start_bot):
    bot = start_bot(world)
    sha = world.commit(PROJECT)
    bot.ci(sha, failing=[TEST])
    (issue,) = world.issues()

    assert "3/500" in ask(bot, issue.number, "/bot soak --profile Contention")
    assert "3/500" in world.issues()[0].body
    assert "This test is flaky" in ask(bot, issue.number, "/bot triage")
    assert "no fix is there yet" in ask(bot, issue.number, "/bot verify")

    fix = world.commit({"fix": "1"})
    bot.lab.verdicts[fix] = Result(TEST, Proof.FIXED, head=Tally(0, 900), base=Tally(9, 90), loosened=True)
    assert "weaker" in ask(bot, issue.number, "/bot verify") and world.issues()[0].open
    del bot.lab.verdicts[fix]
    assert "`fixed`" in ask(bot, issue.number, "/bot verify") and not world.issues()[0].open
    assert (bot.lab.asked[-1][1].head, bot.lab.asked[-1][1].base) == (fix, sha)


def test_run_reruns_the_jobs_or_else_the_tests(world, start_bot):
    bot = start_bot(world)
    world.commit(PROJECT)
    pull = world.open_pull({"a": "1"})
    assert "Nothing was run" in ask(bot, pull.number, "/bot run")
    run_id = world.end_ci(pull.sha, artifacts={"junit": {"junit.xml": junit([TEST])}})
    bot.read(pull.sha)
    bot.lab.verdicts[TEST] = Result(TEST, head=Tally(0, 1))

    said = ask(bot, pull.number, "/bot run")
    if world.kind == "github":
        assert "Rerunning the failed jobs" in said
        assert world.api("GET", f"/actions/runs/{run_id}")["run_attempt"] == 2
    else:
        assert "reran the failed tests itself" in said and "passed (0/1)" in said
        profile = bot.lab.asked[-1][1].profile
        assert (profile.runs, profile.isolation) == (1, Isolation.PROCESS)


def test_a_fork_runs_only_at_a_head_that_the_maintainer_can_have_read(world, start_bot):
    bot = start_bot(world)
    world.commit(PROJECT)
    pull = world.open_pull({"a": "1"}, fork=True)
    bot.ci(pull.sha, failing=[TEST])
    seen_by = int(time.time())
    until(lambda: time.time() > seen_by + 1, "a later second, since comments carry no finer time")
    assert not bot.lab.asked
    bot.lab.held.add(pull.sha)
    heard(bot, pull.number, "/bot triage tests/test_estimate.py")
    until(lambda: bot.lab.asked, "the trials to start")
    assert world.status(pull.sha).state == "pending"
    ask(bot, pull.number, "/bot cancel")
    assert world.status(pull.sha).state == "failure"
    bot.lab.held.clear()
    assert "`flake`" in ask(bot, pull.number, "/bot triage")
    assert bot.lab.asked[-1][1].fork and world.status(pull.sha).state == "success"

    read = pull.sha
    world.push(pull, {"a": "2"})
    assert "not this pull request's head" in ask(bot, pull.number, f"/bot soak {TEST} --commit {read}")
    assert len(bot.lab.asked) == 2
    assert "3/1,000" in ask(bot, pull.number, f"/bot soak {TEST} --commit {pull.sha}")
    assert bot.lab.asked[-1][1].fork


def test_the_poll_finds_commands_and_a_person_has_a_limit(world, start_bot):
    world.commit(PROJECT)
    bot = start_bot(world, webhooks=False, commands_per_hour=2, command_prefix="@flaky")
    number = world.open_issue("Odd failures")
    bot.stop()
    unseen = world.open_pull({"a": "1"}, fork=True)
    early = world.comment(unseen.number, f"@flaky soak {TEST}")
    world.comment(number, f"> @flaky soak {TEST}\n\n```\n@flaky help\n```\n/bot help")
    world.comment(number, "@flaky help", by="flakebot")
    bot.start()

    assert "had not seen" in until(lambda: reply_to(world, unseen.number, early), "the refusal")
    assert "3/7" in ask(bot, number, f"@flaky soak {TEST} --runs 7")
    ask(bot, number, "@flaky help")
    ask(bot, number, "@flaky status")
    _, _, limit = world.bot_said(number)
    assert "limit of 2 commands" in limit and len(bot.lab.asked) == 1
    assert "Nothing to cancel" in ask(bot, number, "@flaky cancel")
    assert "Name one" in ask(bot, number, "@flaky soak", by="owner")
