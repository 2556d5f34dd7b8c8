"""Finding what no webhook brought. Neither forge retries a delivery, and some cannot reach the bot at all."""

import logging
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta

from flakebot.forges.errors import BadCredentials, ForgeError, NotFound, RateLimited
from flakebot.forges.events import Commented, Event, PullChanged, Pushed, RunEnded
from flakebot.server.context import Bot
from flakebot.server.issues.tracker import IssueTracker
from flakebot.server.jobs.retry import is_outage
from flakebot.server.routing import route

log = logging.getLogger(__name__)

# Each poll looks back this far before the last, for clocks that differ and lists that lag.
OVERLAP = timedelta(minutes=5)

Finder = Callable[[Bot, str, datetime], Iterator[Event]]


def begin(bot: Bot) -> None:
    """Note when each repository was first watched. Runs and commands from before then are left alone."""
    for repo in bot.settings.repos:
        if not bot.store.notes.get(repo, "watched-since"):
            bot.store.notes.set(repo, "watched-since", datetime.now(UTC).replace(microsecond=0))


def poll(bot: Bot, repo: str) -> None:
    """Each kind of event keeps its own place, so trouble with one holds up no other."""
    notes = bot.store.notes
    for name, find in _FINDERS.items():
        try:
            now = datetime.now(UTC)
            first = notes.time(repo, "watched-since") or now
            since = max(first, (notes.time(repo, f"polled:{name}") or first) - OVERLAP)
            for event in find(bot, repo, since):
                route(bot, event)
            notes.set(repo, f"polled:{name}", now)
        except (RateLimited, BadCredentials) as error:
            log.warning("cannot poll %s: %s", repo, error)
            return
        except Exception as error:
            expected = is_outage(error) or isinstance(error, ForgeError)
            log.warning("cannot poll %s for %s: %s", repo, name, error, exc_info=not expected)


def _pulls(bot: Bot, repo: str, since: datetime) -> Iterator[Event]:
    reader, now = bot.repo(repo), datetime.now(UTC)
    pulls = {pull.number: pull for pull in reader.open_pulls()}
    for pull in pulls.values():
        moved = bot.store.heads.before(repo, pull.number, now) not in (None, pull.head_sha)
        bot.store.heads.saw(repo, pull.number, pull.head_sha, datetime.now(UTC))
        if moved or pull.updated_at >= since:
            yield PullChanged(repo, "pushed", pull)
    for number in set(bot.store.notes.get(repo, "open-pulls") or ()) - pulls.keys():
        try:
            yield PullChanged(repo, "closed", reader.pull(number))
        except NotFound:
            log.info("%s#%d was deleted", repo, number)
    bot.store.notes.set(repo, "open-pulls", sorted(pulls))


def _issues(bot: Bot, repo: str, since: datetime) -> Iterator[Event]:
    IssueTracker(bot, repo).sync()
    if bot.store.cases.any_live(repo):
        branch = bot.default_branch(repo)
        yield Pushed(repo, branch, "", bot.repo(repo).tip(branch))


def _runs(bot: Bot, repo: str, since: datetime) -> Iterator[Event]:
    for run in reversed(list(bot.repo(repo).runs(since))):
        if not bot.store.runs.get(repo, run.id, run.attempt):
            yield RunEnded(repo, run.id, run.sha, run.ended_at)


def _comments(bot: Bot, repo: str, since: datetime) -> Iterator[Event]:
    for comment in bot.repo(repo).recent_comments(since):
        if not comment.edited:
            yield Commented(repo, comment, can_write=None)


_FINDERS: dict[str, Finder] = {"pulls": _pulls, "issues": _issues, "runs": _runs, "comments": _comments}
