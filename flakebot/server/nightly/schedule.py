"""When a night is due, by a crontab line in a time zone. No I/O."""

import re
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo, available_timezones

from apscheduler.triggers.base import BaseTrigger
from apscheduler.triggers.combining import OrTrigger
from apscheduler.triggers.cron import CronTrigger

from flakebot.model.errors import UserError
from flakebot.settings.project import FILE_NAME
from flakebot.settings.toml import did_you_mean

_DAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat", "sun")
_SHORT = {"@daily": "0 0 * * *", "@midnight": "0 0 * * *", "@weekly": "0 0 * * 0", "@monthly": "0 0 1 * *"}
# Ever wider, so that neither a line for every minute nor one for once a year takes long.
_LOOK_BACK = (timedelta(hours=1), timedelta(days=1), timedelta(days=32), timedelta(days=366))


def time_zone(name: str) -> ZoneInfo:
    known = {each.lower(): each for each in available_timezones()}
    if (found := known.get(name.strip().lower())) is None:
        advice = did_you_mean(name, set(known.values())) or "; write one such as Europe/Berlin"
        raise UserError(f"{FILE_NAME}: nightly.timezone = {name!r} is no time zone{advice}")
    return ZoneInfo(found)


def trigger(cron: str, zone: ZoneInfo) -> BaseTrigger:
    """APScheduler's own reading of a crontab line counts days from Monday, and needs both kinds of day to
    match. cron counts from Sunday, and is content with either."""
    fields = _SHORT.get(cron.strip().lower(), cron).lower().split()
    try:
        if len(fields) != 5:
            raise ValueError("it needs five fields: minute, hour, day, month and day of the week")
        minute, hour, day, month, weekday = fields
        days = [{"day": day}, {"day_of_week": _weekdays(weekday)}]
        if "*" in (day[0], weekday[0]):
            days = [days[0] | days[1]]
        return OrTrigger(
            [CronTrigger(minute=minute, hour=hour, month=month, timezone=zone, **d) for d in days]
        )
    except ValueError as error:
        raise UserError(f"{FILE_NAME}: nightly.cron = {cron!r}: {error}") from None


def _weekdays(field: str) -> str:
    names: list[str] = []
    for part in field.split(","):
        numbered = re.sub("|".join(_DAYS), lambda day: str(_DAYS.index(day[0])), part).replace("*", "0-6")
        if not (found := re.fullmatch(r"([0-7])(?:-([0-7]))?(?:/([1-7]))?", numbered)):
            raise ValueError(f"{part!r} is no day of the week")
        first, step = int(found[1]), int(found[3] or 1)
        last = int(found[2] or (7 if found[3] else first))
        if first and not last:  # As in `sat-sun`.
            last = 7
        if last < first:
            raise ValueError(f"{part!r} runs backwards")
        names += _DAYS[first : last + 1 : step]
    return ",".join(dict.fromkeys(names))


def latest_slot(when: BaseTrigger, after: datetime, now: datetime) -> datetime | None:
    """The last moment in `(after, now]` at which a night was due. Earlier ones are let go."""
    for span in _LOOK_BACK:
        latest, at = None, max(after, now - span).astimezone(UTC)
        while slot := when.get_next_fire_time(None, at + timedelta(seconds=1)):
            if slot.astimezone(UTC) > now:
                break
            # In the hour that a change of the clocks repeats, the answer may lie behind the question.
            latest = slot if slot.astimezone(UTC) > at else latest
            at = max(slot.astimezone(UTC), at + timedelta(seconds=30))
        if latest or now - span <= after:
            return latest
    return None


def slot_name(slot: datetime) -> str:
    """By the wall clock, so that the hour that autumn repeats is one night and not two."""
    return f"{slot:%Y-%m-%dT%H:%M}"
