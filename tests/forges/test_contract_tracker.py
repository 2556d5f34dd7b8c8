"""What every forge must do with issues, comments, statuses and people."""

import time
from datetime import UTC, datetime, timedelta

import pytest

from flakebot.forges.connect import connect
from flakebot.forges.errors import BadCredentials, NotFound, Refused, Unsupported
from flakebot.forges.values import MAX_BODY, MAX_DESCRIPTION, Check, Label, Status
from flakebot.workspaces.sandboxed import Mirror
from tests.support.world import until

FLAKE = Label("flake", "fbca04", "Fails now and then")
CAUSE = Label("cause: a/b ?#")


def test_an_issue_is_opened_edited_relabelled_closed_and_reopened(world, repo):
    opened = repo.open_issue("test_a is flaky", "<!-- marker -->\r\nBody", [FLAKE, CAUSE])
    (seen,) = world.issues()
    assert (seen.number, seen.author, seen.url) == (opened.number, world.bot, opened.url)
    assert (seen.body, seen.labels) == ("<!-- marker -->\r\nBody", {FLAKE.name, CAUSE.name})

    repo.edit_issue(opened.number, body="New")
    repo.relabel(opened.number, add=[Label("FLAKE"), Label("new")], remove=[CAUSE.name, "never worn"])
    (seen,) = world.issues()
    assert (seen.title, seen.body, seen.labels) == ("test_a is flaky", "New", {"flake", "new"})
    repo.create_labels([FLAKE, Label("other"), Label("other")])
    assert world.labels() == [CAUSE.name, "flake", "new", "other"]

    for reason in ("not_planned", "duplicate", "completed"):
        repo.close_issue(opened.number, reason)
        closed = repo.issue(opened.number)
        assert (closed.open, closed.close_reason, closed.closed_at is None) == (False, reason, False)
        repo.reopen_issue(opened.number)
        again = repo.issue(opened.number)
        assert (again.open, again.close_reason, again.closed_at) == (True, None, None)


def test_text_past_a_limit_is_cut_and_not_refused(world, repo):
    issue = repo.open_issue("t" * 300, "b" * 70_000, [Label("l" * 60, description="d" * 200)])
    repo.edit_comment(repo.comment(issue.number, "\udcff" * 70_000).id, "e" * 70_000)
    (seen,) = world.issues()
    assert len(seen.title) <= 256 and seen.title.endswith("…")
    assert seen.body == "b" * (MAX_BODY - 1) + "…"
    assert world.bot_said(issue.number) == ["e" * (MAX_BODY - 1) + "…"]


def test_the_bots_own_issues_are_listed_past_the_first_page(world, repo):
    if world.kind == "github":
        ours = [world.state.open_issue(world.bot, "Issue", "")["number"] for _ in range(101)]
    else:
        ours = [repo.open_issue("Issue", "").number for _ in range(51)]
    world.open_issue("A person's", body="<!-- a forged marker -->")
    world.close(ours[0], "not_planned")

    listed = repo.own_issues()
    assert [issue.number for issue in listed] == ours
    assert [issue.close_reason for issue in listed[:2]] == ["not_planned", None]
    assert repo.own_issues(since=datetime.now(UTC) + timedelta(minutes=1)) == []


def test_comments_that_were_missed_are_listed_with_their_place_and_edits(world, repo):
    world.commit({"a": "1"})
    issue, pull = world.open_issue("Issue"), world.open_pull({"b": "1"}).number
    start = datetime.now(UTC)
    first = world.comment(issue, "/bot soak\r\n", by="reader")
    second = world.comment(pull, "/bot help")
    # Forges keep whole seconds, so an edit shows only from the next one.
    written = repo.comments(pull)[0].created_at
    until(lambda: time.time() > written.timestamp() + 1.1)
    world.edit_comment(second, "/bot triage", by="owner")

    assert [(c.id, c.number, c.on_pull, c.author, c.body, c.edited) for c in repo.recent_comments(start)] == [
        (first, issue, False, "reader", "/bot soak\r\n", False),
        (second, pull, True, "writer", "/bot triage", True),
    ]
    assert repo.recent_comments(written + timedelta(seconds=1)) == []

    repo.react(first, "eyes")
    repo.react(first, "eyes")
    assert world.reactions(first) == ["eyes"]
    reply = repo.comment(pull, "Done")
    assert [comment.id for comment in repo.comments(pull)] == [second, reply.id]


def test_one_issues_comments_are_each_listed_once(world, repo):
    issue = world.open_issue("Busy")
    written = [world.comment(issue, "+1") for _ in range(101 if world.kind == "github" else 51)]
    assert [comment.id for comment in repo.comments(issue)] == written
    assert [comment.id for comment in repo.recent_comments(datetime(2020, 1, 1, tzinfo=UTC))] == written


def test_only_people_who_can_push_may_command(repo):
    people = ("owner", "writer", "reader", "stranger", "nobody", "..")
    assert [login for login in people if repo.can_write(login)] == ["owner", "writer"]


def test_the_latest_status_of_each_context_stands(world, repo):
    sha = world.commit({"a": "1"})
    repo.set_status(sha, Status("flakebot/triage", "pending", "Working"))
    repo.set_status(sha, Status("flakebot/triage", "failure", "test[🎲] " * 50, "https://example.invalid/1"))
    (status,) = [status for status in repo.statuses(sha) if status.context == "flakebot/triage"]
    assert (status.state, status.url) == ("failure", "https://example.invalid/1")
    assert len(world.status(sha).description) == MAX_DESCRIPTION

    with pytest.raises(Refused):
        repo.set_status("1" * 40, Status("flakebot/triage", "success", ""))
    with pytest.raises(Unsupported):
        repo.set_check(sha, Check("flakebot", "success", "Fine", ""))


def test_the_fix_that_closed_an_issue_is_found(world, repo):
    world.commit({"a": "1"})
    by_hand, by_commit, by_pull = (repo.open_issue(title, "").number for title in "abc")
    pull = world.open_pull({"b": "1"}, body=f"Fixes #{by_pull}")
    world.commit({"c": "1"}, branch="unmerged", message=f"Fixes #{by_hand}")
    fix = world.commit({"a": "2"}, message=f"Seed it, see #{by_hand}\n\nCloses #{by_commit}")
    until(lambda: not repo.issue(by_commit).open)
    merged = world.merge(pull)
    world.close(by_hand)
    until(lambda: not world.issues("open"))

    assert repo.pull(pull.number).merged_as == merged
    assert (repo.merged_in(merged), repo.merged_in(fix)) == (pull.number, None)
    assert [repo.closing_commit(issue) for issue in repo.own_issues()] == [None, fix, merged]


def test_refusals_are_typed_and_hold_no_token(world, repo):
    with pytest.raises(NotFound, match="/issues/999"):
        repo.issue(999)
    with pytest.raises(NotFound):
        world.forge("stranger").repo(world.repo).info()
    with pytest.raises(Refused):
        repo.create_hook("http://127.0.0.1:1/webhook", "secret")
    with pytest.raises(BadCredentials) as caught:
        connect(world.kind, world.url, token="not-a-real-one").me()
    assert "not-a-real-one" not in str(caught.value)
    assert world.forge().me().login == world.bot


def test_a_renamed_repository_is_followed_in_writes_reads_and_fetches(world, tmp_path):
    forge, old = world.forge(), world.repo
    repo, sha, number = forge.repo(old), world.commit({"a": "1"}), world.open_issue("Before")
    world.rename(f"{old.partition('/')[2]}-renamed")

    repo.edit_issue(number, title="After")
    repo.comment(number, "Still here")
    assert (world.issues()[0].title, world.bot_said(number)) == ("After", ["Still here"])
    assert forge.renames.former(world.repo.upper()) == old
    access = repo.git_access()
    assert Mirror(tmp_path, access.url, lambda: access.secrets[0]).tip("main") == sha == repo.tip("main")


def test_the_server_is_supported_and_says_whether_it_limits_a_jobs_token(world):
    forge = world.forge()
    forge.check()
    assert forge.limits_job_tokens() == (world.kind == "github")
    wrong = connect(world.kind, world.url, token="0" * 40)
    with pytest.raises(BadCredentials):
        wrong.me()
    assert wrong.rejects_us() and not forge.rejects_us()
