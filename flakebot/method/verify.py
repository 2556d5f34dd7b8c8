"""Did the fix work? Find the condition under which base fails most, then run both commits under it."""

from dataclasses import replace

from flakebot.causes.evidence import Evidence
from flakebot.causes.registry import ORDER, PRESSURE, explain
from flakebot.method.first_trials import FirstTrials, does_not_build, first_trials, why_not_run
from flakebot.method.gate import flaws_that_matter
from flakebot.method.loosening import loosening
from flakebot.method.proof import Judgement, judge, skips_more
from flakebot.method.search import Reproduction, Search
from flakebot.method.side_by_side import find_collision
from flakebot.method.verdict import looks
from flakebot.method.weaknesses import second_run_failures
from flakebot.model.ambient import variation_of
from flakebot.model.beside import Beside
from flakebot.model.errors import CannotRun
from flakebot.model.question import Replay
from flakebot.model.result import Proof, Result
from flakebot.model.trial import Isolation, Outcome, Tally
from flakebot.model.words import plural
from flakebot.trials.counting import AuditedCount, Controls
from flakebot.trials.counts import Counts
from flakebot.trials.source import Revision
from flakebot.trials.trials import Trials

# Shares of the budget: by which the condition is chosen, a proof needs no more depth, and counting ends.
CHOOSING_SHARE, THOROUGH_SHARE, LAST_SHARE = 0.45, 0.5, 0.9


def verify(trials: Trials) -> Result:
    """The trials' subject is base."""
    first = first_trials(trials)
    if early := _without_trials(trials, first):
        return early

    search = Search(trials)
    found = search.run(first.base) or _on_a_second_run(trials)
    if found is None:
        return _base_never_fails(trials, search)
    found.count.extend(found.count.tally().runs + 40, 0.5)
    choosing = trials.budget.part(max(trials.budget.until(CHOOSING_SHARE).left, trials.budget.left / 4))
    evidence = explain(found.evidence(choosing), (*ORDER, *PRESSURE))

    # Seeds are fresh from here on: a change that only shifts the random stream passes any pinned one.
    condition = evidence.forced[0] if evidence.forced else evidence.condition
    count = found.count.successor([Revision.HEAD, trials.subject], condition)
    judgement = _prove(count, found)
    head, base = count.counts(), count.tally(found.signature, side=1)
    if judgement.proof is Proof.FIXED and (elsewhere := _fails_elsewhere(found, search, evidence)):
        head, condition = elsewhere.counts(), elsewhere.condition
        judgement = Judgement(
            Proof.STILL_FAILING, f"It still failed {head.tally()}, {condition.words}.", True
        )

    weakened = loosening(trials, evidence.witness, count.condition)
    if judgement.proof is Proof.FIXED and any(trial.xfailed for trial in head.passing):
        judgement = Judgement(Proof.UNPROVEN, "The test's body still fails, and is now expected to.", True)
        weakened = weakened or ["The change adds a strict `xfail`."]
    failing = head.failing[head.signatures()[0]][0] if head.failures else evidence.witness
    return Result(
        trials.test,
        judgement.proof,
        judgement.reason,
        head=head.tally(),
        base=base,
        condition=condition.words,
        failure=failing.failure,
        loosened=bool(weakened) and judgement.proof is not Proof.STILL_FAILING,
        notes=(*weakened, *search.scopes.notes),
    )


def _on_a_second_run(trials: Trials) -> Reproduction | None:
    if not (found := second_run_failures(trials, trials.budget.part(trials.budget.left / 3))):
        return None
    count = AuditedCount(trials, found[0], cheapest=Isolation.FORK, controls=Controls(0))
    count.extend(2, limit=trials.budget.left / 3)
    return next((Reproduction(count, signature) for signature in count.counts().signatures()), None)


def _without_trials(trials: Trials, first: FirstTrials) -> Result | None:
    assert first.base
    if first.base.outcome is Outcome.NOT_RUN or (does_not_build(first.base) and does_not_build(first.head)):
        raise CannotRun(f"on base, {why_not_run(trials.test, first.base)}")
    if does_not_build(first.head):
        reason = "With the change it does not build or import."
        return Result(trials.test, Proof.STILL_FAILING, reason, Tally(1, 1), failure=first.head.failure)
    if not first.head.ran and _never_runs(trials, Revision.HEAD):
        if not first.base.ran and _never_runs(trials, trials.subject):
            raise CannotRun(f"on base, {why_not_run(trials.test, first.base)}")
        gone = "skips" if first.head.outcome is Outcome.SKIPPED else "removes"
        return Result(
            trials.test, Proof.UNPROVEN, f"The change {gone} the test: {first.head.note}", loosened=True
        )
    if gaps := (*flaws_that_matter(trials.flaws, trials.read), *first.borrowed):
        return Result(trials.test, Proof.UNPROVEN, "The commits cannot be compared.", gaps=gaps)
    return None


def _never_runs(trials: Trials, revision: Revision) -> bool:
    count = AuditedCount(trials, trials.natural(), [revision], controls=Controls(0))
    count.extend(1, trials.budget.left / 4)
    return not count.tally().runs


def _prove(count: AuditedCount, found: Reproduction) -> Judgement:
    trials = count.trials
    for size in looks():
        for share in (THOROUGH_SHARE, LAST_SHARE):
            count.extend(
                size, trials.budget.until(share).left, limit=trials.budget.left, step="running both commits"
            )
            early = judge(count.tally(found.signature, side=1), count.tally())
            if count.tally().runs >= size or early.proof is not Proof.UNPROVEN:
                break
        complete = count.tally().runs >= size
        judgement = judge(count.tally(found.signature, side=1), count.tally(), last=not complete)
        if judgement.final or not complete:
            break
    skipped = count.counts().absent
    if judgement.proof is Proof.FIXED and skips_more(count.counts(), count.counts(1)):
        return Judgement(
            Proof.UNPROVEN,
            f"With the change, {plural(skipped, 'trial')} ended in a skip, not a failure.",
            True,
        )
    return judgement


def _fails_elsewhere(found: Reproduction, search: Search, evidence: Evidence) -> AuditedCount | None:
    """A fix must also hold where the failure was found, as CI runs the test, and in fresh processes.

    One for the clock, the zone, the locale or an order must hold under all variations of that kind.
    """
    trials = found.count.trials
    unvaried = search.alone if variation_of(evidence.condition) else None
    for origin in dict.fromkeys(filter(None, (found.count, search.scopes.suite, unvaried))):
        count = origin.successor([Revision.HEAD], controls=Controls(4, 1.0))
        count.extend(
            100,
            min(1.5, trials.budget.left / 3),
            limit=trials.budget.left,
            step="checking the other conditions",
        )
        if count.tally().failures:
            return count
    moved = search.survey.on_head(evidence, trials.budget.part(trials.budget.left / 2))
    return moved.count if moved else _collides_elsewhere(found)


def _collides_elsewhere(found: Reproduction) -> AuditedCount | None:
    """The change may only have moved the line at which a test was held."""
    if not found.count.condition.get(Beside):
        return None
    trials = found.count.trials
    on_head = Trials(trials.source, trials.test, trials.budget.left or 1e-3)
    condition = find_collision(on_head, Replay(), lambda trial: bool(trial.failure), on_head.budget)
    if not condition:
        return None
    count = AuditedCount(on_head, condition, cheapest=Isolation.FORK, controls=Controls(0))
    count.extend(1)
    return count if count.tally().failures else None


def _base_never_fails(trials: Trials, search: Search) -> Result:
    counts = search.unamplified()
    if counts.why_absent and not counts.runs:
        raise CannotRun(f"on base, {why_not_run(trials.test, counts.why_absent)}")
    count = search.alone.successor([Revision.HEAD])
    count.extend(max(search.alone.tally().runs, 2), trials.budget.left / 2, step="running head")
    head: Counts = count.counts()
    judgement = judge(search.unamplified().tally(), head.tally(), last=True)
    failure = next((ran[0].failure for ran in head.failing.values()), None)
    result = Result(
        trials.test, judgement.proof, judgement.reason, head.tally(), search.unamplified().tally()
    )
    return replace(
        result, failure=failure, ruled_out=tuple(f"No failure on base {tried}" for tried in search.tried())
    )
