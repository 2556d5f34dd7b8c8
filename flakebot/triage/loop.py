"""The method: find the failure, compare the commits, name the cause, and check a repro."""

from dataclasses import replace

from flakebot.causes.inquiry import Inquiry
from flakebot.causes.registry import ORDER, explain
from flakebot.model.errors import CannotRun
from flakebot.model.question import Question
from flakebot.model.result import Result, Verdict
from flakebot.model.trial import Order, Outcome, Tally
from flakebot.soak.bench import Bench
from flakebot.stats.intervals import interval, percent
from flakebot.triage.comparison import Comparison, compare
from flakebot.triage.conditions import describe
from flakebot.triage.contact import Contact, does_not_build, first_contact, why_not_run
from flakebot.triage.hunt import Hunt, Lead
from flakebot.triage.repro import find_repro
from flakebot.triage.verdict import Decision, Evidence

# Causes are sought until this share of the budget is spent. The rest is for the repro.
CAUSES_SHARE = 0.88


def triage(bench: Bench, question: Question) -> Result:
    contact = first_contact(bench)
    if (
        does_not_build(contact.head)
        and contact.base
        and contact.base.ran
        and not does_not_build(contact.base)
    ):
        return _no_longer_builds(bench, contact)
    if does_not_build(contact.head) or contact.head.outcome is Outcome.NOT_RUN:
        raise CannotRun(why_not_run(bench.test, contact.head))

    hunt = Hunt(bench, question.signature, question.replay)
    lead = hunt.run(contact.head)
    if lead is None:
        return _not_reproduced(bench, question, contact, hunt)

    inquiry = open_inquiry(lead)
    explain(inquiry, ORDER)
    comparison = _compare(lead, inquiry, question, contact, hunt)
    if comparison.signature != lead.signature:
        lead = Lead(comparison.series, comparison.signature, lead.as_ci)
        inquiry = open_inquiry(lead)
        explain(inquiry, ORDER)
    _absorb(inquiry, comparison)
    if lead.as_ci and not inquiry.passed and inquiry.condition.order is Order.ALONE:
        inquiry.passed = next(iter(hunt.alone.counts().passing), None)  # Pressure may fail every trial.

    explain(inquiry)
    repro = find_repro(inquiry)

    series, signature = comparison.series, comparison.signature
    head = series.tally(signature)
    return Result(
        bench.test,
        comparison.decision.verdict,
        comparison.decision.reason,
        head=head if head.failures else head + lead.series.tally(signature),
        base=series.tally(signature, side=1) if len(series.sides) > 1 else None,
        condition=describe(series.condition),
        as_ci=lead.as_ci,
        failure=inquiry.witness.failure,
        findings=tuple(inquiry.findings),
        ruled_out=tuple(inquiry.ruled_out),
        repro=repro,
        notes=(*hunt.notes, *_notes(lead, comparison, question, repro is not None)),
    )


def open_inquiry(lead: Lead) -> Inquiry:
    series, bench = lead.series, lead.series.bench
    counts = series.counts()
    return Inquiry(
        bench,
        lead.signature,
        witness=counts.failing[lead.signature][0],
        passed=next(iter(counts.passing), None),
        found_under=series.condition,
        condition=series.condition,
        tally=counts.tally(lead.signature),
        unamplified=lead.as_ci,
        deadline=bench.started + bench.budget * CAUSES_SHARE,
    )


def _compare(lead: Lead, inquiry: Inquiry, question: Question, contact: Contact, hunt: Hunt) -> Comparison:
    bench, amplified = inquiry.bench, lead.as_ci is not None
    new_test = contact.base is not None and (not contact.base.ran or does_not_build(contact.base))
    base = None if new_test or contact.borrowed else bench.lab.base
    known = Evidence(
        Tally(),
        None,
        head_passes=amplified or lead.series.tally().passes > 0 or question.passed_on_same_tree,
        known_on_base=question.in_history and question.signature is not None,
        new_test=new_test,
    )
    # As CI runs it, each commit has its own order. Only an order that we chose is the same for both.
    condition = inquiry.found_under if amplified else lead.series.condition
    comparison = compare(lead, condition, inquiry.witness, base, known)
    if (
        comparison.decision.verdict is Verdict.BROKEN
        and base
        and hunt.suite
        and condition.order is Order.ALONE
    ):
        # Base may pass after an earlier test that the change took away.
        (in_suite,) = bench.run_on([base], hunt.suite.condition, 2)
        if any(trial.outcome is Outcome.PASSED for trial in in_suite):
            comparison = compare(
                replace(lead, series=hunt.suite), hunt.suite.condition, inquiry.witness, base, known
            )
    if contact.borrowed:
        reason = f"It fails on head, but base cannot be compared: {contact.borrowed}."
        return replace(comparison, decision=Decision(Verdict.INCONCLUSIVE, reason, True))
    return comparison


def _absorb(inquiry: Inquiry, comparison: Comparison) -> None:
    """The comparison's trials are many, and fresh: causes start from them."""
    counts, condition = comparison.series.counts(), comparison.series.condition
    inquiry.worse = len(comparison.series.sides) > 1 and comparison.decision.verdict is not Verdict.FLAKE
    if inquiry.findings:
        return  # The order that was minimised is a condition of its own.
    settled = replace(inquiry.condition, isolation=condition.isolation, solo=condition.solo)
    inquiry.condition = inquiry.found_under = settled
    inquiry.passed = next(iter(counts.passing), inquiry.passed)
    if failing := counts.failing.get(inquiry.signature):
        inquiry.witness, inquiry.tally = failing[0], counts.tally(inquiry.signature)
    else:
        inquiry.tally += counts.tally(inquiry.signature)


def _notes(lead: Lead, comparison: Comparison, question: Question, has_repro: bool) -> list[str]:
    series, counts = comparison.series, comparison.series.counts()
    notes = [*lead.series.notes, *series.notes]
    if question.signature and not question.signature.matches(comparison.signature):
        notes.append("This is not the failure that CI saw. It is a worse one in the same test.")
    notes += [
        f"It also failed {counts.tally(other)} with {other.kind} at `{other.statement or other.function}`."
        for other in counts.signatures()[:4]
        if other != comparison.signature
    ]
    if not has_repro:
        notes.append("No command was found that shows the failure in a fresh process within the budget.")
    return list(dict.fromkeys(notes))


def _no_longer_builds(bench: Bench, contact: Contact) -> Result:
    assert contact.head.failure and contact.base
    signature, natural = contact.head.failure.signature, bench.natural()
    inquiry = Inquiry(bench, signature, contact.head, None, natural, natural, Tally(1, 1))
    return Result(
        bench.test,
        Verdict.REGRESSION,
        "It builds and imports on base, and does not on head.",
        head=Tally(1, 1),
        base=Tally(0, 1),
        failure=contact.head.failure,
        repro=find_repro(inquiry),
    )


def _not_reproduced(bench: Bench, question: Question, contact: Contact, hunt: Hunt) -> Result:
    counts = hunt.unamplified()
    if not counts.runs and not contact.head.ran:
        raise CannotRun(why_not_run(bench.test, contact.head))
    if question.signature and counts.runs and not counts.passing and bench.left:
        # It fails here in another way. That may be the change's fault, but it cannot excuse what CI saw.
        other = triage(bench, replace(question, signature=None, in_history=False, passed_on_same_tree=False))
        if other.blocks:
            return replace(
                other, notes=(*other.notes, "This is not the failure that CI saw, which it never reaches.")
            )
        reason = "It fails here in another way on both commits, so it never reaches the failure that CI saw."
        return replace(other, verdict=Verdict.ERROR, reason=reason, findings=(), repro=None)

    head = Tally(0, max(counts.runs, 1))
    verdict = Verdict.NOT_REPRODUCED
    reason = (
        f"It did not fail in {head.runs:,} trials, so its rate here is below {percent(interval(head)[1])}."
    )
    if question.passed_on_same_tree and question.in_history:
        verdict = Verdict.FLAKE
        reason = (
            "CI both failed and passed on this tree, and the default branch has the same failure. " + reason
        )
    others = [
        f"It failed {counts.tally(s)} in another way: {s.kind} at `{s.statement}`."
        for s in counts.signatures()[:3]
    ]
    return Result(
        bench.test,
        verdict,
        reason,
        head=head,
        condition="alone and as CI runs it",
        ruled_out=tuple(f"No failure {tried}" for tried in hunt.tried()),
        notes=(*hunt.notes, *hunt.alone.notes, *others),
    )
