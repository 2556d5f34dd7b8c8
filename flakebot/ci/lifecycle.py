"""When a failure gets an issue, and when that issue is updated, closed or reopened. No I/O."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from enum import Enum, auto
from typing import TypeVar

from flakebot.ci.cases import CaseState, IssueCase
from flakebot.ci.runs import surely_same
from flakebot.forges.values import Issue
from flakebot.model.failure import Failure, Signature
from flakebot.model.result import Proof, Result, Verdict
from flakebot.model.trial import Tally

Item = TypeVar("Item")

# What an issue's marker remembers. The rest is in the database.
MAX_SIGNATURES = 20
MAX_RUNS = 10
MAX_PULLS = 50

SETTLED = (Verdict.REGRESSION, Verdict.NEW_FLAKE, Verdict.FLAKE, Verdict.BROKEN)
_EVERY_TIME = (Verdict.REGRESSION, Verdict.BROKEN)
_RECENT = (Verdict.REGRESSION, Verdict.NEW_FLAKE)


@dataclass(frozen=True, slots=True)
class Occurrence:
    """A failure, with what the experiments made of it."""

    failure: Failure
    environment: str
    at: datetime
    result: Result
    result_id: int | None = None
    commit: str | None = None
    """The default branch's commit on which it failed. None if only a pull request has it."""
    last_green: str | None = None
    intermittent: bool = False
    """CI has both failed and passed on that commit."""
    run: str = ""
    """The CI run's address. Empty for a failure that flakebot found by itself."""
    pull: int | None = None

    @property
    def culprits(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for finding in self.result.findings for name in finding.culprits))


class IssueAction(Enum):
    IGNORE = auto()
    OPEN = auto()
    UPDATE = auto()
    REOPEN = auto()


def family(signature: Signature) -> Signature:
    """The signature that all parametrised variants of a test share."""
    path, colons, name = signature.test.partition("::")
    return replace(signature, test=path + colons + name.partition("[")[0])


def key_of(signature: Signature) -> str:
    shared = family(signature)
    parts = (shared.test, shared.kind, shared.function, shared.statement)
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]


def find(cases: Iterable[IssueCase], signature: Signature, culprits: Sequence[str] = ()) -> IssueCase | None:
    """The case with this signature, or else a live one with the same culprit."""
    key, shared = key_of(signature), family(signature)
    live = (CaseState.OPEN, CaseState.WAITING)
    ranked = sorted(cases, key=lambda case: (case.key != key, case.state not in live))
    for case in ranked:
        if case.key == key or any(_agree(family(known), shared) for known in case.signatures):
            return case
    return next((case for case in ranked if case.state in live and set(case.culprits) & set(culprits)), None)


def find_edited(
    cases: Iterable[IssueCase], occurrence: Occurrence, source: Callable[[IssueCase, str], str]
) -> IssueCase | None:
    """The case whose failing line has since been rewritten. `source` gives its file at a commit.

    While the old line stands, a failure on another line is another failure.
    """
    new, commit = family(occurrence.failure.signature), occurrence.commit
    for case in sorted(cases, key=lambda case: case.last_seen, reverse=True):
        alike = (case.verdict in _EVERY_TIME) == (occurrence.result.verdict in _EVERY_TIME)
        lines = {
            known.statement
            for known in map(family, case.signatures)
            if known.statement and replace(known, statement=new.statement) == new
        }
        if commit and case.sha and alike and lines:
            before, now = (
                Counter(map(str.strip, source(case, at).splitlines())) for at in (case.sha, commit)
            )
            if now[new.statement] > before[new.statement] and any(now[old] < before[old] for old in lines):
                return case
    return None


def _agree(one: Signature, other: Signature) -> bool:
    """A signature that says nothing would otherwise match every failure of its test."""
    return one.matches(other) and bool((one.kind and other.kind) or (one.statement and other.statement))


def decide(case: IssueCase | None, occurrence: Occurrence, contains_fix: bool) -> IssueAction:
    """`contains_fix` is whether the occurrence's commit contains the closed case's fix."""
    result, on_default = occurrence.result, occurrence.commit is not None
    # A failure that a pull request is blamed for is that pull request's, even in a known flaky test.
    belongs = on_default or not result.blocks
    proven = (
        on_default
        and not result.quarantine
        and (result.head.failures > 0 or result.verdict in SETTLED or occurrence.intermittent)
    )
    if case is None:
        return IssueAction.OPEN if proven else IssueAction.IGNORE
    match case.state:
        case CaseState.WAITING if proven:
            return IssueAction.OPEN
        case CaseState.WAITING | CaseState.OPEN if belongs:
            return IssueAction.UPDATE
        case CaseState.CLOSED | CaseState.DELETED if on_default and contains_fix:
            return IssueAction.REOPEN
        case _:
            return IssueAction.IGNORE


def shows(case: IssueCase | None, occurrence: Occurrence, step: IssueAction) -> bool:
    """Whether the occurrence's result should replace the one on the issue. Less never replaces more."""
    if case is None or step is IssueAction.OPEN:
        return True
    result = occurrence.result
    if (
        occurrence.commit is None
        or occurrence.pull
        or occurrence.at < case.last_seen
        or not result.head.failures
        or result.quarantine
    ):
        return False
    if step is IssueAction.REOPEN:
        return True
    as_settled = result.verdict in SETTLED or case.verdict not in SETTLED
    return as_settled and (bool(result.causes) or not case.causes or result.verdict != case.verdict)


def absorb(case: IssueCase | None, occurrence: Occurrence, shown: bool) -> IssueCase:
    """The case with the occurrence in it. Absorbing the same one again changes nothing."""
    signature, result = occurrence.failure.signature, occurrence.result
    case = case or IssueCase(key_of(signature), occurrence.at, occurrence.at, file=occurrence.failure.file)
    is_known = any(known == signature or surely_same(known, signature) for known in case.signatures)
    case = replace(
        case,
        signatures=(case.signatures if is_known else (*case.signatures, signature))[:MAX_SIGNATURES],
        culprits=_plus(case.culprits, *occurrence.culprits)[:MAX_SIGNATURES],
        environments=_plus(case.environments, occurrence.environment),
        first_seen=min(case.first_seen, occurrence.at),
        last_seen=max(case.last_seen, occurrence.at),
        sha=occurrence.commit
        if occurrence.commit and (occurrence.at >= case.last_seen or not case.sha)
        else case.sha,
        runs=_plus(case.runs, occurrence.run)[-MAX_RUNS:],
        pulls=_plus(case.pulls, occurrence.pull)[-MAX_PULLS:],
    )
    if not shown or not isinstance(result.verdict, Verdict):
        return case
    if result.verdict in _RECENT and (result.verdict, occurrence.last_green) != (
        case.verdict,
        case.since_sha,
    ):
        case = replace(case, since_sha=occurrence.last_green, until_sha=occurrence.commit)
    return replace(case, verdict=result.verdict, causes=result.causes, result_id=occurrence.result_id)


def merge(case: IssueCase, other: IssueCase) -> IssueCase:
    """The case, with what a second issue for the same fault had seen."""
    return replace(
        case,
        signatures=_plus(case.signatures, *other.signatures)[:MAX_SIGNATURES],
        environments=_plus(case.environments, *other.environments),
        last_seen=max(case.last_seen, other.last_seen),
        runs=_plus(case.runs, *other.runs)[-MAX_RUNS:],
    )


def _plus(items: tuple[Item, ...], *more: Item | None) -> tuple[Item, ...]:
    return tuple(dict.fromkeys((*items, *(item for item in more if item))))


def as_of_base(result: Result) -> Result:
    """What a pull request's result says about the default branch."""
    note = "Found while checking a pull request. The cause and the command were tried on its commit."
    notes = (*(each.replace(" on head", " in the pull request") for each in result.notes), note)
    counted = result.base or result.head
    if result.base_replayed:
        counted = Tally(counted.failures, max(result.head.runs, counted.runs))
        notes += (
            "Only the seeds that failed there were run on this branch, so the count is the least it can be.",
        )
    # The reason compares two commits, of which one is left.
    return replace(result, reason="", head=counted, base=None, base_replayed=False, as_ci=None, notes=notes)


def observe(case: IssueCase, issue: Issue) -> IssueCase:
    """The case as its issue now stands. A newly closed one has no `fix` yet, for the caller to find."""
    case = replace(case, number=issue.number, url=issue.url, opened_at=issue.created_at)
    if issue.open:
        return replace(case, state=CaseState.OPEN, closed_at=None)
    if issue.close_reason in ("not_planned", "duplicate"):
        return replace(case, state=CaseState.DISMISSED, closed_at=issue.closed_at)
    closed = case.state in (CaseState.CLOSED, CaseState.DELETED)
    if closed and case.closed_at in (None, issue.closed_at):
        return replace(case, closed_at=issue.closed_at)
    return replace(
        case, state=CaseState.CLOSED, closed_at=issue.closed_at, fix=None, fixed_at=issue.closed_at
    )


def is_proof(case: IssueCase, results: Iterable[tuple[str, Result]]) -> bool:
    """Every test, in every environment where it failed, is fixed without a weaker check."""
    fixed = {
        (name, result.test)
        for name, result in results
        if result.verdict is Proof.FIXED and not result.loosened
    }
    needed = {(name, test) for name in case.environments for test in case.tests}
    return bool(needed) and needed <= fixed
