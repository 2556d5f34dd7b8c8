"""The answer when the search found no failure, or none like CI's."""

from collections.abc import Callable
from dataclasses import replace

from flakebot.method.comparison import Comparison
from flakebot.method.excuse import Circumstances, Judged
from flakebot.method.first_trials import why_not_run
from flakebot.method.gate import Pairs, through_gate
from flakebot.method.judging import check_ci_order
from flakebot.method.search import Search
from flakebot.method.verdict import Decision
from flakebot.model.errors import CannotRun
from flakebot.model.question import Question
from flakebot.model.result import Result, Verdict
from flakebot.model.trial import Tally
from flakebot.model.words import plural
from flakebot.stats.intervals import interval, percent
from flakebot.trials.counts import Counts
from flakebot.trials.trials import Trials


def not_reproduced(
    circumstances: Circumstances, search: Search, triage: Callable[[Trials, Question], Result]
) -> Result:
    trials, question, counts = circumstances.trials, circumstances.question, search.unamplified()
    if not counts.runs:
        raise CannotRun(why_not_run(trials.test, counts.why_absent or circumstances.first.head))
    if question.signature and not counts.passing and trials.budget.left:
        return _never_reached(triage(trials, Question(question.test, replay=question.replay)))

    head, way = Tally(0, counts.runs), " that way" if counts.failures else ""
    reason = (
        f"It did not fail{way} in {plural(head.runs, 'trial')}, "
        f"so its rate here is below {percent(interval(head)[1])}."
    )
    suite = search.scopes.suite if search.scopes.accompanied else None
    others = [f"It failed {counts.tally(s)} in another way: {s.in_words}." for s in counts.signatures()[:3]]
    result = Result(
        trials.test,
        Verdict.NOT_REPRODUCED,
        reason,
        head=head,
        condition=f"alone and {suite.condition.words}" if suite else "alone",
        ruled_out=tuple(f"No failure {tried}" for tried in search.tried()),
        notes=(*search.scopes.notes, *search.alone.notes, *others),
    )
    if not (question.signature and question.passed_on_same_tree and question.in_history):
        return result

    reason = f"CI both failed and passed on this tree, and the default branch has the same failure. {reason}"
    pairs = Pairs(counts, Counts() if trials.base else None, seconds=trials.budget.spent)
    known = Comparison(
        search.alone.condition, question.signature, pairs, Decision(Verdict.FLAKE, reason, True)
    )
    excuse = circumstances.excuse(Judged(known, check_ci_order(circumstances, search, known), None))
    return through_gate(replace(result, verdict=Verdict.FLAKE, reason=reason), excuse, Verdict.NOT_REPRODUCED)


def _never_reached(other: Result) -> Result:
    """It fails here in another way. That may be the change's fault, but it cannot excuse what CI saw."""
    if other.verdict in (Verdict.REGRESSION, Verdict.NEW_FLAKE):
        return replace(
            other, notes=(*other.notes, "This is not the failure that CI saw, which it never reaches.")
        )
    reason = (
        "It fails here in another way, so it never reaches the failure that CI saw. "
        "If it needs a variable, a package or a service, set `env` and `setup` in `.flakebot.toml`."
    )
    return replace(other, verdict=Verdict.ERROR, reason=reason, findings=(), repro=None, gaps=())
