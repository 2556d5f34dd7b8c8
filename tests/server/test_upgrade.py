"""A database that the released bot wrote, stopped during a triage. `released/record.py` made the dump."""

import sqlite3
from contextlib import closing
from pathlib import Path

from flakebot.model.result import Verdict
from flakebot.model.trial import Tally
from tests.support.bot import PROJECT, TEST
from tests.support.github import FakeGitHub
from tests.support.github_world import GitHubWorld

DUMP = Path(__file__).parent / "released/cd0e025.sql"
MAIN = "3561f8046260b151349d7d462d28ec07501d9374"
HEAD = "b48866311b66fc6605e0d09bfb05f1a08bebd7e8"
MERGE = "b6f46e6b4c2780c705772362a9d3479b0a8b790b"


def test_runs_results_cases_and_a_queued_job_open_whole_and_give_a_status(start_bot, tmp_path):
    with FakeGitHub(None) as hub, GitHubWorld(hub, "shop") as world:
        world.jobs = ("build",)
        main = world.commit(PROJECT)
        issue = world.open_issue("Flaky test", by="flakebot")
        pull = world.open_pull({"a": "1"})
        # The same history, made again, has other commit ids.
        merge, dump = world.state.pulls[pull.number]["merge_commit_sha"], DUMP.read_text()
        (tmp_path / "data0").mkdir()
        with closing(sqlite3.connect(tmp_path / "data0/flakebot.db")) as database:
            database.executescript(dump.replace(MAIN, main).replace(HEAD, pull.sha).replace(MERGE, merge))

        bot = start_bot(world)
        bot.settle()
        assert world.status(pull.sha).state == "success" and not bot.errors()
        assert f"#{issue}" in world.bot_said(pull.number)[0] and len(world.issues()) == 1
        assert [(bench.name, bench.base) for _, bench, _ in bot.lab.asked] == [("default", main)]

        pushed, commented = bot.store.runs.on_commit(world.repo, main)
        assert (pushed.on_default, commented.on_default) == (True, False)
        assert pushed.jobs[0].failures[0].result.verdict is Verdict.FLAKE
        assert bot.store.runs.rate(world.repo, TEST) == Tally(1, 1)
        assert bot.case(issue).tests == (TEST,)
        assert bot.lab.asked[0][2].in_history
