"""Describing a failure by the parts of its signature."""

from __future__ import annotations

import os
import re
import signal
import traceback
from typing import Any

from .project import Project, first_line
from .supervise import Ending

LONGEST_MESSAGE = 2000
DUMPED_FRAME = re.compile(r'^  File "(.*)", line (\d+) in (.*)$', re.MULTILINE)


def from_exception(error: BaseException, project: Project) -> dict[str, Any]:
    text = "".join(traceback.format_exception_only(type(error), error)).strip()
    frames = [
        (f.f_code.co_filename, line, f.f_code.co_name) for f, line in traceback.walk_tb(error.__traceback__)
    ]
    return _describe(type(error).__name__, text, frames[::-1], project)


def from_ending(ending: Ending, test: str, project: Project) -> dict[str, Any]:
    """The message for a process that died or was interrupted. flakebot knows which trial it was in."""
    project.test_file = os.path.join(project.root, test.split("::")[0])
    if ending.interrupted:
        return {"ended": "timed-out", "failure": _from_dump("hang", "The test hung.", ending.stack, project)}
    how = signal.strsignal(-ending.status) if ending.status < 0 else f"exit status {ending.status}"
    failure = _from_dump("crash", f"The test's process died: {how}.", ending.stack, project)
    return {"ended": "crashed", "failure": failure}


def _from_dump(kind: str, headline: str, stack: str, project: Project) -> dict[str, Any]:
    """From what `faulthandler` wrote, in which the main thread comes last and the deepest frame first."""
    threads = [DUMPED_FRAME.findall(block) for block in reversed(stack.split("\n\n"))]
    frames = [(file, int(line), function) for thread in threads for file, line, function in thread]
    own = [
        f"  {project.relative(file)}:{line} in {name}" for file, line, name in frames if project.owns(file)
    ]
    failure = _describe(kind, "\n".join([headline, *own]), frames, project)
    # A hang is caught on whichever line of its loop it happens to be.
    return {**failure, "statement": ""} if kind == "hang" else failure


def _describe(
    kind: str, text: str, deepest_first: list[tuple[str, int, str]], project: Project
) -> dict[str, Any]:
    failure: dict[str, Any] = {
        "kind": kind,
        "message": text.replace(project.root + os.sep, "")[:LONGEST_MESSAGE],
    }
    for file, line, function in deepest_first:
        if file == project.test_file:
            line, statement = first_line(file, line)
            return {
                **failure,
                "function": function,
                "statement": statement,
                "file": project.relative(file),
                "line": line,
            }
    return failure
