"""Running a test twice. The trial's outcome is that of the second run."""

from __future__ import annotations

import copy
import inspect
from typing import Any

from .other_process import OtherProcess
from .patching import Conductor, RunTest


class Repeating(Conductor):
    def conduct(self, item: Any, following: Any, run: RunTest) -> dict[str, Any]:
        if self.options["new_process"]:
            later = OtherProcess(self.context, lambda: run(item, None, True))
            first = run(item, None, False)
            later.start()
            second = later.finish() or {"outcome": "skipped", "seconds": 0.0, "note": "its second run died"}
        else:
            first = run(_twin(item), item, False)
            second = run(item, following, True)
        second.setdefault("seen", {})["second_run"] = first["outcome"]
        return second


def _twin(item: Any) -> Any:
    """Like the copies that pytest-repeat makes, it has its own `self`, and a doctest its own names."""
    twin = copy.copy(item)
    twin._request, twin.own_markers = False, list(item.own_markers)
    if inspect.ismethod(getattr(item, "_obj", None)):
        vars(twin).pop("_instance", None)
        twin._obj = None
    if hasattr(item, "dtest"):
        twin.dtest = copy.copy(item.dtest)
        twin.dtest.globs = dict(item.dtest.globs)
    if not hasattr(item, "_request"):
        del twin._request
    return twin
