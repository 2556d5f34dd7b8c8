"""`thread-race` in asyncio: the outcome follows which of two tasks takes a step first."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from flakebot.causes.evidence import Answer, Evidence, Found, Unsettled
from flakebot.causes.samples import SIGNIFICANT, culprit, readings
from flakebot.model.condition import Intervention
from flakebot.model.result import Arm, Cause, Finding
from flakebot.model.script import Script, code_of
from flakebot.model.trial import Tally, Trial
from flakebot.probe import task_steps
from flakebot.stats.compare import p_higher

ENOUGH, FORCED_RUNS, MOST_PAIRS, MOST_STEPS = 12, 10, 4, 80
PAUSES = (0.02, 0.2)
HOLD = """\
run, steps = asyncio.Handle._run, []
def hold(handle):
    frame, name = step_of(handle)
    if frame and (name, frame.f_lineno) == {place} and (steps.append(1) or len(steps) == {nth}):
        handle._loop.call_later({seconds}, run, handle)
    else: run(handle)
asyncio.Handle._run = hold"""


class Step(NamedTuple):
    task: str
    line: int
    """Where it starts, or goes on after an `await`."""
    nth: int
    """0 for the last time, in a loop whose length varies."""


@dataclass(frozen=True)
class WatchTasks(Intervention):
    instrument = "tasks"


@dataclass(frozen=True)
class HoldTask(WatchTasks):
    step: Step
    seconds: float

    @property
    def words(self) -> str:
        return f"with `{self.step.task}` held back for {self.seconds * 1000:g} ms"

    @property
    def options(self) -> Any:
        return {"hold": self.step, "seconds": self.seconds}

    @property
    def delay(self) -> float:
        return self.seconds

    def write(self, script: Script) -> None:
        script.need("asyncio")
        hold = HOLD.format(place=ascii(self.step[:2]), nth=self.step.nth, seconds=self.seconds)
        script.before += [code_of(task_steps), hold]


class Overtaking(NamedTuple):
    early: Step
    late: Step
    overtaken: Tally
    """The count of the trials in which `early` came before `late`."""
    usual: Tally

    @property
    def contrast(self) -> tuple[Arm, Arm]:
        label = f"when `{self.early.task}` overtakes `{self.late.task}`"
        return Arm(label, self.overtaken), Arm("when it does not", self.usual)


def task_sites(evidence: Evidence) -> dict[Step, str]:
    """The steps of the tasks that the test starts. Empty unless there are two to be out of order."""
    if not evidence.trials.can(WatchTasks):
        return {}
    sample = evidence.run(evidence.separately().plus(WatchTasks()), 1)
    sites = _sites(sample.failing + sample.passing)
    return sites if len({step.task for step in sites}) > 1 or any(step.nth > 1 for step in sites) else {}


def overtakings(evidence: Evidence) -> list[Overtaking]:
    # A task that misses a limit is overtaken too, but the limit is the cause.
    if evidence.speaks_of_time or not evidence.once(task_sites):
        return []
    sample = evidence.sample(evidence.condition.plus(WatchTasks()), ENOUGH, ENOUGH)
    return deciding(*([list(_sites([trial])) for trial in side] for side in (sample.failing, sample.passing)))


def deciding(failing: Sequence[Sequence[Step]], passing: Sequence[Sequence[Step]]) -> list[Overtaking]:
    """The pairs of steps whose order tells failing trials from passing ones, the most telling first."""
    trials = [({step: i for i, step in enumerate(order)}, Tally(failed, 1))
              for failed, side in ((1, failing), (0, passing)) for order in side[:50]]  # fmt: skip
    steps = list(dict.fromkeys(step for order in failing[:3] for step in order))[:MOST_STEPS]
    found = []
    for early, late in itertools.permutations(steps, 2):
        if early.task == late.task and (early.line == late.line or not (early.nth and late.nth)):
            continue  # Tasks may share a name, but this could be one task's own loop.
        both = [(at[early] < at[late], outcome) for at, outcome in trials if early in at and late in at]
        odd, usual = (sum((o for first, o in both if first == want), Tally()) for want in (True, False))
        # The order is enough for a failure, or no failure comes without it.
        if odd.failures and usual.passes and (odd.rate >= 0.9 or not usual.failures):
            found.append((p_higher(odd, usual), Overtaking(early, late, odd, usual)))
    level = SIGNIFICANT / max(len(found), 1)
    return [pair for p, pair in sorted(found, key=lambda entry: entry[0]) if p < level]


def investigate(evidence: Evidence) -> Answer:
    pairs = evidence.once(overtakings)
    if not pairs:
        return Unsettled()
    pair, sites = pairs[0], evidence.once(task_sites)
    places = [(step.task, sites[step]) for step in (pair.early, pair.late) if step in sites]
    finding = Finding(
        Cause.THREAD_RACE,
        f"The outcome follows the order of two asyncio tasks: it fails when `{pair.early.task}` "
        f"overtakes `{pair.late.task}`.",
        "Make one wait for the other, hold an `asyncio.Lock` across the `await`, or accept either order. "
        "This may be a bug in the code, and not only in the test.",
        pair.contrast,
        tuple(f"`{task}` takes that step at `{site}`." for task, site in places),
        tuple(dict.fromkeys(culprit(site) for _, site in places)),
    )
    return Found(finding)


def force(evidence: Evidence) -> Answer:
    """Names no cause. Holds back the task that is overtaken."""
    if evidence.forced or not evidence.found(Cause.THREAD_RACE, Cause.REDUCTION_ORDER):
        return Unsettled()
    late = list(
        dict.fromkeys(pair.late._replace(nth=pair.late.nth or 1) for pair in evidence.once(overtakings))
    )[:MOST_PAIRS]
    for seconds, step in itertools.product(PAUSES, late):
        forced = evidence.separately().idle().plus(HoldTask(step, seconds))
        if evidence.run(forced, 1).failing and (tally := evidence.run(forced, FORCED_RUNS).tally).rate >= 0.9:
            return Unsettled(replace(evidence, forced=(forced, tally)))
    return Unsettled()


def _sites(trials: Sequence[Trial]) -> dict[Step, str]:
    """In the order in which the steps were taken."""
    sites: dict[Step, str] = {}
    for each in (each for reading in readings(trials, WatchTasks) for each in reading):
        task, line, nth = str(each["step"][0]), int(each["step"][1]), int(each["step"][2])
        sites.pop(Step(task, line, 0), None)
        sites[Step(task, line, 0)] = sites[Step(task, line, nth)] = str(each["site"])
    return sites
