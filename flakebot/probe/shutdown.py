"""The end of a process that has started a runner: whatever removes databases and containers is run."""

from __future__ import annotations

import atexit
import contextlib
import gc
import os
from collections.abc import Callable
from typing import Any, NoReturn

from .file_changes import FileChanges
from .project import ProjectCode
from .stopping import stop


def shut_down(session: Any, project: ProjectCode) -> NoReturn:
    """Of `pytest_sessionfinish`, only the project's own hooks run. Plugins write their reports there."""
    stop.at_once = False
    gc.freeze()  # pytest collects garbage five times, which takes long in a large heap.
    config = session.config
    reporters = [
        hook.plugin
        for hook in config.hook.pytest_sessionfinish.get_hookimpls()
        if not project.owns(hook.function.__code__.co_filename)
    ]
    finish = config.pluginmanager.subset_hook_caller("pytest_sessionfinish", reporters)
    leave(project, lambda: finish(session=session, exitstatus=0), config._ensure_unconfigure)


def leave(project: ProjectCode, *steps: Callable[[], object]) -> NoReturn:
    changes = FileChanges(project.tree)
    for step in (*steps, atexit._run_exitfuncs, changes.undo):
        with contextlib.suppress(BaseException):
            step()
    os._exit(0)  # Without waiting for threads that a test left running.
