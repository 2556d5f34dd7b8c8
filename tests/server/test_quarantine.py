"""The quarantine from proposal to removal, with real webhooks."""

from datetime import UTC, date, datetime

import httpx

from flakebot.model.quarantine import QuarantineEntry
from flakebot.model.result import Result, Verdict
from flakebot.model.trial import Tally
from flakebot.server.issues.tracker import IssueTracker
from flakebot.settings.quarantine import QUARANTINE_FILE, parse_quarantine
from tests.server.commands.test_conversations import ask
from tests.support.bot import PROJECT, TEST
from tests.support.results import FLAKE
from tests.support.world import PullRequest, until

LISTED = f'[[quarantine]]\ntest = "{TEST}"\nuntil = 2999-01-31\n'
ENTRY = QuarantineEntry(FLAKE.failure.signature, date(2999, 1, 31))
LET_THROUGH = Result(TEST, Verdict.QUARANTINED, head=Tally(1, 2), quarantine=ENTRY)
SIGNED_IN = {"Authorization": "Bearer correct horse"}
LONG_AGO = datetime(2000, 1, 1, tzinfo=UTC)


def proposals(bot):
    repo = bot.core.repo(bot.world.repo)
    pulls = [repo.pull(each.number) for each in repo.own_pulls()]
    return [(pull, parse_quarantine(repo.file(QUARANTINE_FILE, pull.head_sha)).entries) for pull in pulls]


def test_a_command_proposes_it_and_a_proven_fix_proposes_its_end(world, start_bot):
    bot = start_bot(world)
    files = {"CODEOWNERS": "tests/ @writer @stranger\n", ".flakebot.toml": "[issues]\nassign_owners = true\n"}
    bot.ci(world.commit(PROJECT | files), failing=[TEST])
    (issue,) = world.issues()
    assert [each["login"] for each in world.api("GET", f"/issues/{issue.number}")["assignees"]] == ["writer"]

    assert "proposes the quarantine" in ask(bot, issue.number, "/bot quarantine")
    assert "already proposes" in ask(bot, issue.number, f"/bot quarantine {TEST}")
    ((pull, (entry,)),) = proposals(bot)
    assert (entry.signature,) == bot.case(issue.number).signatures
    assert (entry.issue, entry.owner) == (issue.number, "@writer @stranger")
    world.merge(PullRequest(pull.number, pull.head_branch, False, pull.head_sha))

    bot.lab.verdicts[TEST] = LET_THROUGH
    change = world.open_pull({"a": "1"})
    bot.ci(change.sha, failing=[TEST])
    assert bot.lab.asked[-1][2].quarantine == entry
    status = world.status(change.sha)
    assert status.state == "success"
    for said in (status.description, world.bot_said(change.number)[0], world.issues()[0].body):
        assert "by quarantine, not by evidence" in said

    del bot.lab.verdicts[TEST]
    assert "`flake`" in ask(bot, change.number, f"/bot triage {TEST}")
    assert bot.lab.asked[-1][2].quarantine is None

    fix = world.merge(world.open_pull({"b": "seeded"}, body=f"Fixes #{issue.number}"))
    until(lambda: len(proposals(bot)) == 2, "the removal to be proposed")
    bot.settle()
    removal, entries = proposals(bot)[1]
    assert removal.open and not entries
    world.edit_issue(removal.number, state="closed")
    key = bot.case(issue.number).key
    bot.store.notes.set(world.repo, f"closed:{key}", "")
    IssueTracker(bot.core, world.repo).close(key, fix, "Closed.")
    assert [pull.open for pull, _ in proposals(bot)] == [False, False]


def test_only_bases_file_counts_and_what_it_lets_through_is_no_evidence(github_world, start_bot):
    world, bot = github_world, start_bot(github_world, dashboard_password="correct horse")
    bot.ci(world.commit(PROJECT))
    own = world.open_pull({QUARANTINE_FILE: LISTED})
    bot.lab.verdicts[TEST] = "regression"
    bot.ci(own.sha, failing=[TEST])
    assert bot.lab.asked[-1][2].quarantine is None
    assert "blamed" in ask(bot, own.number, "/bot quarantine")
    world.hub.fail("POST", "/git/refs", 403)
    said = ask(bot, own.number, f"/bot quarantine {TEST}")
    assert "Nothing was quarantined" in said and "write access to Contents" in said

    bot.ci(world.commit({QUARANTINE_FILE: LISTED}))
    bot.lab.verdicts[TEST] = LET_THROUGH
    bot.ci(world.commit({"a": "1"}), failing=[TEST])
    question = bot.lab.asked[-1][2]
    assert question.quarantine and not world.issues()
    assert not bot.store.runs.intermittent_on_default(world.repo, question.signature, LONG_AGO)
    with httpx.Client(base_url=f"{bot.url}/dashboard/", headers=SIGNED_IN, trust_env=False) as dashboard:
        (listed,) = dashboard.get("api/tests").json()["tests"]
        assert (listed["let_through_by_quarantine"], listed["evidence"]) == (1, None)
        for page in (dashboard.get(""), dashboard.get("test", params={"repo": world.repo, "test": TEST})):
            assert "1 failure let through by quarantine, not by evidence" in page.text

    world.commit({QUARANTINE_FILE: LISTED.replace("until", "untill")})
    bot.lab.verdicts[TEST] = "inconclusive"
    later = world.open_pull({"a": "2"})
    bot.ci(later.sha, failing=[TEST])
    (said,) = world.bot_said(later.number)
    assert f"{QUARANTINE_FILE}:3: unknown key untill" in said.replace("\u200b", "")
