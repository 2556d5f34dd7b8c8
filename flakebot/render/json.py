"""Results as the object that `--json` prints. Its keys are a promise: see docs/output.md.

Every result has every key. A number that is not finite is null, and `backticks` in a sentence mark code.
Beside those that the manual explains:

- `reason`: for an `error`, the end of a log may follow the first line.
- `condition`: what `head` and `base` were counted under, in words.
- `as_ci`: head's count as CI runs the test, if `head` was counted under a condition that raises the rate.
- `intervals`: for each of the three counts, a 95% interval `[low, high]` or null.
- `base_replayed`: whether base ran only the seeds that failed on head. Its count is then no rate.
- `repro_check`: how the repro did when it was tried.
- `findings[].contrast`: the counts with the cause and without it.
- `findings[].errors`: a check's errors against its bound. In a forecast, `hides` is the size of bug that
  could pass, and `limit` says that the rate is an upper limit. `checked` counts fresh trials against the
  suggested bound.
- `weakness_findings`: for each weakness, its own failure and repro.
- `repair`: from `fix`, the patch's `proof`, or `why_not` if there is none, and the `rejected` ones.
- `bisection`: `base` and `head` were counted on its commits `before` and `after`.
- `quarantine`: the entry that let the failure through.
- `together_with`: another test that the change breaks, which was investigated for both.
- `ruled_out`, `notes`: sentences.
"""

import json
import math
from collections.abc import Iterable
from typing import Any

from flakebot.model.bisection import Bisection, LoggedCommit
from flakebot.model.failure import Failure
from flakebot.model.gap import Gap
from flakebot.model.patch import Patch, Repair
from flakebot.model.quarantine import QuarantineEntry
from flakebot.model.result import Arm, ErrorProfile, Finding, Repro, Result, WeaknessFinding
from flakebot.model.trial import Tally
from flakebot.stats.intervals import interval

SCHEMA = 1


def to_json(results: Iterable[Result]) -> str:
    document = {"schema": SCHEMA, "results": [to_object(result) for result in results]}
    return json.dumps(document, indent=2, allow_nan=False)


def to_object(result: Result) -> dict[str, Any]:
    """Every key is spelled out, so that renaming a field cannot change the output."""
    return {
        "test": result.test,
        "verdict": result.verdict,
        "blocks": result.blocks,
        "reason": result.reason,
        "gaps": [gap_object(gap) for gap in result.gaps],
        "causes": list(result.causes),
        "weaknesses": list(result.weaknesses),
        "head": counts(result.head),
        "base": counts(result.base),
        "base_replayed": result.base_replayed,
        "as_ci": counts(result.as_ci),
        "intervals": {
            "head": rate_interval(result.head),
            "base": None if result.base_replayed else rate_interval(result.base),
            "as_ci": rate_interval(result.as_ci),
        },
        "condition": result.condition,
        "suggested_tolerance": _finite(result.suggested_tolerance),
        "repro": result.repro.command if result.repro else None,
        "repro_check": _repro_check(result.repro) if result.repro else None,
        "loosened": result.loosened,
        "patch": result.patch,
        "repair": _repair(result.repair) if result.repair else None,
        "failure": failure_object(result.failure) if result.failure else None,
        "quarantine": quarantine_entry(result.quarantine) if result.quarantine else None,
        "findings": [_finding(finding) for finding in result.findings],
        "weakness_findings": [_weakness(finding) for finding in result.weakness_findings],
        "together_with": result.together_with or None,
        "first_bad": result.first_bad,
        "bisection": _bisection(result.bisection) if result.bisection else None,
        "ruled_out": list(result.ruled_out),
        "notes": list(result.notes),
        "interrupted": result.interrupted,
        "seconds": _finite(round(result.seconds, 3)),
    }


def _repair(repair: Repair) -> dict[str, Any]:
    patch = repair.patch or Patch("", ())
    return {
        "summary": patch.summary,
        "files": [change.path for change in patch.changes],
        "proof": list(patch.proof),
        "caution": patch.caution,
        "applied": patch.applied,
        "why_not": repair.why_not,
        "rejected": list(repair.rejected),
    }


def counts(tally: Tally | None) -> dict[str, int] | None:
    return {"runs": tally.runs, "failures": tally.failures} if tally else None


def rate_interval(tally: Tally | None) -> list[float] | None:
    return [round(end, 9) for end in interval(tally)] if tally and tally.runs else None


def quarantine_entry(entry: QuarantineEntry) -> dict[str, Any]:
    return {
        "test": entry.signature.test,
        "kind": entry.signature.kind,
        "function": entry.signature.function,
        "statement": entry.signature.statement,
        "until": entry.until.isoformat(),
        "issue": entry.issue,
        "owner": entry.owner,
    }


def _bisection(found: Bisection) -> dict[str, Any]:
    return {
        "onset": found.onset,
        "probability": found.probability,
        "candidates": [_commit(each.commit) | {"probability": each.probability} for each in found.candidates],
        "before": found.before and _commit(found.before),
        "after": found.after and _commit(found.after),
        "merge": found.merge and _commit(found.merge),
        "pull": found.pull,
        "tried": [
            _commit(each.commit)
            | {"runs": each.tally.runs, "failures": each.tally.failures, "skipped": each.skipped or None}
            for each in found.visits
        ],
    }


def _commit(commit: LoggedCommit) -> dict[str, Any]:
    return {"commit": commit.sha or None, "author": commit.author, "subject": commit.subject}


def _repro_check(repro: Repro) -> dict[str, Any]:
    return {
        "runs": repro.checked.runs,
        "failures": repro.checked.failures,
        "seconds": _finite(round(repro.seconds, 3)),
        "needs_flakebot": repro.needs_flakebot,
        "note": repro.note,
    }


def gap_object(gap: Gap) -> dict[str, str]:
    return {"requirement": gap.requirement, "missing": gap.missing, "remedy": gap.remedy}


def failure_object(failure: Failure) -> dict[str, Any]:
    return {
        "kind": failure.signature.kind,
        "function": failure.signature.function,
        "statement": failure.signature.statement,
        "file": failure.file,
        "line": failure.line,
        "message": failure.message,
    }


def _finding(finding: Finding) -> dict[str, Any]:
    return {
        "cause": finding.cause,
        "summary": finding.summary,
        "advice": finding.advice,
        "contrast": _contrast(finding.contrast),
        "details": list(finding.details),
        "culprits": list(finding.culprits),
        "errors": _errors(finding.errors) if finding.errors else None,
    }


def _weakness(finding: WeaknessFinding) -> dict[str, Any]:
    return {
        "weakness": finding.weakness,
        "summary": finding.summary,
        "advice": finding.advice,
        "contrast": _contrast(finding.contrast),
        "details": list(finding.details),
        "failure": failure_object(finding.failure) if finding.failure else None,
        "repro": finding.repro.command if finding.repro else None,
        "repro_check": _repro_check(finding.repro) if finding.repro else None,
    }


def _contrast(arms: Iterable[Arm]) -> list[dict[str, Any]]:
    return [{"label": arm.label, "runs": arm.tally.runs, "failures": arm.tally.failures} for arm in arms]


def _errors(errors: ErrorProfile) -> dict[str, Any]:
    return {
        "parameter": errors.parameter,
        "bound": _finite(errors.bound),
        "histogram": [
            {"low": _finite(each.low), "high": _finite(each.high), "count": each.count}
            for each in errors.histogram
        ],
        "forecasts": [
            {
                "bound": _finite(f.bound),
                "failure_rate": _finite(f.failure_rate),
                "hides": _finite(f.hides),
                "limit": f.limit,
            }
            for f in errors.forecasts
        ],
        "suggested": _finite(errors.suggested),
        "checked": counts(errors.checked),
        "caveat": errors.caveat,
    }


def _finite(value: float | None) -> float | None:
    """JSON has no NaN and no infinity."""
    return value if value is not None and math.isfinite(value) else None
