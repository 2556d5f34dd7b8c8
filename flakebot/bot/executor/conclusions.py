"""From the trials that CI jobs sent back to a result. No job's word is taken for a verdict."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from flakebot.bot.executor.messages import Plan, Reply
from flakebot.model.failure import BUILD, Failure, Signature
from flakebot.model.question import Question
from flakebot.model.result import Proof, Result, Verdict
from flakebot.model.trial import Condition, Outcome, Tally
from flakebot.stats.compare import p_higher
from flakebot.stats.intervals import upper_bound
from flakebot.triage.comparison import WORST_FIRST
from flakebot.triage.conditions import describe
from flakebot.triage.proof import judge
from flakebot.triage.verdict import SIGN, Evidence, decide


@dataclass(frozen=True, slots=True)
class Counted:
    """The trials in which the test really ran, by number."""

    ran: frozenset[int]
    failed: dict[Signature, frozenset[int]]

    @classmethod
    def of(cls, reply: Reply) -> "Counted":
        ran = [trial for trial in reply.trials if trial.outcome not in (Outcome.SKIPPED, Outcome.NOT_RUN)]
        failed: dict[Signature, set[int]] = {}
        for trial in ran:
            if trial.failure is not None:
                failed.setdefault(reply.failures[trial.failure].signature, set()).add(trial.number)
        numbers = frozenset(trial.number for trial in ran)
        return cls(numbers, {signature: frozenset(each) for signature, each in failed.items()})

    def numbers(self, signature: Signature | None = None) -> frozenset[int]:
        like = (each for own, each in self.failed.items() if signature is None or signature.matches(own))
        return frozenset().union(*like)

    def tally(self, signature: Signature | None = None) -> Tally:
        return Tally(len(self.numbers(signature)), len(self.ran))

    @property
    def builds(self) -> bool:
        return not any(signature.kind == BUILD for signature in self.failed)


def triage(question: Question, head: Reply, base: Reply | None) -> Result:
    """`base` is None where head is itself the base, or head's search found nothing."""
    test, new = question.test, Counted.of(head)
    if not head.plan or not head.failures:
        return _not_reproduced(question, head)
    old = Counted.of(base) if base else None
    # With no trial at all, base ran out of time, which does not make the test new.
    there = old if base and old and (old.ran or not base.trials) and old.builds else None
    wanted = head.failures[0]
    if not new.builds and there:
        reason = "It builds and imports on base, and does not on head."
        return Result(test, Verdict.REGRESSION, reason, Tally(1, 1), Tally(0, 1), failure=wanted)
    if not new.builds:
        return Result(test, Verdict.ERROR, f"{test} does not build or import there: {wanted.message}")
    if wanted.signature.test != test or not (question.signature or wanted.signature).matches(
        wanted.signature
    ):
        return Result(test, Verdict.ERROR, "The CI job sent trials of another failure than it was asked for.")

    def evidence(failure: Failure) -> Evidence:
        signature = failure.signature
        replayed = base is not None and signature in base.replayed
        return Evidence(
            new.tally(signature),
            there.tally(signature) if there else None,
            shared=len(new.numbers(signature) & there.numbers(signature)) if there else 0,
            head_passes=head.passed or new.tally().passes > 0 or question.passed_on_same_tree,
            base_passes=bool(there and there.tally().passes),
            known_on_base=failure is wanted
            and (replayed or (question.in_history and bool(question.signature))),
            new_test=base is not None and not there,
        )

    # A known flaky test can still catch a real regression, so the worst of head's failures decides.
    weighed = ((failure, evidence(failure)) for failure in head.failures)
    judged = [
        (decide(seen, last=True), failure, seen)
        for failure, seen in weighed
        if failure is wanted or (seen.base and p_higher(seen.head, seen.base) < SIGN)
    ]
    decision, failure, seen = min(judged, key=lambda each: WORST_FIRST.index(each[0].verdict))
    counted = seen.head if seen.head.failures else seen.head + head.searched
    result = Result(
        test, decision.verdict, decision.reason, counted, seen.base, _describe(head.plan), head.as_ci
    )
    if failure is not wanted:
        note = "This is not the failure that CI saw. It is a worse one in the same test."
        return replace(result, failure=failure, notes=(note,))
    return replace(
        result,
        failure=failure,
        findings=head.findings,
        ruled_out=head.ruled_out,
        repro=head.repro,
        notes=head.notes,
    )


def _not_reproduced(question: Question, head: Reply) -> Result:
    runs = Tally(0, max(head.searched.runs, 1))
    if head.searched.runs and not head.searched.passes:
        reason = "It fails there in another way, so it never reaches the failure that CI saw."
        return Result(question.test, Verdict.ERROR, reason, head.searched)
    verdict = Verdict.NOT_REPRODUCED
    reason = (
        f"It did not fail in {runs.runs:,} trials, so it fails less than {upper_bound(runs):.2%} of runs."
    )
    if question.passed_on_same_tree and question.in_history:
        verdict = Verdict.FLAKE
        reason = (
            f"CI both failed and passed on this tree, and the default branch has the same failure. {reason}"
        )
    return Result(question.test, verdict, reason, runs, ruled_out=head.ruled_out, notes=head.notes)


def verify(test: str, base: Reply, head: Reply | None, weakened: Sequence[str]) -> Result:
    """Base's job searched. `head` is None if it found no failure. `weakened` is what the sources show."""
    if not base.plan or not base.failures or head is None:
        reason = f"Base did not fail in {base.searched.runs:,} trials, so passes would prove nothing."
        return Result(test, Proof.UNPROVEN, reason, base=base.searched, ruled_out=base.ruled_out)
    old, new, wanted = Counted.of(base), Counted.of(head), base.failures[0]
    if not old.builds:
        return Result(test, Verdict.ERROR, f"on base, {test} does not build or import: {wanted.message}")
    if not new.ran:
        return Result(
            test, Proof.UNPROVEN, f"The change skips or removes the test: {head.absent}", loosened=True
        )
    judgement = judge(old.tally(wanted.signature), new.tally(), last=True)
    proof, reason = judgement.proof, judgement.reason
    skipped = len(head.trials) - len(new.ran)
    if proof is Proof.FIXED and skipped > len(base.trials) - len(old.ran) + 1:
        proof, reason = (
            Proof.UNPROVEN,
            f"With the change, {skipped:,} trials were skipped in place of failing.",
        )
    widened = [
        f"The change makes a bound of {was} = {before:g} into {now} = {after:g}."
        for (was, before), (now, after) in zip(base.bounds, head.bounds, strict=False)
        if was != now or after > 1.05 * before
    ]
    notes = tuple(weakened or widened)
    return Result(
        test,
        proof,
        reason,
        new.tally(),
        old.tally(wanted.signature),
        _describe(base.plan),
        failure=next(iter(head.failures), wanted),
        loosened=bool(notes) and proof is not Proof.STILL_FAILING,
        notes=notes,
    )


def _describe(plan: Plan) -> str:
    condition = Condition(**plan.model_dump(exclude={"runs", "amplifier", "witness"}))
    return describe(condition) + ("" if plan.amplifier is None else ", with the runner's amplifier")
