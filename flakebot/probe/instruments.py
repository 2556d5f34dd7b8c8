"""The instruments that `Condition.probes` can name."""

from __future__ import annotations

import importlib
from typing import Any

from .patching import Context, Instrument

# Each is imported on first use, since most trials need none.
INSTRUMENTS = {
    "checks": "checks.Checks",
    "choices": "choices.Choices",
    "draws": "draws.Draws",
    "slow_clock": "slow_clock.SlowClock",
    "schedule": "schedule.Schedule",
    "trace": "tracing.instrument.Tracing",
    "values": "values.Values",
}


def kind(name: str) -> type[Instrument]:
    module, _, attribute = INSTRUMENTS[name].rpartition(".")
    found: type[Instrument] = getattr(importlib.import_module(f".{module}", __package__), attribute)
    return found


def make(probes: dict[str, Any], context: Context) -> dict[str, Instrument]:
    made = {name: kind(name)(options, context) for name, options in probes.items() if name in INSTRUMENTS}
    context.rebind()
    return made
