"""Keeping the database and the data folder from growing for ever."""

import logging
from datetime import UTC, datetime, timedelta
from typing import Any

from flakebot.server.context import Bot
from flakebot.store.expiry import expire_history, expire_jobs

log = logging.getLogger(__name__)

# A job's record is what keeps a repeated event from running twice, and GitHub can resend one for 3 days.
KEEP_JOBS = timedelta(days=30)
KEEP_WORKFLOWS = timedelta(days=1)


def timetable() -> dict[str, Any]:
    """Hourly, and soon after a start, since a full disk may be why the process started again."""
    return {"hours": 1, "next_run_time": datetime.now(UTC) + timedelta(minutes=5)}


def tidy(bot: Bot, now: datetime) -> None:
    # Folders first: on a full disk, even deleting from the database needs room.
    folders = bot.workspaces.prune(timedelta(days=bot.settings.keep_caches))
    with bot.store.db.lock("retention"):
        records = expire_history(bot.store.db, now - timedelta(days=bot.settings.keep_history))
        records += expire_jobs(bot.store.db, now - KEEP_JOBS)
        bot.queue.forget(now - KEEP_WORKFLOWS)
    if folders or records:
        log.info("removed %d old folders and %d old records", folders, records)
