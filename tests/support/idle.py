"""A bot that watches many repositories in which nothing happens, driven round by round."""

from contextlib import closing, contextmanager
from copy import copy

from flakebot.server import poll
from flakebot.server.context import open_bot
from flakebot.server.nightly.clock import submit_due
from flakebot.settings.bot import BotSettings


@contextmanager
def idle_bot(world, data, count):
    """Each repository is a twin of the world's, which must have a commit."""
    names = [f"owner/idle{number}" for number in range(count)]
    for name in names:
        world.hub.repos[name] = twin = copy(world.state)
        twin.link = twin.link | {"full_name": name}
    settings = BotSettings(forge="github", url=world.url, token=world.token, repos=names, data=data)
    with closing(open_bot(settings)) as bot:
        poll.begin(bot)
        yield bot


def look(bot, hub):
    """Poll each repository and read its nightly's settings. Returns the requests sent, and those counted."""
    sent, counted = len(hub.requests), len(hub.counted)
    for repo in bot.settings.repos:
        poll.poll(bot, repo)
        submit_due(bot, repo, bot.store.notes.time(repo, "watched-since"))
    return len(hub.requests) - sent, len(hub.counted) - counted
