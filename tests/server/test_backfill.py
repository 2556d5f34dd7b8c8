import json
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from typer.testing import CliRunner

from flakebot.cli import app
from flakebot.forges.errors import RetryLater
from flakebot.model.errors import UserError
from flakebot.server import service
from flakebot.server.backfill import HISTORY, file_flake, read_history
from flakebot.server.context import open_bot
from flakebot.settings.bot import BotSettings
from flakebot.store.flaky_tests import FlakeSign, FlakyTests
from tests.support.bot import PROJECT, ScriptedLab, junit
from tests.support.results import TEST
from tests.support.world import until

SINCE = datetime.now(UTC) - timedelta(days=1)
RED_LOG = f"""\
=========================== short test summary info ============================
FAILED {TEST} - AssertionError: assert 3 < 2
============================== 1 failed in 0.10s ===============================
"""


def end_ci(world, sha, fails):
    """Returns once the forge lists the run as ended."""
    report = junit(failing=[TEST]) if fails else junit(passing=[TEST])
    conclusion, log = ("failure", RED_LOG) if fails else ("success", "")
    run_id = world.end_ci(sha, conclusion, log, artifacts={"junit": {"junit.xml": report}})
    until(lambda: world.forge().repo(world.repo).run(run_id).conclusion == conclusion, "the run to end")
    return run_id


def history(world, *failures):
    return [end_ci(world, world.commit(PROJECT), fails) for fails in failures]


@pytest.fixture
def backfill(tmp_path, monkeypatch):
    monkeypatch.setattr(service, "start_logging", lambda bot: None)  # It would outlast the test.

    def run(world, *args, **settings):
        env = world.bot_env() | {"FLAKEBOT_DATA": str(tmp_path), **settings}
        return CliRunner().invoke(app, ["backfill", *args], env=env, catch_exceptions=False)

    return run


@pytest.fixture
def bot(github_world, tmp_path):
    given = {name.removeprefix("FLAKEBOT_").lower(): value for name, value in github_world.bot_env().items()}
    with closing(open_bot(BotSettings(**given, data=tmp_path))) as bot:
        yield replace(bot, engines=ScriptedLab())


def read(bot, watch=lambda progress: None, **options):
    return read_history(bot, bot.settings.repos[0], SINCE, watch, **options)


def ranked(bot):
    return FlakyTests(bot.store.db, 10).ranked(bot.settings.repos, SINCE)


def test_the_command_ranks_history_and_writes_nothing(gitea_world, backfill):
    world = gitea_world
    history(world, True, False, True)
    pull = world.open_pull({"NOTES": "a"})
    end_ci(world, pull.sha, True)

    first = backfill(world)
    assert (first.exit_code, first.stderr) == (0, f"{world.repo}: read 4 CI runs\n")
    assert [line.split()[-6:] for line in first.stdout.splitlines() if TEST in line] == [
        ["s", "2/3", "comes", "and", "goes", TEST]
    ]
    again = backfill(world, "--json", world.repo.upper())
    assert "read 0 CI runs, 4 read before" in again.stderr
    assert [(each["test"], each["blocked_pulls"]) for each in json.loads(again.stdout)["tests"]] == [
        (TEST, [pull.number])
    ]
    assert (world.issues(), world.bot_said(pull.number), world.status(pull.sha)) == ([], [], None)


def test_bad_input_is_named(github_world, backfill):
    with pytest.raises(UserError, match="does not watch 'owner/elsewhere'"):
        backfill(github_world, "owner/elsewhere")
    with pytest.raises(UserError, match="401"):
        backfill(github_world, FLAKEBOT_TOKEN="not-a-real-token")


def test_a_red_attempt_behind_a_green_rerun_is_found(github_world, bot):
    sha = github_world.commit(PROJECT)
    run_id = end_ci(github_world, sha, True)
    github_world.rerun(run_id)
    end_ci(github_world, sha, False)
    read(bot)
    assert [(each.test, each.evidence) for each in ranked(bot)] == [(TEST, FlakeSign.RERUN)]
    # Or the commit's status would wait for ever for experiments that nobody asked for.
    assert bot.store.runs.get(github_world.repo, run_id, 1).jobs[0].failures[0].untried == HISTORY


def test_it_waits_out_a_limit_and_resumes_after_an_outage(github_world, bot, pass_time):
    history(github_world, True, False, True)
    waits = []

    def sleep(seconds):
        waits.append(seconds)
        pass_time(seconds)

    def trouble(progress):
        if progress.step == "Reading CI run 1 of 3":
            github_world.hub.limit_rate(90)
        if progress.step == "Reading CI run 3 of 3":
            github_world.hub.limit_rate(90, times=4)

    with pytest.raises(RetryLater):
        read(bot, trouble, sleep=sleep)
    assert len(waits) == 4 and min(waits) > 10
    pass_time(90)
    assert str(read(bot)) == "read 1 CI run, 2 read before"


def test_runs_since_the_bot_came_are_left_to_it(github_world, bot):
    bot.store.notes.set(github_world.repo, "watched-since", datetime.now(UTC) - timedelta(hours=1))
    history(github_world, True)
    assert read(bot).read == 0


def test_only_a_flake_that_still_fails_is_filed(github_world, bot):
    sha = github_world.commit(PROJECT)
    github_world.rerun(end_ci(github_world, sha, True))
    end_ci(github_world, sha, False)
    tip = github_world.commit({"NOTES": "later"})
    read(bot)
    (flaky,) = ranked(bot)

    bot.engines.verdicts[tip] = "not-reproduced"
    file_flake(bot, flaky, SINCE, lambda progress: None)
    assert github_world.issues() == []

    bot.engines.verdicts[tip] = "flake"
    for _ in range(2):
        file_flake(bot, flaky, SINCE, lambda progress: None)
    assert [issue.title for issue in github_world.issues()] == [f"Flaky test: {TEST}"]
    assert ranked(bot)[0].case.number == 1
