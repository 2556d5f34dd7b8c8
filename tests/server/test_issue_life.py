"""Conversations about the default branch, with real webhooks."""

import shutil
from dataclasses import replace

from flakebot.model.result import Proof, Result
from flakebot.model.trial import Tally
from tests.support.bot import PROJECT, TEST, junit
from tests.support.results import FLAKE
from tests.support.world import until

OTHER = "tests/test_estimate.py::test_other"
GONE = "tests/test_gone.py::test_gone"


def test_an_issue_is_opened_updated_closed_and_reopened(world, start_bot):
    bot = start_bot(world)
    first = world.commit(PROJECT | {"CODEOWNERS": "tests/ @writer\n"})
    bot.ci(first, failing=[TEST])
    (issue,) = world.issues()
    assert "test_slope" in issue.title
    assert issue.labels == {"flakebot", "flake", "cause:tolerance"}
    assert all(part in issue.body for part in ("`flake`", "52/2,000", "```sh", "| `@writer` |"))
    assert world.status(first).state == "success"

    world.edit_issue(issue.number, body=f"Mine to fix.\r\n\r\n{issue.body}\r\n\r\nSee the wiki.")
    bot.ci(world.commit({"a": "1"}))
    bot.ci(world.commit({"a": "2"}), failing=[f"{TEST}[big]"], passing=[TEST])
    (issue,) = world.issues()
    assert issue.body.startswith("Mine to fix.") and issue.body.endswith("See the wiki.")
    assert "1/3 (33%)" in issue.body and "test_slope[big]" in issue.body
    assert world.bot_said(issue.number) == []

    old = world.open_pull({"old": "1"})
    fix = world.commit({"a": "fixed"})
    bot.ci(fix)
    world.close(issue.number)
    until(lambda: bot.case(issue.number).fix == fix, "the closing to be noticed")

    bot.ci(old.sha, failing=[TEST])
    assert world.status(old.sha).state == "success"
    assert f"#{issue.number}, which is closed" in world.bot_said(old.number)[0]
    assert not world.issues("open")

    bot.ci(world.commit({"a": "3"}), failing=[TEST])
    assert [each.open for each in world.issues()] == [True]
    (said,) = world.bot_said(issue.number)
    assert "Reopened" in said and fix in said

    world.close(issue.number, "not_planned")
    until(lambda: bot.case(issue.number).state == "dismissed", "the dismissal to be noticed")
    bot.ci(world.commit({"a": "4"}), failing=[TEST])
    assert [each.open for each in world.issues()] == [False]


def test_a_fix_is_verified_unasked_and_a_deleted_test_is_noticed(world, start_bot):
    bot = start_bot(world)
    bot.ci(world.commit(PROJECT | {"tests/test_gone.py": "def test_gone(): ..."}), [TEST, GONE])
    flaky, gone = (next(i for i in world.issues() if name in i.title) for name in ("slope", "test_gone"))

    bot.lab.verdicts[TEST] = Result(TEST, Proof.FIXED, head=Tally(0, 900), base=FLAKE.base, loosened=True)
    pull = world.open_pull({"a": "wider"}, body=f"Fixes #{flaky.number}")
    until(lambda: any("weaker" in said for said in world.bot_said(pull.number)), "the verification")
    del bot.lab.verdicts[TEST]
    world.push(pull, {"a": "seeded", "tests/test_gone.py": None})
    until(lambda: "The fix works" in world.bot_said(pull.number)[0], "the second verification")
    assert len(world.bot_said(pull.number)) == 1 and len(world.issues("open")) == 2

    merged = world.merge(pull)
    until(lambda: not world.issues("open") and world.bot_said(flaky.number), "both issues to close")
    bot.settle()
    (proof,) = world.bot_said(flaky.number)
    assert "`fixed`" in proof and "0/900" in proof
    assert bot.case(flaky.number).fix == merged
    (said,) = world.bot_said(gone.number)
    assert "no longer exists" in said and bot.case(gone.number).state == "deleted"


def test_floods_become_one_report_and_a_lost_database_files_nothing_twice(world, start_bot):
    bot = start_bot(world)
    green = world.commit(PROJECT | {".flakebot.toml": "[issues]\ndaily_cap = 2\n"})
    bot.ci(green)

    red = world.commit({"a": "broken"})
    bot.lab.verdicts[red] = "regression"
    bot.ci(red, failing=[f"tests/test_estimate.py::test_{n}" for n in range(500)])
    (mass,) = world.issues()
    assert "500 tests failed" in mass.body and f"{green}...{red}" in mass.body and "regression" in mass.labels
    assert len(bot.lab.asked) == 3
    assert world.status(red).state == "failure"
    bot.ci(world.commit({"a": "mended"}))
    assert not world.issues("open")

    bot.ci(world.commit({"a": "1"}), failing=[TEST, OTHER])
    _, flaky, digest = world.issues()
    assert "test_slope" in flaky.title and "digest" in digest.title and "test_other" in digest.body

    bot.settle()
    bot.stop()
    shutil.rmtree(bot.core.settings.data)
    bot.start()
    bot.lab.verdicts[TEST] = replace(FLAKE, head=Tally(7, 777))
    bot.ci(world.commit({"a": "2"}), failing=[TEST, OTHER])
    assert [each.number for each in world.issues()] == [mass.number, flaky.number, digest.number]
    assert "7/777" in world.issues()[1].body and len(bot.case(flaky.number).runs) == 2


def test_editing_the_failing_line_files_no_second_issue(github_world, start_bot):
    world, bot = github_world, start_bot(github_world)
    bot.ci(world.commit(PROJECT), failing=[TEST])
    sha = world.commit({path: source.replace("< 2", "< 2.5") for path, source in PROJECT.items()})
    report = junit([TEST]).replace("slope() &lt; 2", "slope() &lt; 2.5")
    world.end_ci(sha, artifacts={"junit": {"junit.xml": report}})
    bot.read(sha)
    (issue,) = world.issues()
    assert [each.statement[-3:] for each in bot.case(issue.number).signatures] == ["< 2", "2.5"]
