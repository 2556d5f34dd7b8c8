"""The method: find the failure, compare the commits, pass the gate, name the cause, and check a repro."""

import shlex
from dataclasses import replace

from flakebot.causes.inquiry import Inquiry
from flakebot.causes.registry import ORDER, explain
from flakebot.model.errors import CannotRun
from flakebot.model.failure import HANG, Signature
from flakebot.model.question import Question
from flakebot.model.result import Result, Verdict
from flakebot.model.trial import Condition, Order, Outcome, Tally
from flakebot.soak.bench import Bench
from flakebot.soak.counts import Counts
from flakebot.stats.intervals import interval, percent
from flakebot.triage.ci_order import ci_condition, compare_in_order
from flakebot.triage.comparison import Comparison, compare
from flakebot.triage.conditions import describe
from flakebot.triage.contact import Contact, does_not_build, first_contact, why_not_run
from flakebot.triage.excuse import Grounds
from flakebot.triage.gate import Pairs, through_gate
from flakebot.triage.hunt import Hunt, Lead
from flakebot.triage.repro import find_repro
from flakebot.triage.verdict import Decision, Evidence

# Causes are sought until this share of the budget is spent. The rest is for the repro.
CAUSES_SHARE = 0.88


def triage(bench: Bench, question: Question) -> Result:
    run_like_ci(bench, question)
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

    grounds, hunt = Grounds(bench, question, contact), Hunt(bench, question.signature, question.replay)
    lead = hunt.run(contact.head)
    if lead is None:
        return _not_reproduced(grounds, hunt)

    inquiry = open_inquiry(bench, lead.series.condition, lead.series.counts(), lead.signature, lead.as_ci)
    explain(inquiry, ORDER)
    comparison = _compare(lead, inquiry, grounds, hunt)
    in_order = None if comparison.decision.verdict.blocks else _in_order(grounds, hunt, comparison)
    as_ci = lead.as_ci
    if in_order and in_order.decision.verdict in (Verdict.REGRESSION, Verdict.NEW_FLAKE):
        comparison, as_ci = in_order, None
    if comparison is in_order or comparison.signature != lead.signature:
        inquiry = open_inquiry(
            bench, comparison.condition, comparison.pairs.head, comparison.signature, as_ci
        )
        explain(inquiry, ORDER)
    _absorb(inquiry, comparison)
    if as_ci and not inquiry.passed and inquiry.condition.order is Order.ALONE:
        inquiry.passed = next(iter(hunt.alone.counts().passing), None)  # Pressure may fail every trial.

    explain(inquiry)
    repro = find_repro(inquiry)

    pairs, signature = comparison.pairs, comparison.signature
    head = pairs.head.tally(signature)
    if not head.failures and comparison.decision.verdict is Verdict.FLAKE:
        head += lead.series.tally(signature)  # The reason for a flake gives no counts.
    result = Result(
        bench.test,
        comparison.decision.verdict,
        comparison.decision.reason,
        head=head,
        base=pairs.base.tally(signature) if pairs.base else None,
        base_replayed=pairs.replayed,
        condition=describe(comparison.condition),
        as_ci=as_ci,
        failure=inquiry.witness.failure,
        findings=tuple(inquiry.findings),
        ruled_out=tuple(inquiry.ruled_out),
        repro=repro,
        notes=_notes(lead, hunt, comparison, in_order, question, inquiry, repro is not None),
    )
    return through_gate(result, grounds.excuse(comparison, in_order, as_ci is not None))


def run_like_ci(bench: Bench, question: Question) -> None:
    replay = question.replay
    if not (question.signature and question.signature.kind == HANG):
        bench.limit.expected = replay.seconds
    if replay.options and bench.subject.runner.name == "pytest":
        own = {**bench.subject.checkout.launcher.environ, **bench.lab.profile.env}.get("PYTEST_ADDOPTS", "")
        bench.env = {"PYTEST_ADDOPTS": f"{own} {shlex.join(replay.options)}".strip()}


def open_inquiry(
    bench: Bench, condition: Condition, counts: Counts, signature: Signature, as_ci: Tally | None
) -> Inquiry:
    return Inquiry(
        bench,
        signature,
        witness=counts.failing[signature][0],
        passed=next(iter(counts.passing), None),
        found_under=condition,
        condition=condition,
        tally=counts.tally(signature),
        unamplified=as_ci,
        deadline=bench.started + bench.budget * CAUSES_SHARE,
    )


def _compare(lead: Lead, inquiry: Inquiry, grounds: Grounds, hunt: Hunt) -> Comparison:
    bench, question, amplified = inquiry.bench, grounds.question, lead.as_ci is not None
    why_new = grounds.contact.why_new
    known = Evidence(
        Tally(),
        None,
        head_passes=amplified or lead.series.tally().passes > 0 or question.passed_on_same_tree,
        known_on_base=question.in_history and question.signature is not None,
        # A new test that is expected to fail records a fault, and does not bring one.
        new_test=bool(why_new) and not (inquiry.witness.xfailed and question.signature is None),
        why_new=why_new,
    )
    # As CI runs it, each commit has its own order. Only an order that we chose is the same for both.
    condition = inquiry.found_under if amplified else lead.series.condition
    more = not amplified and ci_condition(bench, question.replay, hunt.reach, condition) is not None
    base = None if why_new else bench.lab.base
    comparison = compare(lead, condition, base, known, grounds.inert, more)
    if not comparison.pairs.head.runs:  # The search's trials are all that there are.
        comparison = replace(comparison, pairs=replace(comparison.pairs, head=lead.series.counts()))
    if (
        base
        and hunt.suite
        and comparison.decision.verdict is Verdict.BROKEN
        and condition.order is Order.ALONE
    ):
        # Base may pass after an earlier test that the change took away.
        (in_suite,) = bench.run_on([base], hunt.suite.condition, 2)
        if any(trial.outcome is Outcome.PASSED for trial in in_suite):
            comparison = compare(
                replace(lead, series=hunt.suite), hunt.suite.condition, base, known, grounds.inert
            )
    other = comparison.pairs.base
    if (
        bench.lab.base
        and not (other and other.passing)
        and comparison.decision.verdict.blames
        and grounds.flaws()
    ):
        # A base that never passes here is no witness against the change.
        reason = "It fails on head, and base could not be run as itself."
        return replace(comparison, decision=Decision(Verdict.INCONCLUSIVE, reason, True))
    return comparison


def _in_order(grounds: Grounds, hunt: Hunt, comparison: Comparison) -> Comparison | None:
    bench, replay = grounds.bench, grounds.question.replay
    if not bench.lab.base or grounds.inert():
        return None
    condition = ci_condition(bench, replay, hunt.reach, comparison.condition)
    if condition is None:
        return None
    return compare_in_order(
        bench, bench.lab.base, replace(condition, solo=comparison.condition.solo), replay, comparison
    )


def _absorb(inquiry: Inquiry, comparison: Comparison) -> None:
    """The comparison's trials are many, and fresh: causes start from them."""
    counts, condition = comparison.pairs.head, comparison.condition
    inquiry.worse = comparison.pairs.base is not None and comparison.decision.verdict.blames
    if inquiry.findings:
        return  # The order that was minimised is a condition of its own.
    settled = replace(inquiry.condition, isolation=condition.isolation, solo=condition.solo)
    inquiry.condition = inquiry.found_under = settled
    inquiry.passed = next(iter(counts.passing), inquiry.passed)
    if failing := counts.failing.get(inquiry.signature):
        inquiry.witness, inquiry.tally = failing[0], counts.tally(inquiry.signature)
    else:
        inquiry.tally += counts.tally(inquiry.signature)


def _notes(
    lead: Lead,
    hunt: Hunt,
    comparison: Comparison,
    in_order: Comparison | None,
    question: Question,
    inquiry: Inquiry,
    has_repro: bool,
) -> tuple[str, ...]:
    counts, signature = comparison.pairs.head, comparison.signature
    notes = [*lead.series.notes, *comparison.notes, *inquiry.notes]
    if in_order and in_order.pairs.head.runs:
        if in_order is not comparison:
            notes.append(f"It failed {in_order.pairs.head.tally()} on head {describe(in_order.condition)}.")
    else:
        notes += hunt.notes
    if not counts.failures[signature] and comparison.decision.verdict is not Verdict.FLAKE:
        notes.append(
            f"The search that came before these trials saw it fail {lead.series.tally(signature)} on head."
        )
    if question.signature and not question.signature.matches(signature):
        notes.append("This is not the failure that CI saw. It is a worse one in the same test.")
    notes += [
        f"It also failed {counts.tally(other)} with {other.in_words}."
        for other in counts.signatures()[:4]
        if other != signature
    ]
    if counts.absent:
        notes.append(f"In {counts.absent:,} more trials on head the test was skipped or did not run.")
    if not has_repro:
        notes.append("No command was found that shows the failure in a fresh process within the budget.")
    return tuple(dict.fromkeys(notes))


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


def _not_reproduced(grounds: Grounds, hunt: Hunt) -> Result:
    bench, question, counts = grounds.bench, grounds.question, hunt.unamplified()
    if not counts.runs:
        raise CannotRun(why_not_run(bench.test, counts.why_absent or grounds.contact.head))
    if question.signature and not counts.passing and bench.left:
        # It fails here in another way. That may be the change's fault, but it cannot excuse what CI saw.
        other = triage(bench, Question(question.test, replay=question.replay))
        if other.verdict in (Verdict.REGRESSION, Verdict.NEW_FLAKE):
            note = "This is not the failure that CI saw, which it never reaches."
            return replace(other, notes=(*other.notes, note))
        reason = (
            "It fails here in another way, so it never reaches the failure that CI saw. "
            "If it needs a variable, a package or a service, set `env` and `setup` in `.flakebot.toml`."
        )
        return replace(other, verdict=Verdict.ERROR, reason=reason, findings=(), repro=None, gaps=())

    head = Tally(0, counts.runs)
    trials = f"{head.runs:,} trial{'s' * (head.runs > 1)}"
    way = " that way" if counts.failures else ""
    reason = f"It did not fail{way} in {trials}, so its rate here is below {percent(interval(head)[1])}."
    reached = hunt.suite if hunt.suite and hunt.reach.accompanied else None
    others = [f"It failed {counts.tally(s)} in another way: {s.in_words}." for s in counts.signatures()[:3]]
    result = Result(
        bench.test,
        Verdict.NOT_REPRODUCED,
        reason,
        head=head,
        condition=f"alone and {describe(reached.condition)}" if reached else "alone",
        ruled_out=tuple(f"No failure {tried}" for tried in hunt.tried()),
        notes=(*hunt.notes, *hunt.alone.notes, *others),
    )
    if not (question.signature and question.passed_on_same_tree and question.in_history):
        return result

    reason = f"CI both failed and passed on this tree, and the default branch has the same failure. {reason}"
    pairs = Pairs(counts, Counts() if bench.lab.base else None, seconds=bench.spent)
    known = Comparison(hunt.alone.condition, question.signature, pairs, Decision(Verdict.FLAKE, reason, True))
    in_order = _in_order(grounds, hunt, known)
    excuse = grounds.excuse(known, in_order, amplified=False)
    return through_gate(replace(result, verdict=Verdict.FLAKE, reason=reason), excuse, Verdict.NOT_REPRODUCED)
