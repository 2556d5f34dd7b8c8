"""Verdicts and causes under other times, zones, locales and orders, on simulated trials."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flakebot.model import moments
from flakebot.model.ambient import Clock, FileOrder, Hooked, Locale, RowOrder, Zone
from flakebot.model.failure import Signature
from flakebot.model.gap import Requirement
from flakebot.model.question import Question, Replay
from tests.support.simulation import TEST, Commit, prove, triage


def red(when, today=False, **more):
    """A test that fails at some moments. `today` is its outcome on the true clock."""
    more = {"calls": ("clock",), **more}
    return Commit(fails_under=lambda c: when(c.get(Clock).at) if c.get(Clock) else today, **more)


def under(kind, calls, fails=bool):
    return Commit(fails_under=lambda condition: fails(condition.get(kind)), calls=calls)


def on_the_31st(at):
    return at.day == 31


def crosses_midnight(condition):
    clock = condition.get(Clock)
    return clock and clock.held == 1 and (clock.at + timedelta(seconds=0.01)).day != clock.at.day


def on_a_short_night(condition):
    clock = condition.get(Clock)
    new_york = condition.get(Zone) == Zone("America/New_York")
    return clock and new_york and (clock.at.month, clock.at.isoweekday()) == (3, 6)


SOUND, MONTH_END = red(lambda _: False), red(on_the_31st)
UNSORTED = under(FileOrder, ("listings",), lambda order: order and order.order != "sorted")
FLAKES = {
    "month-end": (MONTH_END, ["clock"], "It will next fail on"),
    "iso-year": (red(lambda at: at.isocalendar().year > at.year), ["clock"], "fail on"),
    "one-hour": (red(lambda at: at.hour == 14), ["clock"], "in 1 of the 24 hours: 14:"),
    "midnight": (Commit(fails_under=crosses_midnight, calls=("clock",)), ["clock"], "just as a day ends"),
    "short-night": (Commit(fails_under=on_a_short_night, calls=("clock", "zone")), ["clock", "timezone"], ""),
    "unseen-zone": (under(Zone, ("clock",)), ["timezone"], ""),
    "encoding": (under(Locale, ("locale",), lambda locale: locale == Locale("C")), ["locale"], ""),
    "listing": (UNSORTED, ["file-order"], ""),
    "rows": (under(RowOrder, ("rows",)), ["row-order"], ""),
}


@pytest.mark.parametrize("name", FLAKES)
def test_a_flake_has_its_cause(name):
    commit, causes, says = FLAKES[name]
    result = triage(commit, commit)
    assert (result.verdict, sorted(result.causes)) == ("flake", causes)
    assert result.as_ci.runs and not result.as_ci.failures
    assert says in " ".join(result.findings[0].details)


def test_a_test_that_minds_any_move_of_its_clock_is_sound():
    """As one does that compares the time with a file's, or with a database's."""
    soon = datetime.now(UTC) + timedelta(hours=1)
    for moved in (lambda _: True, lambda at: at > soon):
        commit = red(moved, calls=("clock", "other_clocks"))
        result = triage(commit, commit, budget=20)
        assert (result.verdict, result.causes) == ("not-reproduced", ())


def test_one_that_minds_the_hooks_is_sound():
    commit = under(Hooked, ("rows", "listings"))
    assert triage(commit, commit, budget=20).verdict == "not-reproduced"


def test_an_expired_date_is_broken_and_its_day_is_found():
    end = (datetime.now(UTC) - timedelta(days=500)).replace(hour=0, minute=0)
    expired = red(lambda at: at >= end, today=True)
    result = triage(expired, expired)
    assert (result.verdict, result.causes) == ("broken", ("clock",))
    assert f"fails on {end:%Y-%m-%d} and each later day" in result.findings[0].details[0]


def test_one_that_passes_only_in_its_authors_zone_is_broken():
    commit = under(Zone, ("zone",), lambda zone: zone != Zone("Asia/Tokyo"))
    result = triage(commit, commit)
    assert (result.verdict, result.causes) == ("broken", ("timezone",))


@pytest.mark.parametrize(
    ("head", "base", "verdict"),
    [
        (UNSORTED, replace(SOUND, calls=("listings",)), "new-flake"),
        (red(lambda at: at.day == 31 or at.hour == 14), MONTH_END, "new-flake"),
        (red(lambda _: True, today=True), MONTH_END, "regression"),
        (red(lambda _: True, today=True), red(on_the_31st, today=True), "regression"),
        (replace(MONTH_END, fails=0.2, seconds=0.3), replace(MONTH_END, seconds=0.3), None),
    ],
    ids=["drops-sorted", "one-more-hour", "every-day", "every-day-seen-on-the-31st", "a-flake-behind-it"],
)
def test_no_variation_excuses_a_change(head, base, verdict):
    for seed in range(5):
        result = triage(head, base, seed)
        assert result.blocks and verdict in (None, result.verdict)


@pytest.mark.parametrize(("day", "verdict"), [(31, "flake"), (12, "inconclusive"), (None, "inconclusive")])
def test_the_clock_excuses_cis_failure_only_if_it_fails_at_cis_time(day, verdict):
    time = day and datetime(2024, 5, day, 9, 20, tzinfo=UTC).timestamp()
    question = Question(TEST, Signature(TEST, "AssertionError"), Replay(time=time))
    result = triage(MONTH_END, MONTH_END, question=question)
    assert (result.verdict, result.causes) == (verdict, ("clock",))
    assert [gap.requirement for gap in result.gaps] == [Requirement.SAME_FAILURE] * (day != 31)
    assert ("2024-05-31 09:20 UTC" in result.condition) == (day == 31)


def test_a_fix_must_hold_at_every_moment():
    assert prove(SOUND, MONTH_END).verdict == "fixed"
    assert prove(MONTH_END, MONTH_END).verdict == "still-failing"
    assert prove(red(lambda at: (at.month, at.day) == (2, 29)), MONTH_END).verdict == "still-failing"


def test_a_failure_across_midnight_counts_only_where_nothing_commoner_is_at_issue():
    midnight = FLAKES["midnight"][0]
    assert prove(midnight, MONTH_END).verdict == "fixed"
    both = Commit(fails_under=lambda c: crosses_midnight(c) or c.get(Zone), calls=("clock", "zone"))
    assert triage(both, both).causes == ("timezone",)


def test_expecting_the_other_order_is_no_fix():
    here = under(FileOrder, ("listings",), lambda order: not order or order.order != "sorted")
    flipped = under(FileOrder, ("listings",), lambda order: order and order.order == "sorted")
    assert prove(flipped, here).verdict == "still-failing"


@settings(derandomize=True, deadline=None, max_examples=15)
@given(st.datetimes(datetime(2020, 1, 1), datetime(2090, 1, 1), timezones=st.just(UTC)))
def test_the_moments_cover_the_calendar_from_any_day(now):
    tried = [*moments.likeliest(now), *moments.others(now)]
    assert max(moments.past(now)) < now
    for part, values in (("hour", 24), ("day", 31), ("month", 12)):
        assert len({getattr(at, part) for at in tried}) == values
    assert len({at.weekday() for at in tried}) == 7
    assert {(2, 29), (12, 31), (1, 1)} <= {(at.month, at.day) for at in tried}
    assert {at.isocalendar().year - at.year for at in tried} == {-1, 0, 1}
