"""Of all that was ever found about a test, what holds now. No I/O."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from flakebot.ci.cases import CaseState, IssueCase
from flakebot.ci.lifecycle import SETTLED, as_of_base
from flakebot.model.bisection import Onset
from flakebot.model.result import Proof, Verdict
from flakebot.store.results import FORK_CLAIM, StoredResult


@dataclass(frozen=True, slots=True)
class Standing:
    diagnosis: StoredResult | None
    """What its issue shows, as a result about the default branch."""
    over: bool
    """Whether the issue was closed, so that the diagnosis is of the past."""
    proof: StoredResult | None
    """A fix that was proven since."""
    patch: StoredResult | None
    bisection: StoredResult | None
    quarantine: StoredResult | None
    """The latest failure that was let through."""


def standing(case: IssueCase | None, results: Sequence[StoredResult]) -> Standing:
    """`results` are the test's and its issue's, newest first."""
    results = [each for each in results if not each.job_id.startswith(FORK_CLAIM)]
    over = case is not None and case.state in (CaseState.CLOSED, CaseState.DELETED)
    shown = next((each for each in results if case and each.id == case.result_id), None)
    shown = shown or _best_triage(case, results)
    # A failure after a fix shows that the fix, and the patches before it, were not the answer.
    reopened = case.fixed_at if case and not over else None
    lately = [each for each in results if not reopened or each.created_at > reopened]
    verified = next((each for each in lately if isinstance(each.result.verdict, Proof)), None)
    proven = verified and verified.result.verdict is Proof.FIXED and not verified.result.loosened
    bisections = (each for each in lately if (found := each.result.bisection) and _is_news(found.onset))
    return Standing(
        diagnosis=shown and _on_default_branch(shown),
        over=over,
        proof=verified if proven else None,
        patch=None if over else next((each for each in lately if each.result.patch and not each.pull), None),
        bisection=next((each for each in bisections if not each.pull), None),
        quarantine=None if over else next((each for each in results if each.result.quarantine), None),
    )


def _best_triage(case: IssueCase | None, results: Sequence[StoredResult]) -> StoredResult | None:
    """What an issue would show. A pull request's result counts only if it clears that pull request."""
    wanted = (case.verdict,) if case else SETTLED
    fit = (
        each
        for each in results
        if each.kind in ("triage", "fix") and each.result.verdict in wanted
        if not (each.pull and each.result.verdict not in (Verdict.FLAKE, Verdict.BROKEN))
    )
    return max(
        fit,
        key=lambda each: (each.result.verdict is Verdict.FLAKE, bool(each.result.causes), not each.pull),
        default=None,
    )


def _on_default_branch(stored: StoredResult) -> StoredResult:
    result = replace(stored.result, repair=None)
    if stored.pull:
        return replace(stored, result=as_of_base(result), head=stored.base or "", base=None)
    return replace(stored, result=result)


def _is_news(onset: Onset) -> bool:
    return onset not in (Onset.UNSETTLED, Onset.NOT_REPRODUCED)
