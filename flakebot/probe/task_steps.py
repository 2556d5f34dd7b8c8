"""Naming what an event loop is about to run. A repro holds a copy of this file, so it stands alone."""

from typing import Any


def step_of(handle: Any) -> tuple[Any, str]:
    """The frame of the task that the handle resumes, if any, and that task written as a call."""
    task = getattr(handle._callback, "__self__", None)
    frame = getattr(task.get_coro(), "cr_frame", None) if task and hasattr(task, "get_coro") else None
    if not frame:
        return None, ""
    code, values = frame.f_code, frame.f_locals
    given = (values.get(name) for name in code.co_varnames[: code.co_argcount])
    return frame, "{}({})".format(
        code.co_name, ", ".join(repr(v)[:20] for v in given if type(v) in (str, int))
    )
