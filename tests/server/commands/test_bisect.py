"""`/bot bisect`, and the commit that a new issue gets unasked."""

import httpx

from flakebot.model.bisection import Bisection, CommitChance, LoggedCommit, Onset
from flakebot.server.engines import SandboxedEngines, open_workspaces
from tests.server.commands.test_real_engine import PACKAGES
from tests.server.commands.test_real_engine import PROJECT as REAL_PROJECT
from tests.support.bot import PROJECT
from tests.support.programs import need
from tests.support.results import TEST
from tests.support.world import until


def ask(bot, number, command):
    said = len(bot.world.bot_said(number))
    bot.world.comment(number, command)
    until(lambda: len(bot.world.bot_said(number)) > said, "the reply")
    until(lambda: not bot.store.jobs.unfinished(), "the answer", 600)
    return bot.world.bot_said(number)[-1]


def test_a_new_issue_gets_the_commit_and_its_pull_request_once(github_world, start_bot):
    world, bot = github_world, start_bot(github_world, dashboard_password="correct horse")
    world.commit(PROJECT)
    pull = world.open_pull({"model.py": "noise = 1\n"})
    culprit = world.merge(pull)
    commit = LoggedCommit(culprit, subject="Closes #1 for @owner <!-- flakebot:end bisection -->")
    bot.lab.bisection = Bisection(Onset.FOUND, (CommitChance(commit, 0.999),))

    for _ in range(2):
        bot.ci(world.commit({"NOTES": str(_)}), failing=[TEST])

    (issue,) = world.issues()
    assert f"It came in with {culprit} in #{pull.number}." in issue.body and len(bot.lab.bisected) == 1
    assert "@owner" not in issue.body and issue.body.count("<!-- flakebot:end bisection -->") == 1
    where, login = {"repo": world.repo, "test": TEST}, {"Authorization": "Bearer correct horse"}
    page = httpx.get(f"{bot.url}/dashboard/test", params=where, headers=login).text
    assert "First bad commit" in page and f"/commit/{culprit}" in page


def test_it_can_be_switched_off_and_still_asked_for_but_not_on_a_fork(github_world, start_bot):
    world, bot = github_world, start_bot(github_world)
    good = world.commit({**PROJECT, ".flakebot.toml": "[issues]\nbisect = false\n"})
    bot.ci(world.commit({"NOTES": "a"}), failing=[TEST])
    (issue,) = world.issues()
    fork = world.open_pull({"NOTES": "b"}, fork=True)
    bot.settle()

    assert "earlier commits" in ask(bot, fork.number, f"/bot bisect {TEST} --commit {fork.sha}")
    assert "from before" in ask(bot, issue.number, f"/bot bisect --good {world.commit({'NOTES': 'c'})}")
    assert not bot.lab.bisected
    assert "No commit is named yet" in ask(bot, issue.number, f"/bot bisect --good {good[:8]}")
    assert [bench.base for bench in bot.lab.bisected] == [good]


def test_each_commit_runs_in_the_sandbox(github_world, start_bot):
    need("bwrap")
    world, bot = github_world, start_bot(github_world, sandbox_paths=PACKAGES)
    bot.stop()
    bot.lab = SandboxedEngines(open_workspaces(bot.core.settings))
    bot.start()
    draws = "import random, app\n\ndef test_it():\n    assert random.random() >= app.RATE\n"
    settings = {".flakebot.toml": REAL_PROJECT[".flakebot.toml"]}
    good = world.commit({**settings, "test_it.py": draws, "app.py": "RATE = 0\n"})
    culprit = world.commit({"app.py": "RATE = 0.5\n"})
    world.commit({"NOTES": "a"})

    said = ask(bot, world.open_issue("Flaky"), f"/bot bisect test_it.py::test_it --good {good}")
    assert f"It came in with {culprit}." in said and not bot.errors()
