"""Did the fix work? Find the condition under which base fails most, then run both commits under it."""

from dataclasses import replace

from flakebot.causes.registry import ORDER, PRESSURE, explain
from flakebot.model.errors import CannotRun
from flakebot.model.result import Proof, Result
from flakebot.model.trial import Outcome, Tally
from flakebot.soak.bench import Bench
from flakebot.soak.counts import Counts
from flakebot.soak.series import Controls, Series
from flakebot.soak.side import Side
from flakebot.triage.conditions import describe
from flakebot.triage.contact import Contact, does_not_build, first_contact, why_not_run
from flakebot.triage.gate import flaws_that_matter
from flakebot.triage.hunt import Hunt, Lead
from flakebot.triage.loop import open_inquiry
from flakebot.triage.loosening import loosening
from flakebot.triage.proof import Judgement, judge, skips_more
from flakebot.triage.verdict import looks

# Shares of the budget: by which the condition is chosen, a proof needs no more depth, and counting ends.
CHOOSING_SHARE, THOROUGH_SHARE, LAST_SHARE = 0.45, 0.5, 0.9


def verify(bench: Bench) -> Result:
    """The bench's subject is base."""
    contact = first_contact(bench)
    if early := _without_trials(bench, contact):
        return early

    hunt = Hunt(bench)
    lead = hunt.run(contact.base)
    if lead is None:
        return _base_never_fails(bench, hunt)
    inquiry = open_inquiry(bench, lead.series.condition, lead.series.counts(), lead.signature, lead.as_ci)
    inquiry.deadline = max(bench.started + bench.budget * CHOOSING_SHARE, bench.lab.clock() + bench.left / 4)
    lead.series.extend(lead.series.tally().runs + 40, 0.5)
    counts = lead.series.counts()
    inquiry.passed, inquiry.tally = next(iter(counts.passing), None), counts.tally(lead.signature)
    explain(inquiry, (*ORDER, *PRESSURE))

    # Seeds are fresh from here on: a change that only shifts the random stream passes any pinned one.
    condition = inquiry.forced[0] if inquiry.forced else inquiry.condition
    series = lead.series.successor([bench.lab.head, bench.subject], condition)
    judgement = _prove(series, lead)
    head, base = series.counts(), series.tally(lead.signature, side=1)
    if judgement.proof is Proof.FIXED and (elsewhere := _fails_elsewhere(lead, hunt)):
        head, condition = elsewhere.counts(), elsewhere.condition
        judgement = Judgement(
            Proof.STILL_FAILING, f"It still failed {head.tally()}, {describe(condition)}.", True
        )

    weakened = loosening(bench, inquiry.witness, series.condition)
    if judgement.proof is Proof.FIXED and any(trial.xfailed for trial in head.passing):
        judgement = Judgement(Proof.UNPROVEN, "The test's body still fails, and is now expected to.", True)
        weakened = weakened or ["The change adds a strict `xfail`."]
    failing = head.failing[head.signatures()[0]][0] if head.failures else inquiry.witness
    return Result(
        bench.test,
        judgement.proof,
        judgement.reason,
        head=head.tally(),
        base=base,
        condition=describe(condition),
        failure=failing.failure,
        loosened=bool(weakened) and judgement.proof is not Proof.STILL_FAILING,
        notes=(*weakened, *hunt.notes),
    )


def _without_trials(bench: Bench, contact: Contact) -> Result | None:
    assert contact.base
    if contact.base.outcome is Outcome.NOT_RUN or (
        does_not_build(contact.base) and does_not_build(contact.head)
    ):
        raise CannotRun(f"on base, {why_not_run(bench.test, contact.base)}")
    if does_not_build(contact.head):
        reason = "With the change it does not build or import."
        return Result(bench.test, Proof.STILL_FAILING, reason, Tally(1, 1), failure=contact.head.failure)
    if not contact.head.ran and _never_runs(bench, bench.lab.head):
        if not contact.base.ran and _never_runs(bench, bench.subject):
            raise CannotRun(f"on base, {why_not_run(bench.test, contact.base)}")
        gone = "skips" if contact.head.outcome is Outcome.SKIPPED else "removes"
        return Result(
            bench.test, Proof.UNPROVEN, f"The change {gone} the test: {contact.head.note}", loosened=True
        )
    if gaps := (*flaws_that_matter(bench.lab.flaws, bench.read), *contact.borrowed):
        return Result(bench.test, Proof.UNPROVEN, "The commits cannot be compared.", gaps=gaps)
    return None


def _never_runs(bench: Bench, side: Side) -> bool:
    series = Series(bench, bench.natural(), [side], controls=Controls(0))
    series.extend(1, bench.left / 4)
    return not series.tally().runs


def _prove(series: Series, lead: Lead) -> Judgement:
    bench = series.bench
    for size in looks():
        for share in (THOROUGH_SHARE, LAST_SHARE):
            series.extend(
                size, bench.budget * share - bench.spent, limit=bench.left, step="running both commits"
            )
            early = judge(series.tally(lead.signature, side=1), series.tally())
            if series.tally().runs >= size or early.proof is not Proof.UNPROVEN:
                break
        complete = series.tally().runs >= size
        judgement = judge(series.tally(lead.signature, side=1), series.tally(), last=not complete)
        if judgement.final or not complete:
            break
    skipped = series.counts().absent
    if judgement.proof is Proof.FIXED and skips_more(series.counts(), series.counts(1)):
        return Judgement(
            Proof.UNPROVEN, f"With the change, {skipped:,} trials were skipped in place of failing.", True
        )
    return judgement


def _fails_elsewhere(lead: Lead, hunt: Hunt) -> Series | None:
    """A fix must also hold where the failure was found, as CI runs the test, and in fresh processes."""
    bench = lead.series.bench
    for origin in dict.fromkeys(filter(None, (lead.series, hunt.suite))):
        series = origin.successor([bench.lab.head], controls=Controls(4, 1.0))
        series.extend(100, min(1.5, bench.left / 3), limit=bench.left, step="checking the other conditions")
        if series.tally().failures:
            return series
    return None


def _base_never_fails(bench: Bench, hunt: Hunt) -> Result:
    counts = hunt.unamplified()
    if counts.why_absent and not counts.runs:
        raise CannotRun(f"on base, {why_not_run(bench.test, counts.why_absent)}")
    series = hunt.alone.successor([bench.lab.head])
    series.extend(max(hunt.alone.tally().runs, 2), bench.left / 2, step="running head")
    head: Counts = series.counts()
    judgement = judge(hunt.unamplified().tally(), head.tally(), last=True)
    failure = next((trials[0].failure for trials in head.failing.values()), None)
    result = Result(bench.test, judgement.proof, judgement.reason, head.tally(), hunt.unamplified().tally())
    return replace(
        result, failure=failure, ruled_out=tuple(f"No failure on base {tried}" for tried in hunt.tried())
    )
