"""Giving a suspect to the method of a triage. With a lead, its search and its counting are not needed."""

from dataclasses import replace

from flakebot.causes.evidence import Evidence
from flakebot.causes.registry import ORDER, explain
from flakebot.method.gate import Excuse, Findings, Pairs, through_gate
from flakebot.method.repro import find_repro
from flakebot.method.scan.suspects import Kind, Lead, Suspect
from flakebot.method.triage import triage
from flakebot.method.weaknesses import leftover_state
from flakebot.model.condition import Shuffled
from flakebot.model.errors import CannotRun
from flakebot.model.question import Question, Replay
from flakebot.model.result import Result, Verdict, WeaknessFinding
from flakebot.model.trial import Order, Tally
from flakebot.trials.counts import Counts
from flakebot.trials.trials import Trials

# Of the time for one suspect. The rest is for the repro, which is all that a lead still lacks.
CAUSES_SHARE = 0.65
IN_THE_SCAN = "in all the ways of the scan"


def confirm(trials: Trials, suspect: Suspect) -> Result | None:
    """None if the time was too short to add anything."""
    lead = suspect.lead
    try:
        if lead and isinstance(lead.finding, WeaknessFinding):
            result = replace(
                unconfirmed(suspect), weakness_findings=tuple(filter(None, [leftover_state(trials)]))
            )
        else:
            result = (_follow(trials, suspect, lead) if lead else None) or triage(trials, _question(suspect))
    except CannotRun:
        return None
    # What the scan knows is better than a search that was cut short.
    cut_short = trials.source.stop.is_set() or (lead and trials.budget.left < trials.budget.total / 2)
    return None if cut_short and not (result.repro or result.weaknesses) else result


def unconfirmed(suspect: Suspect) -> Result:
    """What the scan itself knows."""
    finding = suspect.lead.finding if suspect.lead else None
    result = Result(suspect.test, head=suspect.history.tally, condition=IN_THE_SCAN)
    if isinstance(finding, WeaknessFinding):
        reason = "No ordinary run of it failed."
        return replace(result, verdict=Verdict.NOT_REPRODUCED, reason=reason, weakness_findings=(finding,))
    return replace(
        result,
        verdict=Verdict.INCONCLUSIVE,
        reason="It failed in the scan, which ended before a triage had confirmed that.",
        failure=suspect.failure,
        findings=(finding,) if finding else (),
    )


def _question(suspect: Suspect) -> Question:
    sighting, seeds = suspect.sighting, suspect.sighting.trial.seeds
    plain = suspect.kind is Kind.PLAIN and not suspect.history.fails_as_usual
    shuffled = any(isinstance(each, Shuffled) for each in sighting.run.under)
    replay = Replay(sighting.before if plain else (), seeds.test if shuffled else None, seeds.hash)
    return Question(suspect.test, suspect.failure.signature, replay, seeds=seeds)


def _follow(trials: Trials, suspect: Suspect, lead: Lead) -> Result | None:
    """None unless a fresh process fails too."""
    signature, history = suspect.failure.signature, suspect.history
    without = None if lead.condition.order is Order.LISTED else Tally(0, len(lead.passing))
    evidence = Evidence.of(
        trials, trials.budget.until(CAUSES_SHARE), lead.condition, Counts.of(lead.failing), signature, without
    )
    evidence = explain(explain(evidence, ORDER))
    repro, findings = find_repro(evidence)
    if not repro:
        return None
    # Under pytest-randomly, the usual order is only one of many.
    shuffled = suspect.sighting.trial.seen.get("startup", {}).get("randomly")
    broken = suspect.kind is Kind.PLAIN and history.fails_as_usual and not shuffled
    known = unconfirmed(suspect)
    result = replace(
        known,
        verdict=Verdict.BROKEN if broken else Verdict.FLAKE,
        reason="It fails in the usual order." if broken else "It both passes and fails on the same commit.",
        findings=findings or known.findings,
        ruled_out=evidence.ruled_out,
        repro=repro,
        notes=evidence.notes,
    )
    pairs = Pairs(Counts.of([*lead.failing, *lead.passing]))
    found = Findings(
        Question(suspect.test), signature, pairs, limit_is_ours=not trials.source.profile.timeout
    )
    return through_gate(result, Excuse(found, trials.flaws, trials.read))
