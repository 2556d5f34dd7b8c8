"""What a bisection says, in prose that every view shares."""

from flakebot.model.bisection import Bisection, LoggedCommit, Onset
from flakebot.model.result import Result
from flakebot.model.trial import Tally
from flakebot.render.text import clip

_READ_IT = "Read the change. `flakebot triage` names the cause, and `flakebot verify` proves a fix."
_MORE_TIME = "Bisect again with a larger `--budget`."
# Each an answer, what the test does, and the next step.
_SAID = {
    Onset.FOUND: ("Commit {sha} began it ({chance} sure).", "fails more often from there on", _READ_IT),
    Onset.ONE_OF: (
        "One of a few commits began it.",
        "fails more often after them",
        "Read the commits below.",
    ),
    Onset.UNCOMMITTED: ("The uncommitted changes began it.", "fails more often with them", _READ_IT),
    Onset.ALWAYS: (
        "No commit is to blame.",
        "failed about as often, or more, from the start",
        "Run `flakebot triage` on it to learn why it fails.",
    ),
    Onset.OUT_OF_REACH: (
        "It began before the oldest commit that could be tried.",
        "fails about as often there, or more",
        "See below for what ended the search.",
    ),
    Onset.UNSETTLED: ("No commit is named yet.", "needs more trials", _MORE_TIME),
    Onset.NOT_REPRODUCED: ("There is nothing to bisect.", "never failed here", _MORE_TIME),
}


def headline(bisection: Bisection) -> tuple[str, str, str]:
    """It holds nothing that a commit's author wrote."""
    answer, behaviour, next_step = _SAID[bisection.onset]
    sha, sure = (bisection.first_bad or "")[:10], chance(bisection.probability or 0)
    return answer.format(sha=sha, chance=sure), behaviour, next_step


def chance(probability: float) -> str:
    return "over 99%" if probability > 0.99 else "under 1%" if probability < 0.01 else f"{probability:.0%}"


def commits(result: Result) -> list[str]:
    """The candidates, and the merge that brought them."""
    if not (bisection := result.bisection):
        return []
    named = bisection.onset in (Onset.FOUND, Onset.UNCOMMITTED)
    lines = [
        _described(each.commit) + ("" if named else f": {chance(each.probability)}")
        for each in bisection.candidates
    ]
    return [*lines, *([f"Merged by {_described(bisection.merge)}"] if bisection.merge else [])]


def sides(result: Result) -> list[tuple[str, Tally]]:
    bisection = result.bisection
    if not (bisection and bisection.after and bisection.before and result.base):
        return [("This commit", result.head)]
    rows = {bisection.before: result.base, bisection.after: result.head}
    return [(f"{'On' if commit.sha else 'With'} {commit.name}", tally) for commit, tally in rows.items()]


def tried(result: Result) -> list[tuple[str, Tally]]:
    visits = result.bisection.visits if result.bisection else ()
    return [(_titled(visit.commit), visit.tally) for visit in visits if visit.tally.runs]


def skipped(result: Result) -> list[str]:
    """Those with one reason share a line."""
    names: dict[str, list[str]] = {}
    for visit in result.bisection.visits if result.bisection else ():
        if visit.skipped:
            names.setdefault(visit.skipped, []).append(visit.commit.name)
    return [f"Skipped {', '.join(some)}: {why}" for why, some in names.items()]


def _titled(commit: LoggedCommit) -> str:
    return f"{commit.name} {clip(commit.subject, 72)}".strip()


def _described(commit: LoggedCommit) -> str:
    return _titled(commit) + (f" ({clip(commit.author, 60)})" if commit.author else "")
