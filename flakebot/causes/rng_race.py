"""`rng-race`: the test seeds a global generator, and another thread draws from it."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from flakebot.causes.amplify import threads_used
from flakebot.causes.evidence import Answer, Evidence, Found, Unsettled
from flakebot.causes.samples import culprit, readings
from flakebot.causes.unseeded_rng import describe
from flakebot.model.interventions import WatchDraws
from flakebot.model.result import Arm, Cause, Finding
from flakebot.model.script import Script
from flakebot.model.trial import Tally
from flakebot.probe.states import NUMPY

PAUSES = (0.02, 0.12, 0.6)
FORCED_RUNS = 24
HOLD = """\
def hold(call, in_test, nth, seconds, after):
    count = itertools.count(1)
    def held(*args, **kwargs):
        mine = (threading.current_thread() is threading.main_thread()) == in_test
        pause = seconds if mine and next(count) == nth else 0
        if pause and not after: time.sleep(pause)
        result = call(*args, **kwargs)
        if pause and after: time.sleep(pause)
        return result
    return held"""


class Hold(NamedTuple):
    function: str
    in_test: bool
    """Whether the call is made in the test's own thread."""
    nth: int
    seconds: float
    after: bool


@dataclass(frozen=True)
class HoldDraws(WatchDraws):
    """Pause around some calls of the generators, and perhaps give `threads` or `calls` their own."""

    holds: tuple[Hold, ...]
    private: str | None = None

    @property
    def words(self) -> str:
        return "with the interleaving forced" if self.holds else ""

    @property
    def options(self) -> Any:
        return {"holds": self.holds, "private": self.private}

    @property
    def delay(self) -> float:
        return sum(hold.seconds for hold in self.holds)

    def write(self, script: Script) -> None:
        script.need("itertools, threading, time")
        script.before.append(HOLD)
        for function, in_test, nth, seconds, after in self.holds:
            script.need(NUMPY if function.startswith(NUMPY) else function.split(".")[0])
            script.before.append(f"{function} = hold({function}, {in_test=}, {nth=}, {seconds=}, {after=})")


def investigate(evidence: Evidence) -> Answer:
    if not evidence.once(threads_used):
        return Unsettled()
    condition = evidence.separately()
    sample = evidence.sample(condition.plus(WatchDraws()), failures=3)
    intrusions = [
        found for reading in readings(sample.failing, WatchDraws) for found in reading["intrusions"]
    ]
    if not intrusions:
        return Unsettled()

    holds, tally = _force(evidence, intrusions)
    held = condition.plus(HoldDraws(holds))
    for private in ("threads", "calls"):
        if (contrast := evidence.contrast(held, held.plus(HoldDraws(holds, private)))).removed:
            break
    else:
        return evidence.outlasted(Cause.RNG_RACE, contrast, "with no generator shared")

    sites = Counter(found["other"]["site"] for found in intrusions)
    first = next(found for found in intrusions if found["other"]["site"] == sites.most_common(1)[0][0])
    generator, own = describe(first["generator"])
    forced = "with the interleaving forced" if holds else evidence.untreated
    finding = Finding(
        Cause.RNG_RACE,
        f"`{first['seeded']['site']}` seeds {generator}, and the thread `{first['other']['thread']}` "
        f"uses it at `{first['other']['site']}` before `{first['next']['site']}` has drawn.",
        f"Give that thread a private generator{'' if 'torch' in own else f', such as {own}'}, "
        "or hold one lock from seeding to the last draw. Do not loosen the check: the runs really differ.",
        (
            *([Arm(evidence.untreated, sample.tally)] if holds else []),
            *contrast.arms(forced, "the same, with a generator for each thread"),
        ),
        tuple(f"`{site}` uses it from another thread too." for site in list(sites)[1:5]),
        tuple(map(culprit, sites)),
        sites=(*sites, first["seeded"]["site"]),
    )
    return Found(finding, replace(evidence, forced=(held, tally)) if holds else None)


def _force(evidence: Evidence, intrusions: list[dict[str, Any]]) -> tuple[tuple[Hold, ...], Tally]:
    """Pauses that hold the window open until the other thread has drawn. They need the fix to pass."""
    for pause in PAUSES:
        for holds in _holds(intrusions[0], pause):
            forced = evidence.separately().plus(HoldDraws(holds))
            if any(len(evidence.run(forced, 2).failing) < 2 for _ in range(3)):
                continue
            tally = evidence.sample(forced, failures=FORCED_RUNS, most=FORCED_RUNS, seconds=3).tally
            if tally.rate > max(evidence.tally.rate, 0.8):
                return holds, tally
    return (), Tally()


def _holds(intrusion: dict[str, Any], pause: float) -> list[tuple[Hold, ...]]:
    after_seeding = Hold._make([*intrusion["seeded"]["call"], pause, True])
    before_drawing = Hold._make([*intrusion["next"]["call"], pause, False])
    # A thread that usually draws too early has to be held back as well.
    late_start = Hold._make([*intrusion["other"]["call"][:2], 1, pause / 2, False])
    return [(after_seeding,), (before_drawing,), (before_drawing, late_start)]
