"""The method: find the failure, compare the commits, name the cause, check a repro, and pass the gate."""

from dataclasses import replace

from flakebot.causes.evidence import Evidence
from flakebot.causes.registry import ORDER, explain
from flakebot.method.excuse import Circumstances, Judged
from flakebot.method.first_trials import first_trials
from flakebot.method.gate import through_gate
from flakebot.method.judging import judge_change
from flakebot.method.not_reproduced import not_reproduced
from flakebot.method.plain_regression import announce_if_plain
from flakebot.method.report import report
from flakebot.method.repro import find_repro
from flakebot.method.search import Reproduction, Search
from flakebot.method.unimportable import unimportable
from flakebot.model.question import Question
from flakebot.model.result import Result
from flakebot.model.trial import Order
from flakebot.trials.budget import Budget
from flakebot.trials.trials import Trials

# Causes are sought until this share of the budget is spent. The rest is for the repro.
CAUSES_SHARE = 0.88


def diagnose(trials: Trials, question: Question, with_repro: bool = True) -> tuple[Result, Evidence | None]:
    """The result, and the evidence behind it if the test was seen to fail."""
    first = first_trials(trials)
    if at_import := unimportable(trials, first):
        return at_import, None
    circumstances = Circumstances(trials, question, first.runnable(trials.test))
    announce_if_plain(trials, question, first)

    search = Search(trials, question.signature, question.replay)
    found = search.run(first.head, question.seeds)
    if found is None:
        return not_reproduced(circumstances, search, triage), None

    for_causes = trials.budget.until(CAUSES_SHARE)
    evidence = explain(found.evidence(for_causes), ORDER)
    judged = judge_change(circumstances, search, found, evidence.found_under)
    so_far = through_gate(
        report(question, search, found, judged, evidence, None), circumstances.excuse(judged)
    )
    trials.announce(so_far.verdict, so_far.head, so_far.base)
    evidence = explain(_after(judged, evidence, search, found, for_causes))
    repro, findings = find_repro(evidence) if with_repro else (None, evidence.findings)

    result = replace(report(question, search, found, judged, evidence, repro), findings=findings)
    return through_gate(result, circumstances.excuse(judged)), evidence


def triage(trials: Trials, question: Question) -> Result:
    return diagnose(trials, question)[0]


def _after(
    judged: Judged, evidence: Evidence, search: Search, found: Reproduction, budget: Budget
) -> Evidence:
    """The comparison's trials are many, and fresh: causes start from them."""
    comparison = judged.comparison
    counts, condition, signature = comparison.pairs.head, comparison.condition, comparison.signature
    if (comparison is judged.in_order and not search.scopes.narrowed) or signature != found.signature:
        evidence = explain(
            Evidence.of(evidence.trials, budget, condition, counts, signature, judged.as_ci), ORDER
        )
    evidence = replace(
        evidence, worse=comparison.pairs.base is not None and comparison.decision.verdict.blames
    )
    if not evidence.findings:  # An order that was minimised is a condition of its own.
        settled = replace(evidence.condition, isolation=condition.isolation, solo=condition.solo)
        failing, tally = counts.failing.get(signature), counts.tally(signature)
        evidence = replace(
            evidence,
            condition=settled,
            found_under=settled,
            passed=next(iter(counts.passing), evidence.passed),
            witness=failing[0] if failing else evidence.witness,
            tally=tally if failing else evidence.tally + tally,
        )
    if judged.as_ci and not evidence.passed and evidence.condition.order is Order.ALONE:
        # Pressure may fail every trial.
        return replace(evidence, passed=next(iter(search.alone.counts().passing), None))
    return evidence
