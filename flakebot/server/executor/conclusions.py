"""From the trials that CI jobs sent back to a result. No job's word is taken for a verdict."""

from collections.abc import Sequence
from dataclasses import replace

from flakebot.method import proof, verdict
from flakebot.method.gate import Excuse, Findings, Pairs, through_gate
from flakebot.model.failure import BUILD
from flakebot.model.profile import Profile
from flakebot.model.question import Question
from flakebot.model.result import Proof, Result, Verdict
from flakebot.model.trial import Outcome, Seeds, Tally, Trial
from flakebot.model.words import plural
from flakebot.server.executor.messages import Attempt, Plan, Reply
from flakebot.stats.intervals import percent, upper_bound
from flakebot.trials.counts import Counts


def counts(reply: Reply, other: Reply | None = None, *, in_order: bool = False) -> Counts:
    def trials(of: Reply | None) -> list[Trial]:
        return [_trial(of, each) for each in (of.in_order or () if in_order else of.trials)] if of else []

    return Counts.of(trials(reply), trials(other))


def _trial(reply: Reply, attempt: Attempt) -> Trial:
    """Both jobs give a number the same seeds."""
    failure = None if attempt.failure is None else reply.failures[attempt.failure]
    return Trial(attempt.outcome, Seeds(attempt.number, 0, 0), failure=failure, note=reply.absent)


def _builds(side: Counts) -> bool:
    return not any(signature.kind == BUILD for signature in side.failures)


def triage(
    question: Question,
    head: Reply,
    base: Reply | None,
    profile: Profile = Profile(),  # noqa: B008
    *,
    inert: bool = False,
) -> Result:
    """`base` is None where head is itself the base. An `inert` change is prose that nothing reads."""
    test, new = question.test, counts(head, base)
    if not head.plan or not head.failures:
        return _not_reproduced(question, head, base, profile, inert)
    old = counts(base) if base else None
    # With no trial at all, base ran out of time, which does not make the test new.
    there = old if base and old and (old.runs or not base.trials) and _builds(old) else None
    wanted = head.failures[0]
    if not _builds(new) and there:
        reason = "It builds and imports on base, and does not on head."
        return Result(test, Verdict.REGRESSION, reason, Tally(1, 1), Tally(0, 1), failure=wanted)
    if not _builds(new):
        return Result(test, Verdict.ERROR, f"{test} does not build or import there: {wanted.message}")
    if wanted.signature.test != test or not (question.signature or wanted.signature).matches(
        wanted.signature
    ):
        return Result(test, Verdict.ERROR, "The CI job sent trials of another failure than it was asked for.")

    in_history = [wanted.signature] if question.in_history and question.signature else []
    on_base = frozenset([*(base.replayed if base else ()), *in_history])
    pairs = Pairs(new, there, on_base, profile.budget or 0.0)
    known = verdict.Counted(
        Tally(),
        None,
        head_passes=head.passed or question.passed_on_same_tree,
        new_test=base is not None and not there,
        why_new="The test does not run on base",
        inert=inert,
    )
    signature, decision = verdict.judge(pairs, wanted.signature, known, last=True)
    failure = next(each for each in head.failures if each.signature == signature)
    result = Result(
        test,
        decision.verdict,
        decision.reason,
        new.tally(signature) if new.runs else head.searched,
        there.tally(signature) if there else None,
        _describe(head.plan),
        head.as_ci,
        failure,
    )
    if failure is wanted:
        result = replace(
            result, findings=head.findings, ruled_out=head.ruled_out, repro=head.repro, notes=head.notes
        )
    else:
        result = replace(
            result, notes=("This is not the failure that CI saw. It is a worse one in the same test.",)
        )
    always = decision.verdict is Verdict.BROKEN
    findings = Findings(question, signature, pairs, always, amplified=head.as_ci is not None)
    return through_gate(result, _excuse(findings, head, base, profile, inert))


def _excuse(findings: Findings, head: Reply, base: Reply | None, profile: Profile, inert: bool) -> Excuse:
    question, compared, in_order = findings.question, findings.compared, None
    if base and (head.in_order is not None or question.replay.before):
        on_base = compared.also_on_base.union(compared.base.failures if compared.base else ())
        sides = counts(head, base, in_order=True), counts(base, in_order=True)
        in_order = Pairs(*sides, on_base, compared.seconds)
    options = (*profile.args, *(each for each in head.options if not base or each in base.options))
    findings = replace(
        findings, in_order=in_order, inert=inert, options=options, limit_is_ours=not profile.timeout
    )
    return Excuse(findings, unrun=question.unrun)


def _not_reproduced(
    question: Question, head: Reply, base: Reply | None, profile: Profile, inert: bool
) -> Result:
    runs = Tally(0, max(head.searched.runs, 1))
    if head.searched.runs and not head.searched.passes:
        reason = "It fails there in another way, so it never reaches the failure that CI saw."
        return Result(question.test, Verdict.ERROR, reason, head.searched)
    bound = percent(upper_bound(runs))
    reason = f"It did not fail that way in {plural(runs.runs, 'trial')}, so its rate is below {bound}."
    result = Result(
        question.test, Verdict.NOT_REPRODUCED, reason, runs, ruled_out=head.ruled_out, notes=head.notes
    )
    if not (question.signature and question.passed_on_same_tree and question.in_history):
        return result
    reason = f"CI both failed and passed on this tree, and the default branch has the same failure. {reason}"
    passing = [Trial(Outcome.PASSED, Seeds(0, 0, 0))]
    others = frozenset(failure.signature for failure in head.failures)
    pairs = Pairs(
        Counts(runs.runs, passing=passing),
        Counts() if base else None,
        seconds=profile.budget or 0.0,
        searched=others,
    )
    excuse = _excuse(Findings(question, question.signature, pairs), head, base, profile, inert)
    return through_gate(replace(result, verdict=Verdict.FLAKE, reason=reason), excuse, Verdict.NOT_REPRODUCED)


def verify(test: str, base: Reply, head: Reply | None, weakened: Sequence[str]) -> Result:
    """Base's job searched. `head` is None if it found no failure. `weakened` is what the sources show."""
    if not base.plan or not base.failures or head is None:
        reason = f"Base did not fail in {plural(base.searched.runs, 'trial')}, so passes would prove nothing."
        return Result(test, Proof.UNPROVEN, reason, base=base.searched, ruled_out=base.ruled_out)
    old, new, wanted = counts(base), counts(head), base.failures[0]
    if not _builds(old):
        return Result(test, Verdict.ERROR, f"on base, {test} does not build or import: {wanted.message}")
    if not new.runs:
        return Result(
            test, Proof.UNPROVEN, f"The change skips or removes the test: {head.absent}", loosened=True
        )
    judgement = proof.judge(old.tally(wanted.signature), new.tally(), last=True)
    answer, reason = judgement.proof, judgement.reason
    if answer is Proof.FIXED and proof.skips_more(new, old):
        answer, reason = (
            Proof.UNPROVEN,
            f"With the change, {plural(new.absent, 'trial')} ended in a skip, not a failure.",
        )
    widened = [
        f"The change makes a bound of {was} = {before:g} into {now} = {after:g}."
        for (was, before), (now, after) in zip(base.bounds, head.bounds, strict=False)
        if was != now or after > 1.05 * before
    ]
    notes = tuple(weakened or widened)
    return Result(
        test,
        answer,
        reason,
        new.tally(),
        old.tally(wanted.signature),
        _describe(base.plan),
        failure=next(iter(head.failures), wanted),
        loosened=bool(notes) and answer is not Proof.STILL_FAILING,
        notes=notes,
    )


def _describe(plan: Plan) -> str:
    return plan.condition().words + ("" if plan.amplifier is None else ", with the runner's amplifier")
