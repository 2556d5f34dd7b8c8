"""A report on two runs as the object that `--json` prints. Its keys are a promise.

`results[0]` holds:

- `first`, `worst`: null, or a difference with its place and size. `max_rel` is `|a - b| / max(|a|, |b|)` at
  its largest, and `ulps` are counted at the largest absolute difference. A size is null where there is none,
  as against NaN. In a log, `phase` is null.
- A difference's `origin`: `made` from equal inputs, `inherited` from unequal ones, `changed` where the runs
  execute different code, `missing` where one run lacks the file, rank or step, or `unknown` in a log.
- `compared`, `mismatches`: counts of values.
- `trail`, `makers`, `growth`: the next differences, the places that make one, and the largest of each step.
- `not_finite`, `errors`: each run's first NaN and infinity, and the ranking against a reference.
- `pairs`, `remedies`: from `diverge`, how many pairs differed, and what removes the difference.
"""

import json
from collections.abc import Sequence
from typing import Any

from flakebot.diverge.results import AddedError, Divergence, RunComparison, ValueDifference, ValuePlace
from flakebot.model.trial import Tally
from flakebot.render.json import SCHEMA


def divergence_json(result: Divergence) -> str:
    remedies = [
        {"with": remedy.label, "pairs": _pairs(remedy.pairs), "removes": remedy.removes}
        for remedy in result.remedies
    ]
    return _document(
        {
            "test": result.test,
            **_comparison(result.comparison, result.errors),
            "pairs": _pairs(result.pairs),
            "against_base": result.against_base,
            "remedies": remedies,
            "reference": result.reference,
            "notes": [*result.notes, *result.comparison.notes],
            "interrupted": result.interrupted,
            "seconds": round(result.seconds, 3),
        }
    )


def comparison_json(comparison: RunComparison, errors: Sequence[AddedError] = ()) -> str:
    (a, b), tolerance = comparison.sides, comparison.tolerance
    return _document(
        {"a": a, "b": b, "atol": tolerance.atol, "rtol": tolerance.rtol, **_comparison(comparison, errors)}
    )


def _document(result: dict[str, Any]) -> str:
    return json.dumps({"schema": SCHEMA, "results": [result]}, indent=2, allow_nan=False)


def _comparison(comparison: RunComparison, errors: Sequence[AddedError]) -> dict[str, Any]:
    return {
        "first": comparison.first and _difference(comparison.first),
        "worst": comparison.worst and _difference(comparison.worst),
        "compared": comparison.compared,
        "mismatches": comparison.mismatches,
        "trail": [_difference(each) for each in comparison.trail],
        "makers": [{**_difference(maker.first), "times": maker.times} for maker in comparison.makers],
        "growth": [
            {
                "step": step.step,
                "mismatches": step.mismatches,
                "name": step.largest.place.title,
                "max_abs": step.largest.gap.max_abs,
                "max_rel": step.largest.gap.max_rel,
            }
            for step in comparison.growth
        ],
        "not_finite": [
            {"run": flaw.side, "value": flaw.value, **_place(flaw.place)} for flaw in comparison.flaws
        ],
        "errors": [
            {**_place(e.place), "dtype": e.dtype, "max_abs": e.max_abs, "max_rel": e.share, "calls": e.calls}
            for e in errors
        ],
        "notes": list(comparison.notes),
    }


def _difference(difference: ValueDifference) -> dict[str, Any]:
    gap = difference.gap
    return {
        **_place(difference.place),
        "max_abs": gap.max_abs,
        "max_rel": gap.max_rel,
        "ulps": gap.ulps,
        "exact": gap.exact,
        "origin": difference.origin,
        "detail": gap.detail,
        "why": difference.why,
    }


def _place(place: ValuePlace) -> dict[str, Any]:
    return {
        "name": place.title,
        "phase": place.phase,
        "step": place.step,
        "rank": place.rank,
        "kind": place.kind,
        "module": place.module,
        "file": place.file,
        "line": place.line,
        "code": place.code,
        "tags": list(place.tags),
    }


def _pairs(pairs: Tally) -> dict[str, int]:
    return {"runs": pairs.runs, "agreed": pairs.passes, "differed": pairs.failures}
