"""Flaky-test triage by experiment."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from flakebot.probe.tracing.api import trace

__all__ = ["trace"]


def __getattr__(name: str) -> object:
    # Late, so that the command line does not pay for it.
    if name == "trace":
        from flakebot.probe.tracing.api import trace

        return trace
    raise AttributeError(f"module 'flakebot' has no attribute {name!r}")
