"""What every forge must do for the bot to propose a change, and to assign an issue."""

import pytest

from flakebot.forges.errors import Refused


def test_a_file_is_added_and_replaced_on_a_branch_that_becomes_a_pull_request(world, repo):
    start = world.commit({"a": "1"})
    theirs = world.open_pull({"a": "2"})
    repo.create_branch("flakebot/change", start)
    with pytest.raises(Refused):
        repo.create_branch("flakebot/change", start)
    for content in (b"one\r\n", "twö".encode()):
        repo.commit_file("flakebot/change", ".list.toml", content, "List it")
        assert repo.file(".list.toml", "flakebot/change") == content
    assert repo.tip("main") == start

    pull = repo.open_pull("flakebot/change", "main", "List it", "<!-- marker -->")
    assert (pull.author, pull.from_fork, pull.head_sha) == (world.bot, False, repo.tip("flakebot/change"))
    issue = repo.open_issue("A flake", "")
    world.edit_issue(pull.number, state="closed")
    assert [(p.number, p.open, p.body) for p in repo.own_pulls()] == [(pull.number, False, "<!-- marker -->")]

    repo.assign(issue.number, ["writer"])
    assert [each["login"] for each in world.api("GET", f"/issues/{issue.number}")["assignees"]] == ["writer"]
    with pytest.raises(Refused):
        world.forge("reader").repo(world.repo).create_branch("other", theirs.sha)
