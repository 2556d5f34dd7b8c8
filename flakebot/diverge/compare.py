"""Compares two runs that are on disk, be they traces or logs."""

from collections.abc import Sequence
from pathlib import Path

from flakebot.diverge.logs.matching import compare_logs
from flakebot.diverge.logs.readings import read_log
from flakebot.diverge.ranking import rank_errors
from flakebot.diverge.results import EXACT, AddedError, RunComparison, Tolerance
from flakebot.diverge.traces import is_trace, read_trace
from flakebot.model.errors import UserError


def compare_paths(
    a: Path, b: Path, tolerance: Tolerance = EXACT, metrics: Sequence[str] = ()
) -> tuple[RunComparison, tuple[AddedError, ...]]:
    """Also ranks the operations of `b`, if it is a trace that was recorded with a reference."""
    sides = (str(a), str(b))
    for path in (a, b):
        if not path.exists():
            raise UserError(f"there is no file or folder {path}")
    if is_trace(a) != is_trace(b):
        trace, other = (a, b) if is_trace(a) else (b, a)
        raise UserError(f"{trace} is a trace and {other} is not, so they have nothing to compare")
    if is_trace(a):
        # Only traces need NumPy.
        from flakebot.diverge.first_difference import compare_traces

        if metrics:
            raise UserError("--metric is for logs; narrow a trace with `names=` when you record it")
        second = read_trace(b)
        return compare_traces(read_trace(a), second, sides, tolerance), rank_errors(second)
    if a.is_dir() != b.is_dir():
        raise UserError(f"give two files or two folders: {a} and {b} are one of each")
    return compare_logs(read_log(a), read_log(b), sides, tolerance, metrics), ()
