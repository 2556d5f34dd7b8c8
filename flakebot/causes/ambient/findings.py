"""What the report says of each of these causes."""

from dataclasses import replace

from flakebot.causes.ambient import calendar
from flakebot.causes.ambient.bench import Bench, Pair
from flakebot.causes.evidence import Evidence
from flakebot.causes.samples import culprit
from flakebot.model.ambient import FileOrder, Variation, is_instant
from flakebot.model.result import Arm, Cause, Finding
from flakebot.model.trial import Tally

MOST_PLACES = 3
# What the outcome follows, what a place in the code does, and the advice.
WORDS = {
    Cause.CLOCK: (
        "the date or the time",
        "reads the clock",
        "Check the code against the moment that fails, since it will meet that moment in use too. "
        "Then give the test a fixed time: pass it in, or use freezegun or time-machine.",
    ),
    Cause.TIMEZONE: (
        "the machine's time zone",
        "uses the local zone",
        "Use times that carry their zone, as `datetime.fromtimestamp(t, timezone.utc)` gives. "
        "If local time is meant, let the test set the zone that it expects.",
    ),
    Cause.LOCALE: (
        "the machine's locale or default encoding",
        "uses the locale or its encoding",
        'Name the encoding, as in `open(path, encoding="utf-8")`, and format and sort without the locale. '
        "If the locale is meant, let the test set the one that it expects.",
    ),
    Cause.FILE_ORDER: (
        "the order in which a folder is listed, which differs between file systems",
        "lists a folder",
        "Sort the listing where its order matters, or compare without regard to order.",
    ),
    Cause.ROW_ORDER: (
        "the order of rows from a query with no `ORDER BY`, which the database is free to change",
        "runs",
        "Add an `ORDER BY` that leaves no ties, or compare without regard to order.",
    ),
}
ADVICE_FOR_NODE = {
    Cause.CLOCK: WORDS[Cause.CLOCK][2].replace("freezegun or time-machine", "your test runner's fake timers"),
    Cause.TIMEZONE: "Use the methods of `Date` that have UTC in their name, or pass a `timeZone`. "
    "If local time is meant, set `TZ` in the test script.",
    Cause.LOCALE: "Pass a locale to `Intl`, `toLocaleString` and `localeCompare`.",
}
READ_ONCE = "Read the clock once and pass the value on, or freeze it for the test."


def advice_for(cause: Cause, runner: str) -> str:
    return (runner == "node" and ADVICE_FOR_NODE.get(cause)) or WORDS[cause][2]


def describe(bench: Bench, pair: Pair, contrast: tuple[Tally, Tally], evidence: Evidence) -> Finding:
    (follows, does, _), advice = WORDS[pair.cause], advice_for(pair.cause, evidence.trials.runner.name)
    places = _places(bench, pair, evidence)
    said = [f"`{place}` {does}{f' `{query}`' * bool(query)}." for place, query in places.items()]
    dates = calendar.dates(bench, pair, evidence.signature) if pair.cause is Cause.CLOCK else []
    failing, passing = _words(pair.failing), _words(pair.passing)
    if is_instant(pair.failing):
        advice = READ_ONCE
    # Of several places, no experiment has told which one decides.
    leads = len(said) == 1
    return Finding(
        pair.cause,
        " ".join([f"The outcome follows {follows}: it fails {failing}.", *said[:leads]]),
        advice,
        (Arm(failing, contrast[0]), Arm(passing, contrast[1])),
        (*dates, *said[leads:]),
        tuple(culprit(place) for place in places if leads and ":" in place),
        sites=tuple(places),
    )


def _words(variation: Variation) -> str:
    return " and ".join(each.words for each in variation) or "as it is"


def _places(bench: Bench, pair: Pair, evidence: Evidence) -> dict[str, str]:
    """The last before the failure comes first, as the likeliest."""
    places = list(bench.variations.signs.places.get(pair.cause, {}).items())
    if len(places) > 1:
        places = list(bench.glance(pair.failing).places.get(pair.cause, {}).items()) or places
    if evidence.signature.kind.startswith("Unicode"):
        places = places[-1:]
    if len(places) > 1 and pair.cause is Cause.FILE_ORDER:
        places = [each for each in places if _decides(bench, pair, each[0], evidence)] or places
    return {place: query.replace("`", "") for place, query in places[::-1][:MOST_PLACES]}


def _decides(bench: Bench, pair: Pair, place: str, evidence: Evidence) -> bool:
    """Whether the listings at this place alone make the difference."""
    failing, passing = (
        tuple(replace(each, only=place) if isinstance(each, FileOrder) else each for each in variation)
        for variation in (pair.failing, pair.passing)
    )
    return bench.fails(failing, evidence.signature) and bench.passes(passing)
