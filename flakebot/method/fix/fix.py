"""Diagnose the test, write the patches that fit its cause, and offer the first that is proven."""

from dataclasses import replace

from flakebot.method.fix.faults import Fault, after_itself, found_by_triage
from flakebot.method.fix.offers import candidates, why_not_hide
from flakebot.method.fix.prover import Prover, Rejected
from flakebot.method.triage import diagnose
from flakebot.method.weaknesses import second_run
from flakebot.model.patch import Patch, Repair
from flakebot.model.question import Question
from flakebot.model.result import Result, Verdict
from flakebot.trials.trials import Trials

# Of the time that is left. Where a second run is known to fail, there may be nothing else to find.
SECOND_RUN_SHARE, TRIAGE_SHARE, SHORT_TRIAGE_SHARE = 0.3, 0.65, 0.3
NO_CAUSE = "No cause was shown, and a patch without one would be a guess."
BLAMED = "The change is at fault. A patch to the test would only hide that."
UNCLEARED = "The change has not been cleared, and a patch to the test might hide its fault."


def fix(trials: Trials, question: Question) -> Result:
    again = second_run(trials, trials.budget.part(trials.budget.left * SECOND_RUN_SHARE))
    share = SHORT_TRIAGE_SHARE if again else TRIAGE_SHARE
    result, evidence = diagnose(trials.anew(trials.budget.left * share), question, with_repro=False)
    if result.verdict is Verdict.ERROR:
        return result
    if result.verdict is Verdict.BROKEN and not evidence:
        return replace(result, repair=Repair(why_not="Its file does not import, so no patch can be proven."))
    if result.verdict in (Verdict.REGRESSION, Verdict.NEW_FLAKE):
        return replace(result, repair=Repair(why_not=BLAMED))
    if trials.base and evidence and result.blocks:
        return replace(result, repair=Repair(why_not=UNCLEARED))
    result = replace(result, weakness_findings=(again[0],) if again else ())
    if trials.runner.name not in ("pytest", "unittest"):
        return replace(result, repair=Repair(why_not="flakebot writes patches only for Python tests."))
    faults = [found_by_triage(trials, evidence)] if evidence else []
    faults += [after_itself(*again)] if again else []
    found = repair(trials, faults)
    return replace(result, repair=found, loosened=bool(found.patch and found.patch.loosened))


def repair(trials: Trials, faults: list[Fault]) -> Repair:
    """A patch must end every fault: one that ends only some would close an issue that is still true."""
    if not any(fault.causes for fault in faults):
        return Repair(why_not=NO_CAUSE)
    if why := next(filter(None, map(why_not_hide, faults)), None):
        return Repair(why_not=why)
    prover, rejected = Prover(trials, faults), []
    for candidate, changes in candidates(prover.sources, trials.checkout.root, faults, prover.teeth.ran):
        if not trials.budget.left:
            break
        try:
            proof = prover.prove(changes)
        except Rejected as failed:
            rejected.append(f"{candidate.summary}: {failed}")
        else:
            patch = Patch(candidate.summary, changes, proof, candidate.caution, candidate.loosened)
            return Repair(patch, rejected=tuple(rejected))
    if not trials.budget.left:
        return Repair(None, "The time ran out before a patch was proven. Raise `--budget`.", tuple(rejected))
    why = "No patch passed its proof." if rejected else "None of the patches for this cause fits the code."
    return Repair(None, why, tuple(rejected))
