"""Flaky-test triage by experiment."""

import importlib
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from flakebot.api import bisect, fix, scan, soak, triage, verify
    from flakebot.model.bisection import Bisection, Onset
    from flakebot.model.errors import UserError
    from flakebot.model.result import Cause, Proof, Result, Verdict, Weakness
    from flakebot.model.scan import Scan
    from flakebot.probe.tracing.api import trace

__all__ = [
    "Bisection",
    "Cause",
    "Onset",
    "Proof",
    "Result",
    "Scan",
    "UserError",
    "Verdict",
    "Weakness",
    "bisect",
    "fix",
    "scan",
    "soak",
    "trace",
    "triage",
    "verify",
]

_HOMES = {
    **dict.fromkeys(("bisect", "fix", "scan", "soak", "triage", "verify"), "api"),
    **dict.fromkeys(("Cause", "Proof", "Result", "Verdict", "Weakness"), "model.result"),
    **dict.fromkeys(("Bisection", "Onset"), "model.bisection"),
    "Scan": "model.scan",
    "UserError": "model.errors",
    "trace": "probe.tracing.api",
}


def __getattr__(name: str) -> object:
    # Late, so that the command line pays only for what it uses.
    if name not in _HOMES:
        raise AttributeError(f"module 'flakebot' has no attribute {name!r}")
    if sys.platform == "win32" and _HOMES[name] == "api":
        from flakebot.model.errors import UserError
        from flakebot.model.platforms import NOT_ON_WINDOWS

        raise UserError(NOT_ON_WINDOWS)
    return getattr(importlib.import_module(f"flakebot.{_HOMES[name]}"), name)
