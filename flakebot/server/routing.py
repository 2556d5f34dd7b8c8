"""Which job each event starts. Webhooks and polls both come here, so an event seen twice is one job."""

import hashlib

from flakebot.forges.events import Commented, Event, IssueChanged, PullChanged, Pushed, RunEnded
from flakebot.server.bisection import BisectIssue
from flakebot.server.ci.ingest import IngestRun
from flakebot.server.ci.triage import TriageRun
from flakebot.server.commands import intake
from flakebot.server.context import Bot
from flakebot.server.fleet.split import SoakPart
from flakebot.server.follow import FollowPull
from flakebot.server.issues.deleted import CheckPush, ConfirmDeleted
from flakebot.server.issues.fixes import VerifyFix
from flakebot.server.issues.tracker import SyncIssues
from flakebot.server.jobs.task import Task
from flakebot.server.nightly import clock

KINDS: list[type[Task]] = [
    IngestRun,
    TriageRun,
    FollowPull,
    VerifyFix,
    SyncIssues,
    BisectIssue,
    CheckPush,
    ConfirmDeleted,
    SoakPart,
    *intake.KINDS,
    *clock.KINDS,
]


def route(bot: Bot, event: Event) -> bool:
    """Whether the event started a job."""
    task = task_for(bot, event)
    return task is not None and bot.queue.admit(task, bot.settings.queue_limit)


def task_for(bot: Bot, event: Event) -> Task | None:
    """Makes no request, since a forge waits only seconds for our answer."""
    repo = event.repo.lower()
    if repo not in bot.settings.repos:
        repo = bot.forge.renames.former(repo)
    return _task(bot, repo, event) if repo in bot.settings.repos else None


def _task(bot: Bot, repo: str, event: Event) -> Task | None:
    match event:
        case RunEnded(run_id=run_id, ended_at=ended_at):
            return IngestRun(repo=repo, run_id=run_id, ended=int(ended_at.timestamp()) if ended_at else 0)
        case PullChanged(pull=pull):
            state = (pull.head_sha, pull.open, pull.title, pull.body, pull.updated_at.timestamp())
            change = hashlib.sha256(ascii(state).encode()).hexdigest()[:16]
            return FollowPull(repo=repo, number=pull.number, change=change)
        case IssueChanged(number=number):
            return SyncIssues(repo=repo) if bot.store.cases.by_number(repo, number) else None
        case Pushed(branch=branch, after=after):
            return CheckPush(repo=repo, branch=branch, sha=after) if bot.store.cases.any_live(repo) else None
        case Commented():
            return intake.take_comment(bot, repo, event)
