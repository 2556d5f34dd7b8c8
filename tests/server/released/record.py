"""Made the dumps beside it. Copy it to `tests/bot/` in a checkout of cd0e025, and run pytest on it there."""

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
        (file,) = (tmp_path / "data0").glob("*.db")
        commits = {
            "main": main,
            "head": pull.sha,
            "merge": world.state.pulls[pull.number]["merge_commit_sha"],
        }
        dump(file, "cd0e025-killed.sql", commits)
        bot.stop()
        dump(file, "cd0e025-stopped.sql", commits)
        bot.start()


def dump(file, name, commits):
    """The database as a kill would leave it. The same history, made again, has other commit ids."""
    sqlite3.connect(file).backup(copy := sqlite3.connect(":memory:"))
    text = "".join((" ".join(line.split()) if line[0] == "C" else line) + "\n" for line in copy.iterdump())
    for word, sha in commits.items():
        text = text.replace(sha, f"<{word}>")
    Path(name).write_text(text)
