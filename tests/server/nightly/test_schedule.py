"""When nights are due, and how one is planned."""

from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flakebot.model.errors import UserError
from flakebot.server.nightly.plan import SHORTEST_STEP, NightCandidate, Why, rank, share
from flakebot.server.nightly.schedule import latest_slot, slot_name, time_zone, trigger

BERLIN, GREENWICH = time_zone(" europe/berlin"), time_zone("UTC")


def utc(*parts):
    return datetime(*parts, tzinfo=UTC)


def nights(cron, zone, start, days, step=timedelta(hours=12)):
    """The slots that a clock which looks every `step` would submit."""
    when, last, found = trigger(cron, zone), start, []
    for tick in range(1, int(timedelta(days) / step) + 1):
        if slot := latest_slot(when, last, start + tick * step):
            found.append(slot)
            last = slot.astimezone(UTC)
    return found


@pytest.mark.parametrize(
    ("weekdays", "expected"),
    [
        ("0", "Sun"),
        ("7", "Sun"),
        ("1-5", "Mon Tue Wed Thu Fri"),
        ("SAT-sun", "Sat Sun"),
        ("0-2,fri", "Mon Tue Fri Sun"),
        ("*/3", "Wed Sat Sun"),
    ],
)
def test_days_of_the_week_are_numbered_as_in_cron(weekdays, expected):
    found = nights(f"0 3 * * {weekdays}", GREENWICH, utc(2026, 6, 1), 7)
    assert " ".join(f"{slot:%a}" for slot in found) == expected


def test_a_day_of_the_month_or_of_the_week_is_enough():
    assert [slot.day for slot in nights("0 3 3 * 1", GREENWICH, utc(2026, 6, 1), 8)] == [1, 3, 8]


def test_of_many_missed_nights_only_the_last_is_due():
    when, now = trigger("0 3 * * *", BERLIN), utc(2026, 6, 20, 12)
    assert latest_slot(when, utc(2025, 1, 1), now) == utc(2026, 6, 20, 1)
    assert latest_slot(when, utc(2026, 6, 20, 1), now) is None
    assert latest_slot(trigger("@monthly", GREENWICH), utc(2025, 1, 1), now) == utc(2026, 6, 1)


@pytest.mark.parametrize("start", [utc(2026, 3, 27, 12), utc(2026, 10, 23, 12)])
def test_a_change_of_the_clocks_neither_drops_nor_doubles_a_night(start):
    found = nights("30 2 * * *", BERLIN, start, 3, timedelta(minutes=20))
    assert [name[:10] for name in dict.fromkeys(map(slot_name, found))] == [
        f"{start + timedelta(days):%Y-%m-%d}" for days in (1, 2, 3)
    ]


@given(st.integers(0, 59), st.integers(0, 23), st.integers(0, 365 * 24))
def test_a_daily_line_was_last_due_within_a_day(minute, hour, hours):
    now = utc(2026, 1, 1) + timedelta(hours=hours)
    slot = latest_slot(trigger(f"{minute} {hour} * * *", BERLIN), utc(2025, 1, 1), now)
    assert timedelta(0) <= now - slot <= timedelta(hours=25)
    assert (slot.hour, slot.minute) == (hour, minute)


@pytest.mark.parametrize("cron", ["", "0 3 * *", "61 3 * * *", "0 3 * * 8", "0 3 * * fri-mon", "a b c d e"])
def test_a_wrong_line_is_named(cron):
    with pytest.raises(UserError, match=r"nightly\.cron"):
        trigger(cron, GREENWICH)


def test_a_wrong_zone_gets_a_suggestion():
    with pytest.raises(UserError, match="did you mean Europe/Berlin"):
        time_zone("Europe/Berlyn")


def test_the_costliest_go_first_and_equals_take_turns():
    ranked = rank(
        [
            NightCandidate("soaked yesterday", "e", Why.OPEN, soaked_at=9),
            NightCandidate("cheap", "e", Why.OPEN, lost=60),
            NightCandidate("never soaked", "e", Why.CHANGED),
            NightCandidate("dear", "e", Why.CHANGED, lost=900),
            NightCandidate("dear", "e", Why.FAILED, lost=900),
            NightCandidate("just failed", "e", Why.SWEPT),
        ]
    )
    assert [each.test for each in ranked] == [
        "just failed",
        "dear",
        "cheap",
        "never soaked",
        "soaked yesterday",
    ]
    assert ranked[1].why is Why.FAILED


@given(st.floats(1, 86_400), st.integers(1, 500), st.floats(1, 1000))
def test_a_share_fits_the_budget_and_is_worth_starting(left, waiting, most):
    assert min(SHORTEST_STEP, left, most) <= share(left, waiting, most) <= min(left, most)
