"""Runs first in every interpreter that a traced program starts, and joins it to the trace."""

import atexit
import importlib
import os
import sys
import types


def _join() -> None:
    here = os.path.dirname(__file__)
    sys.path[:] = [entry for entry in sys.path if entry != here]
    if sys.version_info >= (3, 9) and "FLAKEBOT_TRACE" in os.environ:
        package = sys.modules["_flakebot_child"] = types.ModuleType("_flakebot_child")
        package.__path__ = [os.path.dirname(os.path.dirname(here))]
        atexit.register(importlib.import_module("_flakebot_child.tracing.session").inherit().close)

    # This file hides the environment's own, if it has one.
    ours = sys.modules.pop(__name__)
    try:
        importlib.import_module(__name__)
    except ModuleNotFoundError:
        sys.modules[__name__] = ours


_join()
