"""Putting each night on the queue. Every replica does, under the same id, so it runs once."""

import logging
from datetime import UTC, datetime
from typing import ClassVar

from apscheduler.schedulers.base import BaseScheduler

from flakebot.forges.errors import ForgeError
from flakebot.model.errors import UserError
from flakebot.server.context import Bot
from flakebot.server.jobs.retry import is_outage
from flakebot.server.jobs.task import Running, Task
from flakebot.server.nightly import digest
from flakebot.server.nightly.night import Night
from flakebot.server.nightly.schedule import latest_slot, slot_name, time_zone, trigger
from flakebot.server.queue.ticket import Ticket
from flakebot.server.turns import turns

log = logging.getLogger(__name__)

REREAD_INTERVAL = 600
"""Seconds between looks at a repository's settings. Each look also finds a night that was missed."""


def start(bot: Bot, scheduler: BaseScheduler) -> None:
    for repo, every, first in turns(bot.settings, REREAD_INTERVAL) if bot.settings.nightly else ():
        scheduler.add_job(
            submit_and_reschedule,
            "interval",
            (bot, repo, scheduler),
            seconds=every,
            next_run_time=first,
        )


def submit_and_reschedule(bot: Bot, repo: str, scheduler: BaseScheduler) -> None:
    """Submit the night that is due, if any, and wake for the next."""
    try:
        if upcoming := submit_due(bot, repo, datetime.now(UTC)):
            arguments, name = (bot, repo, scheduler), f"nightly:{repo}:{upcoming}"
            scheduler.add_job(
                submit_and_reschedule, "date", arguments, id=name, run_date=upcoming, replace_existing=True
            )
    except Exception as error:
        expected = is_outage(error) or isinstance(error, ForgeError)
        log.warning("cannot schedule the nightly of %s: %s", repo, error, exc_info=not expected)


def submit_due(bot: Bot, repo: str, now: datetime) -> datetime | None:
    """Returns when the next night is due."""
    notes = bot.store.notes
    try:
        settings = bot.project(repo).nightly
        if not settings.enabled:
            return None
        when = trigger(settings.cron, time_zone(settings.timezone))
    except UserError as error:
        bot.queue.submit(NoNight(repo=repo, day=f"{now:%Y-%m-%d}", why=bot.mask(str(error))))
        return None
    last = notes.time(repo, "nightly-slot") or notes.time(repo, "watched-since") or now
    under_way = any(job.kind == Night.kind for job in bot.store.jobs.unfinished(repo))
    if not under_way and (slot := latest_slot(when, last, now)):
        bot.queue.submit(Night(repo=repo, slot=slot_name(slot)))
        notes.set(repo, "nightly-slot", slot.astimezone(UTC))
    upcoming: datetime | None = when.get_next_fire_time(None, now)
    return upcoming if upcoming and upcoming.astimezone(UTC) > now else None


class NoNight(Task):
    kind: ClassVar[str] = "nightly-settings"
    day: str
    why: str

    def ticket(self) -> Ticket:
        return Ticket(self.day, "Say why there is no nightly triage", priority=20)

    def run(self, job: Running) -> None:
        log.warning("%s has no nightly triage: %s", self.repo, self.why)
        job.bot.publisher(self.repo).digest(digest.SECTION, digest.failed(self.why))


KINDS: list[type[Task]] = [Night, NoNight]
