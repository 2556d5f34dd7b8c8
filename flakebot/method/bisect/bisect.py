"""Which commit began it? Make the failure common on head, find where its rate rose, and follow merges.

When one commit is likely enough, it is compared with its parent on fresh seeds. An innocent commit can shift
the random stream, so seeds that failed earlier prove nothing. If it is a merge, the merged branch is searched
in the same way.

Each commit gets its own set-up where that differs from head's. One that does not build, or always fails for
another reason, is skipped.
"""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace

from flakebot.causes.evidence import Evidence
from flakebot.causes.registry import ORDER, PORTABLE_PRESSURE, explain
from flakebot.method.bisect.commits import Commits
from flakebot.method.bisect.line import Ending, Line, significance_levels
from flakebot.method.bisect.report import never_failed, report
from flakebot.method.first_trials import first_trials, why_not_run
from flakebot.method.search import Reproduction, Search
from flakebot.model.bisection import LoggedCommit
from flakebot.model.errors import CannotRun
from flakebot.model.failure import Signature
from flakebot.model.result import Result
from flakebot.model.trial import Seeds
from flakebot.trials.commit_source import CommitSource
from flakebot.trials.trials import Trials

AMPLIFYING_SHARE = 0.2
"""Of the time that is left once the failure is found."""
FIRST_FAILURES = 3


def bisect(trials: Trials, history: CommitSource, signature: Signature | None = None) -> Result:
    """`signature` is the failure to make common, if the test has several."""
    first = first_trials(trials).runnable(trials.test)
    search = Search(trials, signature)
    if (found := search.run(first.head)) is None:
        counts = search.unamplified()
        if counts.why_absent and not counts.runs:
            raise CannotRun(why_not_run(trials.test, counts.why_absent))
        return never_failed(trials.test, counts.tally(), search.tried())

    evidence = _amplified(found)
    # The count that found the failure stopped at a failure, so it is no fair sample.
    head = found.count.successor(condition=evidence.condition)
    enough = FIRST_FAILURES / max(evidence.tally.rate, 1e-4)
    head.extend(max(round(enough), 8), trials.budget.left / 10, step="measuring the rate")
    if not head.tally().runs:
        head = found.count

    with closing(Commits(history, head, found.signature)) as commits:
        levels = significance_levels()
        line = Line(commits, history.line, history.bounded, levels)
        if evidence.pinned and evidence.certain and enough * head.pace > 2 * commits.opening:
            line.follow(_failing_seeds(found, evidence))
        ending, merge = _into_branches(line.search(), history, commits, levels)
    result = report(trials.test, history, commits, ending, merge)
    return replace(result, condition=head.condition.words, failure=evidence.witness.failure)


def _amplified(found: Reproduction) -> Evidence:
    """Failures that come faster than a process starts are common enough."""
    count, budget = found.count, found.count.trials.budget
    evidence = explain(found.evidence(budget.part(budget.left * AMPLIFYING_SHARE)), ORDER)
    quick = FIRST_FAILURES * count.pace < evidence.tally.rate * count.trials.startup
    return evidence if quick else explain(evidence, PORTABLE_PRESSURE)


def _failing_seeds(found: Reproduction, evidence: Evidence) -> list[Seeds]:
    same = evidence.condition == found.count.condition
    others = found.count.counts().failing.get(found.signature, []) if same else []
    return list(dict.fromkeys(trial.seeds for trial in (evidence.witness, *others)))


def _into_branches(
    ending: Ending, history: CommitSource, commits: Commits, levels: Iterator[float]
) -> tuple[Ending, LoggedCommit | None]:
    """With the merge that was followed. It stays the answer itself if each of its parents is good."""
    if not ending.settled or len(ending.candidates) != 1:
        return ending, None
    merge = ending.after
    for parent in merge.parents[1:]:
        branch = history.lineage(parent, merge.parents[0])
        inner = Line(commits, [*branch, merge], True, levels).search()
        if inner.candidates and not inner.settled:  # The time ran out, but the merge's own counts stand.
            return replace(ending, candidates=inner.candidates, settled=False), merge
        if inner.candidates and [each.commit for each in inner.candidates] != [merge]:
            return _into_branches(inner, history, commits, levels)[0], merge
    return ending, None
