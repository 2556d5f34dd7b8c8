"""Patches as pull requests, from a comment and from a night."""

from dataclasses import replace

import httpx

from flakebot.model.patch import FileChange, Patch, Repair
from tests.server.commands.test_conversations import ask
from tests.server.nightly.test_nights import night
from tests.server.test_quarantine import SIGNED_IN
from tests.support.bot import PROJECT, TEST
from tests.support.results import FLAKE

CHANGES = FileChange("a.py", "x = 1\n", "x = 2  # <b>\n"), FileChange("b.py", "y = 1\n", "y = 2\n")
FILES = PROJECT | {change.path: change.before for change in CHANGES}


def patched(test=TEST, changes=CHANGES):
    return replace(FLAKE, test=test, repair=Repair(Patch("Seed `it`", changes, ("It failed 0/900.",))))


def pulls(bot):
    return bot.core.repo(bot.world.repo).own_pulls()


def test_an_issue_gets_one_pull_request_and_never_a_second(world, start_bot):
    bot = start_bot(world, dashboard_password="correct horse")
    bot.ci(world.commit(FILES), failing=[TEST])
    (issue,) = world.issues()
    assert "No patch." in ask(bot, issue.number, "/bot fix")
    bot.lab.verdicts[TEST] = patched(changes=(FileChange("a.py", "another\n", "x\n"),))
    assert "No pull request was opened." in ask(bot, issue.number, "/bot fix")
    assert not pulls(bot)

    bot.lab.verdicts[TEST] = patched()
    assert "proposes a patch" in ask(bot, issue.number, "/bot fix")
    (pull,), repo = pulls(bot), bot.core.repo(world.repo)
    assert pull.title == "Seed it" and f"Fixes #{issue.number}" in pull.body and "0/900" in pull.body
    head = repo.pull(pull.number).head_sha
    assert [repo.file(each.path, head).decode() for each in CHANGES] == [each.after for each in CHANGES]
    page = httpx.get(
        f"{bot.url}/dashboard/test",
        params={"repo": world.repo, "test": TEST},
        headers=SIGNED_IN,
        trust_env=False,
    )
    assert "+x = 2  # &lt;b&gt;" in page.text

    assert "already proposes" in ask(bot, issue.number, "/bot fix")
    world.edit_issue(pull.number, state="closed")
    assert "only one" in ask(bot, issue.number, "/bot fix")
    assert [each.open for each in pulls(bot)] == [False]


def test_a_regression_gets_no_patch_and_a_pull_request_only_sees_one(github_world, start_bot):
    world, bot = github_world, start_bot(github_world)
    world.commit(FILES)
    bot.lab.verdicts[TEST] = patched()
    assert "+x = 2" in ask(bot, world.open_pull({"c": "1"}).number, f"/bot fix {TEST}")
    bot.ci(world.commit({"d": "1"}))
    bot.lab.verdicts[TEST] = "regression"
    bot.ci(world.commit({"d": "2"}), failing=[TEST])
    bot.lab.verdicts[TEST] = patched()
    assert "would only hide it" in ask(bot, world.issues()[0].number, "/bot fix")
    assert not pulls(bot)


def test_a_night_opens_no_more_than_the_settings_ask_for(github_world, start_bot):
    world, bot = github_world, start_bot(github_world)
    tests = [TEST, "tests/test_b.py::test_b"]
    bot.lab.present += tests[1:]
    bot.ci(world.commit(FILES | {"tests/test_b.py": "def test_b(): pass\n"}), failing=tests)
    assert len(world.issues()) == 2
    bot.lab.verdicts |= {test: patched(test) for test in tests}
    night(bot, "unasked")
    assert not pulls(bot)
    bot.ci(world.commit({".flakebot.toml": "[nightly]\nfixes = 1\n"}))
    for slot, total in (("first", 1), ("second", 2)):
        night(bot, slot)
        assert len(pulls(bot)) == total
