"""Naming what earlier tests left behind: the state that, put back, makes the test end as it does alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from flakebot.causes.evidence import Evidence
from flakebot.causes.samples import MOST_NAMED, named, readings
from flakebot.model.condition import Condition, Intervention
from flakebot.model.failure import Signature
from flakebot.model.patch import StateChange
from flakebot.model.result import Arm
from flakebot.model.trial import Tally

# The search among the changes may take this many seconds, or as long as this many runs of the test.
SECONDS, RUNS = 5.0, 20
SOMETHING = "leaves state behind"


@dataclass(frozen=True)
class TraceState(Intervention):
    instrument = "state"
    settings: Mapping[str, Any]

    @property
    def options(self) -> Mapping[str, Any]:
        return self.settings


@dataclass(frozen=True, slots=True)
class LeftState:
    words: str = SOMETHING
    """Completes a sentence about what ran earlier."""
    details: tuple[str, ...] = ()
    arms: tuple[Arm, ...] = ()
    files: bool = False
    """Whether some of it lies in the project's folder."""
    changes: tuple[StateChange, ...] = ()


def trace_state(evidence: Evidence, condition: Condition, alone: Signature | None = None) -> LeftState:
    """`alone` is how the test fails alone, if it is the state that makes it pass."""
    trials = evidence.trials
    if not trials.can(TraceState):
        return LeftState()

    def traced(**settings: object) -> Any:
        ran = trials.run(condition.plus(TraceState(settings)), [evidence.witness.seeds], evidence.left / 2)
        as_before = [trial for trial in ran if (not trial.failure if alone else evidence.fails(trial))]
        return next(iter(readings(as_before, TraceState)), {})

    seen = traced(
        alone=alone and {"kind": alone.kind, "statement": alone.statement},
        seconds=min(max(SECONDS, RUNS * trials.slowest), evidence.left / 5),
        timeout=min(2 + 5 * trials.slowest, evidence.left / 5),
    )
    if threads := seen.get("threads"):
        return LeftState(details=(f"These threads are left running: {named(threads)}.",))
    if not (decisive := seen.get("decisive")):
        changed = _subjects(seen.get("changed", ()))
        hint = f"Putting back {changed} made no difference, so the state may lie outside Python."
        return LeftState(details=(hint,) if changed else ())
    shown = decisive[:MOST_NAMED]
    sites = traced(locate={change["name"]: change["record"] for change in shown}).get("sites", {})
    runs = int(seen["confirmations"])
    return LeftState(
        f"changes {_subjects(decisive)}",
        tuple(_sentence(change, sites.get(change["name"], ())) for change in shown),
        (Arm(f"with {named([c['name'] for c in decisive])} put back", Tally(runs if alone else 0, runs)),),
        any(change["record"] == "files" and not change["name"].startswith("$") for change in decisive),
        tuple(_fact(change, sites.get(change["name"], ())) for change in decisive),
    )


def _fact(change: Mapping[str, Any], sites: Sequence[str]) -> StateChange:
    kind, name, how, module, type_ = (
        str(change.get(key, "")) for key in ("kind", "name", "how", "module", "type")
    )
    was_empty, new = bool(change.get("was_empty")), bool(change.get("new"))
    return StateChange(kind, name, how, module, type_, was_empty, new, tuple(map(str, sites)))


def _subjects(changes: Sequence[Mapping[str, str]]) -> str:
    *first, last = [f"the {change['kind']} `{change['name']}`" for change in changes[:3]] or [""]
    if len(changes) > 3:
        first, last = [*first, last], f"{len(changes) - 3} more"
    return f"{', '.join(first)} and {last}" if first else last


def _sentence(change: Mapping[str, str], sites: Sequence[str]) -> str:
    where = ", called from ".join(f"`{site}`" for site in sites)
    return f"`{change['name']}` {change['how']}." + (f" It is changed at {where}." if where else "")
