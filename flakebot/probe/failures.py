"""Describing a failure by the parts of its signature."""

from __future__ import annotations

import os
import re
import signal
import sys
import traceback
from typing import Any

from .project import ProjectCode, first_line
from .supervise import DUMP_STACK, ChildExit

LONGEST_MESSAGE = 2000
DUMPED_FRAME = re.compile(r'^  File "(.*)", line (\d+) in (.*)$', re.MULTILINE)


def from_exception(error: BaseException, project: ProjectCode) -> dict[str, Any]:
    text = "".join(traceback.format_exception_only(type(error), error)).strip()
    frames = [
        (f.f_code.co_filename, line, f.f_code.co_name) for f, line in traceback.walk_tb(error.__traceback__)
    ]
    timed_out = any(function == "timeout_sigalrm" for _, _, function in frames)  # By pytest-timeout.
    return _describe("hang" if timed_out else type(error).__name__, text, frames[::-1], project)


def from_report(text: str) -> dict[str, Any]:
    """For a failure without an exception."""
    return {"kind": "XPASS" if text.startswith("[XPASS(strict)]") else "Failed", "message": text}


def watch_time_limit() -> None:
    """pytest-timeout's `thread` method ends the process, which would look like any other death."""
    if plugin := sys.modules.get("pytest_timeout"):
        vars(plugin)["timeout_timer"] = _end_at_time_limit


def _end_at_time_limit(*_: object) -> None:
    signal.raise_signal(DUMP_STACK)
    os._exit(1)


def from_ending(ending: ChildExit, test: str, project: ProjectCode) -> dict[str, Any]:
    """The message for a process that died or was interrupted. flakebot knows which trial it was in."""
    project.test_file = os.path.join(project.root, test.split("::")[0])
    if f" in {_end_at_time_limit.__name__}\n" in ending.stack:
        headline = "Timeout: the test ran past its limit in pytest-timeout."
        return {"ended": "failed", "failure": _from_dump("hang", headline, ending.stack, project)}
    if ending.interrupted:
        return {"ended": "timed-out", "failure": _from_dump("hang", "The test hung.", ending.stack, project)}
    how = signal.strsignal(-ending.status) if ending.status < 0 else f"exit status {ending.status}"
    failure = _from_dump("crash", f"The test's process died: {how}.", ending.stack, project)
    return {"ended": "crashed", "failure": failure}


def _from_dump(kind: str, headline: str, stack: str, project: ProjectCode) -> dict[str, Any]:
    """From what `faulthandler` wrote, in which the main thread comes last and the deepest frame first."""
    threads = [DUMPED_FRAME.findall(block) for block in reversed(stack.split("\n\n"))]
    frames = [(file, int(line), function) for thread in threads for file, line, function in thread]
    own = [
        f"  {project.relative(file)}:{line} in {name}" for file, line, name in frames if project.owns(file)
    ]
    return _describe(kind, "\n".join([headline, *own]), frames, project)


def _describe(
    kind: str, text: str, deepest_first: list[tuple[str, int, str]], project: ProjectCode
) -> dict[str, Any]:
    failure: dict[str, Any] = {
        "kind": kind,
        "message": text.replace(project.root + os.sep, "")[:LONGEST_MESSAGE],
    }
    file, line, _ = next((frame for frame in deepest_first if project.owns(frame[0])), ("", 0, ""))
    if file and file != project.test_file:
        failure["origin"] = f"{project.relative(file)}:{line}"
    for file, line, function in deepest_first:
        if file == project.test_file:
            line, statement = first_line(file, line)
            return {
                **failure,
                "function": function,
                # A hang is caught on whichever line of its loop it happens to be.
                "statement": "" if kind == "hang" else statement,
                "file": project.relative(file),
                "line": line,
            }
    return failure
