"""What polling costs, and how it treats a forge that says no."""

from datetime import UTC, datetime, timedelta

import httpx
import pytest

from flakebot.server import poll
from flakebot.server.turns import turns
from flakebot.settings.bot import BotSettings
from tests.server.test_late_news import unwatched
from tests.support.bot import PROJECT, TEST, junit
from tests.support.idle import idle_bot, look
from tests.support.world import until

REPOSITORIES = 3


@pytest.fixture
def idle(github_world, tmp_path):
    github_world.commit({"a": "1"})
    with idle_bot(github_world, tmp_path, REPOSITORIES) as bot:
        yield bot


def test_500_idle_repositories_fit_in_one_tokens_limits(idle, github_world):
    hub, noon = github_world.hub, datetime.now(UTC).replace(hour=12)

    def look_at(moment):
        for repo in idle.settings.repos:
            idle.store.notes.set(repo, "watched-since", noon - timedelta(days=7))
            for note in ("polled:comments", "issues-synced"):
                idle.store.notes.set(repo, note, moment)
        return look(idle, hub)

    idle.forge.me()
    sent, first = look_at(noon)
    assert look_at(noon + timedelta(hours=3)) == (sent, 0)
    _, next_day = look_at(noon + timedelta(days=1))
    assert 0 < (first + next_day) / REPOSITORIES * 500 <= hub.requests_an_hour

    many = BotSettings(forge="github", token="t", repos=[f"o/r{number}" for number in range(500)])
    _, intervals, starts = zip(*turns(many, 60), strict=True)
    assert sent / REPOSITORIES * 500 / (min(intervals) / 60) < 900
    assert starts[-1] - starts[0] > timedelta(seconds=0.99 * intervals[0])


def test_no_repository_is_polled_during_the_wait_that_the_forge_asks_for(idle, github_world, pass_time):
    hub = github_world.hub
    hub.limit_rate(600)
    for repo in idle.settings.repos * 2:
        poll.poll(idle, repo)
    assert len(hub.requests) == 1
    pass_time(600)
    poll.poll(idle, repo)
    assert idle.store.notes.get(repo, "polled:comments")


def test_the_bot_is_not_ready_while_its_token_is_rejected(github_world, start_bot):
    world, bot = github_world, unwatched(start_bot, github_world)

    def ready():
        poll.poll(bot.core, world.repo)
        reply = httpx.get(f"{bot.url}/readyz", timeout=60, trust_env=False)
        return reply.status_code, reply.json()["credentials"]

    world.hub.revoke("flakebot")
    assert ready() == (503, False)
    world.hub.restore("flakebot")
    assert ready() == (200, True)


def test_after_a_rename_webhooks_under_the_new_name_are_taken(github_world, start_bot):
    world, bot, old = github_world, start_bot(github_world), github_world.repo
    world.commit(PROJECT)
    world.rename("renamed")
    bot.core.default_branch(old)
    pull = world.open_pull({"a": "1"})
    world.end_ci(pull.sha, artifacts={"junit": {"junit.xml": junit([TEST])}})
    until(lambda: world.bot_said(pull.number), "the comment")
    assert bot.store.runs.on_commit(old, pull.sha)
