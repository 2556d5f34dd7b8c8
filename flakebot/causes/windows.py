"""The window of a race: the one place at which a pause makes the test fail."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from flakebot.causes.evidence import SHARE, Answer, Evidence, Unsettled
from flakebot.causes.samples import Contrast, readings
from flakebot.model.condition import Condition
from flakebot.model.result import Cause
from flakebot.model.schedules import Schedule
from flakebot.model.trial import Tally, Trial
from flakebot.model.windows import ALL_PAUSES, AnyWindow, Place, WatchWindows, Window
from flakebot.trials.trials import Trials

# Seconds for a pause. The search mostly takes a short one, to try more places.
SHORTEST, SHORT, LONG = 0.0005, 0.005, 0.03
MOST_PLACES, LONGEST_SEARCH = 120, 10.0
# A place that fails this often is good enough, and ends the search.
SURE = 0.85

Seen = Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class Opened:
    window: Window
    condition: Condition
    contrast: Contrast
    """With the pause, and without. A test that often fails anyway may show none."""
    function: str
    statement: str


def any_window(trials: Trials, condition: Condition) -> AnyWindow | None:
    """It covers the places of both commits, so that neither has a window that is never tried."""
    watched = condition.unbatched().idle().plus(WatchWindows())
    sides = trials.run_on(list(trials.source.checkouts), watched, 1, trials.budget.left / 8)
    seen = [reading for ran in sides for reading in readings(ran, WatchWindows)]
    if not any(each["in_other_threads"] for each in seen):
        return None  # They are a library's own, such as a progress bar's.
    after, others = (max((len(s[kind]) for s in seen), default=0) for kind in ("after_hand_offs", "others"))
    lengths = tuple(_within_waits(seen, seconds) for seconds in (SHORT, SHORT, LONG))
    # Runs differ a little in how many places they pass.
    return AnyWindow((after + after // 4, others + others // 4), lengths) if after else None


def narrow(evidence: Evidence) -> Answer:
    """Names no cause. If pauses at any place bring the failure, later experiments get the one that does."""
    if not evidence.condition.get(AnyWindow) or not (opened := evidence.once(find_window)):
        return Unsettled()
    paused, plain = opened.contrast.control.tally, opened.contrast.treated.tally
    if (paused + plain).rate < evidence.tally.rate:
        return Unsettled()
    condition = evidence.condition.idle().plus(replace(opened.window, always=False))
    return Unsettled(replace(evidence, condition=condition, tally=paused + plain))


def find_window(evidence: Evidence) -> Opened | None:
    calm = evidence.separately().idle().without(Schedule)
    survey = evidence.run(calm.plus(WatchWindows()), 2)
    seen = readings(survey.failing + survey.passing, WatchWindows)
    # Once more time is known not to help, a long pause cannot be mistaken for a slow machine.
    patient = any(getattr(answer, "what", None) is Cause.TIMING for answer in evidence.answers)
    seconds = LONG if patient else _within_waits(seen, LONG)
    time = evidence.budget.part(min(evidence.left * SHARE, LONGEST_SEARCH))
    tried: dict[Window, tuple[Tally, Seen]] = {}
    for described, tries in _candidates(evidence, seen):
        file, line, event = described["place"]
        window = Window(Place(str(file), int(line), str(event)), seconds)
        if window not in tried:
            tried[window] = _try(evidence, calm.plus(window), tries), described
            if tried[window][0].rate >= SURE or not time.left:
                break
    best = max(tried, key=lambda window: tried[window][0].failures, default=None)
    if not best or not tried[best][0].failures:
        return None
    # The best of many may have been lucky, so it is measured anew.
    contrast, described = evidence.contrast(calm.plus(best), calm, most=200), tried[best][1]
    paused, plain = contrast.control.tally, contrast.treated.tally
    if not contrast.removed and not paused.rate >= SURE > plain.rate:
        return None
    return Opened(best, calm.plus(best), contrast, str(described["function"]), str(described["statement"]))


def _within_waits(seen: Sequence[Seen], seconds: float) -> float:
    """Short enough that the pauses together take at most half of any wait of the test's."""
    limit = min((float(each["limit"]) for each in seen if each["limit"]), default=1.0)
    return round(max(min(seconds, limit / 2 / ALL_PAUSES), SHORTEST), 4)


def _candidates(evidence: Evidence, seen: Sequence[Seen]) -> Iterator[tuple[Seen, int]]:
    """With the tries that each is worth: where failures were paused, after hand-offs, then other lines."""
    if evidence.condition.get(AnyWindow):
        yield from _where_paused([evidence.witness])
        yield from _where_paused(evidence.sample(evidence.condition, failures=2, seconds=1.5).failing)
    places = {tuple(p["place"]): p for kind in ("after_hand_offs", "others") for s in seen for p in s[kind]}
    yield from ((described, 1) for described in list(places.values())[:MOST_PLACES])


def _where_paused(trials: Sequence[Trial]) -> list[tuple[Seen, int]]:
    return [(each["paused"], 4) for each in readings(trials[:3], WatchWindows) if each["paused"]]


def _try(evidence: Evidence, condition: Condition, tries: int) -> Tally:
    """More trials follow for as long as half of them fail."""
    sample = evidence.run(condition, tries)
    for runs in (3, 6):
        if sample.failing and (runs == 3 or sample.tally.rate >= 0.5):
            sample += evidence.run(condition, runs, 2.0)
    return sample.tally
