"""From the end of a search to a result."""

from collections.abc import Iterator, Sequence

from flakebot.method.bisect.commits import ABSENT, Commits
from flakebot.method.bisect.line import Ending
from flakebot.model.bisection import Bisection, LoggedCommit, Onset, Visit
from flakebot.model.result import Result
from flakebot.model.trial import Tally
from flakebot.model.words import plural
from flakebot.trials.commit_source import CommitSource

MOST_CANDIDATES = 20
UNSHALLOW = "This clone is shallow. Run `git fetch --unshallow`, and bisect again"


def report(
    test: str, history: CommitSource, commits: Commits, ending: Ending, merge: LoggedCommit | None
) -> Result:
    onset, reason = _rose(ending, merge) if ending.candidates else _never_rose(history, commits, ending)
    bisection = Bisection(
        onset,
        ending.candidates[:MOST_CANDIDATES],
        ending.before,
        ending.after,
        merge,
        visits=tuple(_visits(history, commits, merge)),
    )
    before, after = ending.counts
    notes = []
    if ending.candidates and ending.settled and before.failures:
        notes.append(
            f"The test failed before that too, less often. Bisect from {ending.before.name} to learn why."
        )
    if onset is Onset.FOUND and len(ending.after.parents) > 1:
        notes.append("It is a merge, and no commit on its branch was found to do this alone.")
    return Result(test, None, reason, after, before, notes=tuple(notes), bisection=bisection)


def never_failed(test: str, tally: Tally, tried: Sequence[str]) -> Result:
    ruled_out = tuple(f"No failure {each}" for each in tried)
    return Result(test, head=tally, ruled_out=ruled_out, bisection=Bisection(Onset.NOT_REPRODUCED))


def _rose(ending: Ending, merge: LoggedCommit | None) -> tuple[Onset, str]:
    count, fresh = len(ending.candidates), "These counts are from fresh seeds, taken after the search."
    if not ending.settled and merge:
        return Onset.ONE_OF, f"The time ran out inside the merged branch. {fresh}"
    if not ending.settled:
        return Onset.UNSETTLED, f"The time ran out with {count:,} commit{'s' * (count > 1)} in question."
    if count > 1:
        return Onset.ONE_OF, f"The {count - 1:,} between these two could not be tried. {fresh}"
    return Onset.FOUND if ending.after.sha else Onset.UNCOMMITTED, fresh


def _never_rose(history: CommitSource, commits: Commits, ending: Ending) -> tuple[Onset, str]:
    oldest, place = ending.before, history.line.index(ending.before)
    if place:
        why = commits.skipped.get(history.line[place - 1], "the time ran out")
        if why == ABSENT:
            return Onset.ALWAYS, f"The test first has this name in {oldest.name}: {oldest.subject}"
        return Onset.OUT_OF_REACH, f"The commit before {oldest.name} could not be tried: {why}"
    if history.bounded:
        return Onset.ALWAYS, f"The search began at {oldest.name}. Leave out `--good` to go further back."
    if history.shallow:
        return Onset.OUT_OF_REACH, UNSHALLOW
    if oldest.parents:
        return (
            Onset.OUT_OF_REACH,
            f"That is {plural(len(history.line), 'commit')} back. Name an older one as `--good`.",
        )
    return Onset.ALWAYS, f"{oldest.name} is the first commit."


def _visits(history: CommitSource, commits: Commits, merge: LoggedCommit | None) -> Iterator[Visit]:
    """A branch's commits follow its merge."""
    tallies, places = commits.tallies, {commit: -place for place, commit in enumerate(history.line)}
    branches = (history.lineage(parent, merge.parents[0]) for parent in merge.parents[1:]) if merge else ()
    within = {commit: -place for branch in branches for place, commit in enumerate(branch)}
    inside = places.get(merge or history.line[0], 0) + 0.5
    for commit in sorted(
        {**tallies, **commits.skipped}, key=lambda c: (places.get(c, inside), within.get(c, 1))
    ):
        why = commits.skipped.get(commit, "")
        yield Visit(commit, Tally() if why else tallies[commit], why)
