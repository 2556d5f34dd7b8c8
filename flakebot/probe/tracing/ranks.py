"""Which rank a thread or a process plays.

It comes from `torch.distributed`, from a worker function's `rank` argument, or from the variable `RANK`.
"""

from __future__ import annotations

import contextlib
import inspect
import os
import sys
from collections.abc import Mapping, Sequence
from typing import Any

_PARAMETERS = ("rank", "global_rank", "world_rank", "local_rank")
_VARIABLES = ("RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK")


def in_group() -> int | None:
    """The rank in `torch.distributed`. Under its threaded backend each thread gets its own answer."""
    distributed = sys.modules.get("torch.distributed")
    # The module may be half imported, or its group half destroyed by another thread.
    with contextlib.suppress(AttributeError, RuntimeError, ValueError):
        if distributed and distributed.is_initialized():
            return int(distributed.get_rank())
    return None


def in_environment() -> int | None:
    return next((int(os.environ[name]) for name in _VARIABLES if os.environ.get(name, "").isdecimal()), None)


def in_call(target: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> int | None:
    """The `rank` argument of a worker's function, which is known before any group exists."""
    if getattr(target, "__module__", None) == "torch.multiprocessing.spawn" and len(args) > 1:
        target, args, kwargs = args[0], args[1:2], {}
    # A signature takes long enough to change the order in which freshly started threads run.
    code = getattr(inspect.unwrap(target), "__code__", None)
    if target is None or (code and set(_PARAMETERS).isdisjoint(code.co_varnames)):
        return None
    try:
        given = inspect.signature(target).bind_partial(*args, **kwargs).arguments
    except (TypeError, ValueError):
        return None
    return next((given[name] for name in _PARAMETERS if type(given.get(name)) is int), None)


def of_worker(worker: Any) -> int | None:
    """For a `threading.Thread` or a `multiprocessing.Process`."""
    if type(getattr(worker, "rank", None)) is int:
        return int(worker.rank)
    return in_call(
        getattr(worker, "_target", None), getattr(worker, "_args", ()), getattr(worker, "_kwargs", {})
    )
