"""Made `cd0e025.sql`. Copy it to `tests/bot/` in a checkout of that commit, and run pytest on it there."""

import sqlite3
from dataclasses import replace
from pathlib import Path

from tests.support.bot import PROJECT, TEST, junit
from tests.support.github import FakeGitHub
from tests.support.github_world import GitHubWorld
from tests.support.results import FLAKE
from tests.support.world import until

CHATOPS = "on: issue_comment\njobs: {test: {steps: [run: pytest]}}\n"


def test_record(start_bot, tmp_path):
    with FakeGitHub(None) as hub, GitHubWorld(hub, "shop") as world:
        world.jobs = ("build",)
        bot = start_bot(world)
        bot.lab.verdicts[TEST] = replace(FLAKE, failure=None, base=None)
        main = world.commit(PROJECT | {".github/workflows/chatops.yml": CHATOPS})
        bot.ci(main, failing=[TEST], passing=["tests/test_estimate.py::test_other"])

        world.state.start_runs("issue_comment", main, "main", world.state)
        world.take_job(workflow="chatops.yml").finish("failure", "", {"junit": {"a.xml": junit([TEST])}})
        bot.read(main, 2)

        pull = world.open_pull({"a": "1"})
        bot.lab.held.add(pull.sha)
        bot.ci(pull.sha, failing=[TEST], settle=False)
        until(lambda: len(bot.lab.asked) == 3, "the pull request's trials to begin")
        bot.stop()
        (file,) = (tmp_path / "data0").glob("*.db")
        lines = (
            " ".join(line.split()) if line[0] == "C" else line for line in sqlite3.connect(file).iterdump()
        )
        Path("cd0e025.sql").write_text("\n".join(lines) + "\n")
        bot.start()
