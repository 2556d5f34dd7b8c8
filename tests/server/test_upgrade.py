"""Databases that the released bot left during a triage. `released/record.py` made the dumps."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from flakebot.model.result import Verdict
from flakebot.model.trial import Tally
from tests.support.bot import PROJECT, TEST
from tests.support.github import FakeGitHub
from tests.support.github_world import GitHubWorld

DUMPS = Path(__file__).parent / "released"
UNFINISHED = """
    SELECT state, status FROM jobs JOIN workflow_status ON workflow_uuid = id || '#' || turn
    WHERE state != 'done'
"""


@pytest.mark.parametrize(
    ("end", "left"), [("stopped", ("queued", "ENQUEUED")), ("killed", ("running", "PENDING"))]
)
def test_runs_results_cases_and_an_unfinished_job_open_whole_and_give_a_status(
    start_bot, tmp_path, end, left
):
    with FakeGitHub(None) as hub, GitHubWorld(hub, "shop") as world:
        world.jobs = ("build",)
        main = world.commit(PROJECT)
        issue = world.open_issue("Flaky test", by="flakebot")
        pull = world.open_pull({"a": "1"})
        merge, dump = (
            world.state.pulls[pull.number]["merge_commit_sha"],
            (DUMPS / f"cd0e025-{end}.sql").read_text(),
        )
        (tmp_path / "data0").mkdir()
        with closing(sqlite3.connect(tmp_path / "data0/flakebot.db")) as database:
            database.executescript(
                dump.replace("<main>", main).replace("<head>", pull.sha).replace("<merge>", merge)
            )
            assert database.execute(UNFINISHED).fetchall() == [left]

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
