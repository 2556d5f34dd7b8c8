"""Running a test twice. The trial's outcome is that of the second run."""

from __future__ import annotations

import copy
import inspect
import os
import random
from typing import Any

from .conductor import Conductor, RunTest
from .other_process import OtherProcess

MOST_PATHS = 20


class Repeating(Conductor):
    def conduct(self, item: Any, following: Any, run: RunTest) -> dict[str, Any]:
        if not self.options["new_process"]:
            first, second = run(_twin(item), item, False), run(item, following, True)
        else:

            def afresh() -> dict[str, Any]:
                # With the same seed, both runs would make up the same names for their files.
                self.context.seeding.start_trial(random.getrandbits(31), {})
                return run(item, None, True)

            later, first = OtherProcess(self.project, afresh), run(item, None, False)
            second = later.answer() or {"outcome": "skipped", "seconds": 0.0, "note": "its second run died"}
            left = list(filter(os.path.lexists, self.stage.changes.paths))[:MOST_PATHS]
            second.setdefault("seen", {})["left"] = list(map(self.project.shown_path, left))
        second.setdefault("seen", {})["second_run"] = first["outcome"]
        return second


def _twin(item: Any) -> Any:
    """Like the copies that pytest-repeat makes, it has its own `self`, and a doctest its own names."""
    if not hasattr(item, "own_markers"):
        return item  # Under unittest, every run is of a copy.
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
