"""What a result says, in words that every view shares. Strings here are prose: `backticks` mark code."""

from dataclasses import dataclass, replace
from typing import Literal

from flakebot.model.patch import Repair
from flakebot.model.result import (
    Cause,
    ErrorProfile,
    Finding,
    Forecast,
    Progress,
    Proof,
    Repro,
    Result,
    Verdict,
    WeaknessFinding,
)
from flakebot.model.trial import Tally
from flakebot.render import bisection
from flakebot.render.place import Place, sides
from flakebot.render.text import bound, clip, duration, odds, sentence
from flakebot.stats.intervals import interval, percent

Tone = Literal["good", "warn", "bad"]


@dataclass(frozen=True, slots=True)
class Headline:
    tone: Tone
    answer: str
    """Whether the change is at fault or, on the default branch, what is wrong."""
    behaviour: str
    """Completes a sentence that begins with the test's name."""
    next_step: str

    @property
    def observation(self) -> str:
        """The behaviour as a sentence, for a view that has named the test already."""
        return f"{'It' if 'test' in self.answer else 'The test'} {self.behaviour}."


_FIX_IT = "Reproduce the failure, fix it, and prove the fix with `flakebot verify`."
_FIX_THE_TEST = "Fix the test or its code."
_UNSETTLED = "Give it more time: run `flakebot triage` on it with a larger `--budget`."
_NEVER_FAILED = "Look for what differs where it failed, or try again with a larger `--budget`."
_READ_THE_LOG = "Read the CI log for what differs there, then rerun the job."
_CANNOT_RUN = "Fix what stopped it, shown below, and try again."

_ON_A_CHANGE: dict[Verdict | Proof, Headline] = {
    Verdict.REGRESSION: Headline(
        "bad",
        "This change broke the test.",
        "now fails every time",
        "Fix the change before merging.",
    ),
    Verdict.NEW_FLAKE: Headline(
        "bad",
        "This change brings in a flaky failure.",
        "fails more often with it than without",
        "Fix it before merging, even if a rerun passes.",
    ),
    Verdict.FLAKE: Headline(
        "good",
        "This change is not at fault.",
        "is flaky with or without it",
        "Nothing to fix in this change.",
    ),
    Verdict.BROKEN: Headline(
        "good",
        "This change is not at fault.",
        "already fails every time without it",
        "The base branch needs a fix.",
    ),
    Verdict.QUARANTINED: Headline(
        "warn",
        "Let through by quarantine, not by evidence.",
        "is quarantined, and passed on a retry",
        "Fix the test before its quarantine runs out. `flakebot triage` says why it fails.",
    ),
    Verdict.INCONCLUSIVE: Headline(
        "warn", "This change may be at fault.", "failed, but the trials so far cannot say why", _UNSETTLED
    ),
    Verdict.NOT_REPRODUCED: Headline(
        "warn", "This change is neither blamed nor cleared.", "never failed that way here", _NEVER_FAILED
    ),
    Verdict.ERROR: Headline("warn", "This change could not be checked.", "could not be run", _CANNOT_RUN),
    Proof.FIXED: Headline(
        "good", "The fix works.", "fails without this change and passes with it", "Go ahead and merge."
    ),
    Proof.STILL_FAILING: Headline(
        "bad",
        "The fix does not work.",
        "still fails",
        "Run `flakebot triage` on it to see what still makes it fail.",
    ),
    Proof.UNPROVEN: Headline(
        "warn",
        "The fix is not proven.",
        "has not yet shown that it is cured",
        "See below for what is missing. If it is more runs, verify again with a larger `--budget`.",
    ),
}

_ON_THE_DEFAULT_BRANCH: dict[Verdict | Proof, Headline] = {
    **_ON_A_CHANGE,
    Verdict.REGRESSION: Headline(
        "bad",
        "A recent commit broke this test.",
        "now fails every time",
        "Fix or revert that commit.",
    ),
    Verdict.NEW_FLAKE: Headline(
        "bad", "A recent commit brought in a flaky failure.", "fails more often than before", _FIX_IT
    ),
    Verdict.FLAKE: Headline("warn", "This test is flaky.", "passes and fails on the same code", _FIX_IT),
    Verdict.BROKEN: Headline("bad", "This test is broken.", "fails every time", _FIX_THE_TEST),
    Verdict.INCONCLUSIVE: Headline(
        "warn",
        "This failure is not explained yet.",
        "failed, but the trials so far cannot say why",
        _UNSETTLED,
    ),
    Verdict.NOT_REPRODUCED: Headline(
        "warn", "The failure did not come back.", "never failed that way here", _NEVER_FAILED
    ),
    Verdict.ERROR: Headline("warn", "The failure could not be checked.", "could not be run", _CANNOT_RUN),
    Proof.FIXED: Headline("good", "The fix works.", "failed before it and passes now", "Nothing to do."),
}

# Where a test has several causes, the earliest here leads: removing a race or a tie beats widening a bound.
_IN_A_FEW_WORDS = {
    Cause.RNG_RACE: "something else draws from its random generator",
    Cause.TIE: "a near tie can go either way",
    Cause.THREAD_RACE: "its threads race",
    Cause.TEST_ORDER: "it depends on which tests ran before it",
    Cause.SHARED_RESOURCE: "it shares a port or a file with a test that runs beside it",
    Cause.HASH_ORDER: "it depends on the order of a set or map",
    Cause.CLOCK: "it depends on the date or the time",
    Cause.TIMEZONE: "it depends on the time zone",
    Cause.LOCALE: "it depends on the locale",
    Cause.FILE_ORDER: "it depends on the order in which a folder is listed",
    Cause.ROW_ORDER: "it depends on the order of a query's rows",
    Cause.TIMING: "it depends on how busy the machine is",
    Cause.TOLERANCE: "its bound is too tight for its noise",
    Cause.REDUCTION_ORDER: "it adds numbers in a varying order",
    Cause.UNSEEDED_RNG: "it draws random numbers with no seed",
}

_LOOSENED = Headline(
    "warn",
    "The test passes, but only because its check is weaker.",
    "varies as much as before",
    "A person should decide whether the weaker check still catches real bugs.",
)


def headline(result: Result, place: Place) -> Headline:
    """The first two lines of every report."""
    said = _headline(result, place)
    return replace(said, next_step=place.commands(said.next_step))


def _headline(result: Result, place: Place) -> Headline:
    on_default_branch = place.on_default_branch
    if result.bisection:
        return Headline("warn" if result.blocks else "good", *bisection.headline(result.bisection))
    if result.verdict is None:
        return _soak_headline(result.head)
    if result.repair:
        return _repair_headline(_headline(replace(result, repair=None), place), result.repair)
    if result.verdict is Proof.FIXED and result.loosened:
        return _LOOSENED
    said = (_ON_THE_DEFAULT_BRANCH if on_default_branch else _ON_A_CHANGE)[result.verdict]
    if place.head and place.base:
        commits = f"A commit in {place.base[:10]}..{place.head[:10]}"
        said = replace(said, answer=said.answer.replace("A recent commit", commits))
    if result.gaps:
        return _with_gaps(said, result, on_default_branch)
    if place.in_ci or result.in_step:
        said = replace(said, next_step=_next_step_in_ci(said.next_step, result, on_default_branch))
    if result.verdict is Verdict.NEW_FLAKE and not (result.base and result.base.runs):
        said = replace(said, behaviour="does not run without it, and fails now and then")
    leading = next((each for each in findings(result) if each.cause in _IN_A_FEW_WORDS), None)
    if leading and on_default_branch and result.verdict in (Verdict.FLAKE, Verdict.BROKEN):
        said = replace(said, answer=f"{said.answer.removesuffix('.')}: {_IN_A_FEW_WORDS[leading.cause]}.")
    if leading and leading.advice and said.next_step in (_FIX_IT, _FIX_THE_TEST):
        said = replace(said, next_step=sentence(leading.advice))
    return said


def _next_step_in_ci(step: str, result: Result, on_default_branch: bool) -> str:
    match result.verdict:
        case Verdict.REGRESSION | Verdict.BROKEN:
            return f"{step} Rerunning CI will not help."
        case Verdict.FLAKE if not (on_default_branch or result.in_step):
            return f"{step} Rerun CI if you need it green."
        case Verdict.NOT_REPRODUCED:
            return _READ_THE_LOG
    return step


def _repair_headline(said: Headline, repair: Repair) -> Headline:
    if not (patch := repair.patch):
        return replace(said, answer="No patch.", next_step=repair.why_not, tone="warn")
    answer = "A proven patch, which loosens the test." if patch.loosened else "A proven patch."
    next_step = "It is in your files: read it, and commit it." if patch.applied else "Read it, and apply it."
    return replace(said, answer=answer, next_step=next_step, tone="warn" if patch.loosened else "good")


def _with_gaps(said: Headline, result: Result, on_default_branch: bool) -> Headline:
    said = replace(said, tone="warn", next_step=result.gaps[0].remedy)
    if result.verdict is Verdict.INCONCLUSIVE:
        return replace(said, behaviour="failed, and the trials here cannot excuse that")
    if result.verdict in (Verdict.FLAKE, Verdict.BROKEN) and not on_default_branch:
        return replace(said, answer="This change did not cause the failure, but is not fully tested.")
    if result.verdict is Verdict.QUARANTINED:
        return replace(said, answer="The failure is quarantined, but the commit is not fully tested.")
    return said


def label(result: Result) -> str:
    return result.verdict or (result.bisection.onset if result.bisection else "soak")


def findings(result: Result) -> list[Finding]:
    """With the cause to act on first."""
    order = [*_IN_A_FEW_WORDS, *Cause]
    return sorted(result.findings, key=lambda finding: order.index(finding.cause))


def place_of(result: Result) -> Place:
    """For a result that comes with no context."""
    alone = result.base is None and result.verdict in (Verdict.FLAKE, Verdict.BROKEN)
    return Place(on_default_branch=result.own_base or alone)


def so_far(progress: Progress) -> str:
    """The verdict, while the cause and the repro are still sought."""
    blamed = isinstance(progress.verdict, Verdict) and progress.verdict.blames
    base = f" with the change and {progress.base} without" if progress.base else ""
    answer = "the change is at fault" if blamed else f"`{progress.verdict}`, so far"
    return f"{progress.test}: {answer} (it failed {progress.head}{base}). Looking for the cause."


def _soak_headline(tally: Tally) -> Headline:
    if not tally.runs:
        return Headline("warn", "No trial finished.", "did not run to its end", "Soak it for longer.")
    if not tally.failures:
        rarest = f"A failure as rare as {odds(interval(tally)[1])} could still hide; more runs narrow that."
        return Headline("good", "No failures.", f"failed {tally} runs", rarest)
    answer = "Some runs failed." if tally.passes else "Every run failed."
    return Headline("bad", answer, f"failed {tally} runs", "Run `flakebot triage` on it to learn why.")


@dataclass(frozen=True, slots=True)
class Count:
    """A row in a table of failure rates."""

    label: str
    tally: Tally
    low: float
    high: float

    @classmethod
    def of(cls, label: str, tally: Tally) -> "Count":
        low, high = interval(tally)
        return cls(label, tally, low if tally.failures else 0.0, high)

    @property
    def rate(self) -> str:
        return percent(self.tally.rate) if self.tally.runs else "–"

    @property
    def interval(self) -> str:
        return f"{percent(self.low)} to {percent(self.high)}" if self.tally.runs else "–"


def counts(result: Result, place: Place) -> list[Count]:
    if result.bisection:
        return [Count.of(*side) for side in bisection.sides(result)]
    head, base = (side.label for side in sides(result, place))
    if result.quarantine:
        head = "Retries"
    if result.base_replayed:
        base += ", on the seeds that failed"
    rows = ((head, result.head), (base, result.base), (f"{head}, as CI runs it", result.as_ci))
    return [Count.of(label, tally) for label, tally in rows if tally and tally.runs]


def commits_tried(result: Result) -> list[Count]:
    return [Count.of(*visit) for visit in bisection.tried(result)]


def contrast(finding: Finding | WeaknessFinding) -> list[Count]:
    return [Count.of(arm.label, arm.tally) for arm in finding.contrast]


def condition(result: Result) -> str:
    """What the counts were taken under."""
    if not result.condition:
        return ""
    lead = "The test ran" if result.as_ci is None else "To make it fail more often than in CI, the test ran"
    return sentence(f"{lead} {result.condition}")


def warnings(result: Result) -> list[str]:
    """What a reader must not miss, whatever the verdict."""
    first = result.gaps[0].remedy if result.gaps else ""
    said = [gap.missing if gap.remedy == first else f"{gap.missing} {gap.remedy}" for gap in result.gaps]
    if result.interrupted:
        said.append("Stopped early: this is what was known by then.")
    if result.loosened and result.verdict is not Proof.FIXED:
        said.append("The test's check is weaker than before.")
    return said


def repro_caption(repro: Repro) -> str:
    said = ["Run it from the root of the checkout."]
    if repro.checked.runs:
        took = f", in about {duration(repro.seconds)}" if repro.seconds else ""
        said.append(f"It failed {repro.checked} times when tried{took}.")
    if repro.needs_flakebot:
        said.append("It needs flakebot installed.")
    return " ".join([*said, sentence(repro.note)]).strip()


def forecast(each: Forecast) -> str:
    return "at most " * each.limit + odds(each.failure_rate)


def suggestion(errors: ErrorProfile) -> str:
    said = ""
    if errors.suggested is not None:
        said = f"Suggested bound: `{errors.parameter}={bound(errors.suggested)}`."
        if errors.checked:
            said += f" {errors.checked} fresh trials went past it."
    return f"{said} {sentence(errors.caveat)}".strip()


def error(result: Result) -> str:
    """The first line of the failure's message."""
    return clip(result.failure.message.strip().partition("\n")[0], 120) if result.failure else ""


def where(result: Result) -> str:
    """The file and line of the failure, if they are known."""
    failure = result.failure
    if not failure or not failure.file:
        return ""
    return f"{failure.file}:{failure.line}" if failure.line else failure.file


def reason(result: Result) -> tuple[str, str]:
    """The reason's first line, and the log that may follow it."""
    first, _, log = result.reason.strip().partition("\n")
    return sentence(first), log
