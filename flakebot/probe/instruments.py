"""The instruments that interventions can ask for."""

from __future__ import annotations

import importlib
from typing import Any

from .patching import Context, Instrument

# Each is imported on first use, since most trials need none.
INSTRUMENTS = {
    "ambient": "ambient.hooks.Watching",
    "clock": "ambient.hooks.MovedClock",
    "listings": "ambient.hooks.OrderedListings",
    "rows": "ambient.hooks.ReversedRows",
    "beside": "beside.SideBySide",
    "checks": "checks.Checks",
    "choices": "choices.Choices",
    "counterexample": "counterexample.Counterexample",
    "draws": "draws.Draws",
    "mutants": "mutants.Mutants",
    "resources": "resources.ResourceWatching",
    "second_run": "second_run.Repeating",
    "slow_clock": "slow_clock.ClockSlowing",
    "schedule": "schedule.ThreadScheduling",
    "state": "state.StateTracing",
    "tasks": "tasks.TaskOrder",
    "thresholds": "thresholds.Thresholds",
    "trace": "tracing.instrument.Tracing",
    "values": "values.ValueRecording",
    "windows": "windows.Windows",
}


def kind(name: str) -> type[Instrument]:
    module, _, attribute = INSTRUMENTS[name].rpartition(".")
    found: type[Instrument] = getattr(importlib.import_module(f".{module}", __package__), attribute)
    return found


def make(asked: dict[str, Any], context: Context) -> dict[str, Instrument]:
    made = {name: kind(name)(options, context) for name, options in asked.items() if name in INSTRUMENTS}
    context.rebind()
    return made
