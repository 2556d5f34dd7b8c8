"""From what a triage has found to its result. Every sentence follows from a count that it holds."""

from collections.abc import Iterator

from flakebot.causes.evidence import Evidence
from flakebot.method.excuse import Judged
from flakebot.method.search import Reproduction, Search
from flakebot.model.question import Question
from flakebot.model.result import Repro, Result, Verdict
from flakebot.model.words import plural


def report(
    question: Question,
    search: Search,
    found: Reproduction,
    judged: Judged,
    evidence: Evidence,
    repro: Repro | None,
) -> Result:
    comparison = judged.comparison
    pairs, signature, verdict = comparison.pairs, comparison.signature, comparison.decision.verdict
    head, notes = pairs.head.tally(signature), [*found.count.notes, *comparison.notes, *evidence.notes]
    if not head.failures and verdict is Verdict.FLAKE:
        head += found.count.tally(signature)  # The reason for a flake gives no counts.
    elif not head.failures:
        notes.append(
            f"The search that came before these trials saw it fail {found.count.tally(signature)} on head."
        )
    notes += _notes(question, search, judged)
    if not repro:
        notes.append("No command was found that shows the failure in a fresh process within the budget.")
    return Result(
        question.test,
        verdict,
        comparison.decision.reason,
        head=head,
        base=pairs.base.tally(signature) if pairs.base else None,
        base_replayed=pairs.replayed,
        condition=comparison.condition.words,
        as_ci=judged.as_ci,
        failure=evidence.witness.failure,
        ruled_out=evidence.ruled_out,
        repro=repro,
        notes=tuple(dict.fromkeys(notes)),
    )


def _notes(question: Question, search: Search, judged: Judged) -> Iterator[str]:
    counts, signature, in_order = judged.comparison.pairs.head, judged.comparison.signature, judged.in_order
    if not (in_order and in_order.pairs.head.runs):
        yield from search.scopes.notes
    elif in_order is not judged.comparison:
        yield f"It failed {in_order.pairs.head.tally()} on head {in_order.condition.words}."
    yield from search.survey.notes
    if question.signature and not question.signature.matches(signature):
        yield "This is not the failure that CI saw. It is a worse one in the same test."
    for other in counts.signatures()[:4]:
        if other != signature:
            yield f"It also failed {counts.tally(other)} with {other.in_words}."
    if counts.absent:
        yield f"In {plural(counts.absent, 'more trial')} on head the test was skipped or did not run."
