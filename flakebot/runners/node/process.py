"""Running one step under the probe, and reading the events that it wrote."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from flakebot.model.errors import CannotRun
from flakebot.runners.node.packages import Tool
from flakebot.runners.node.script import Plan, script, script_name, server_script
from flakebot.runners.node.steps import Step
from flakebot.runners.programs.session import Program, ProgramResult, ShellSession
from flakebot.runners.shell import NOT_STARTED

STARTUP_SECONDS = 120.0
"""For the tool to reach its first file. That is no part of a test's time."""
MAX_EVENTS = 64 * 2**20
ENDINGS = ("passed", "failed", "skipped")
COLOUR = re.compile(r"\x1b\[[0-9;]*m")


class Event(NamedTuple):
    kind: str
    """`load` for a file; `found`, `begin` and one of `ENDINGS` for a test."""
    file: str
    name: str
    error: str
    seconds: float
    seen: Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class Ran:
    events: Sequence[Event]
    result: ProgramResult

    @property
    def said(self) -> str:
        return COLOUR.sub("", self.result.output).strip()

    def names(self, file: str, *kinds: str) -> list[str]:
        return list(dict.fromkeys(e.name for e in self.events if e.file == file and e.kind in kinds))


@dataclass(frozen=True, slots=True)
class Launch:
    """Where and how steps run."""

    session: ShellSession
    tree: Path
    root: Path
    folder: Path
    """For the script and its events."""
    path: str
    """The launcher's `PATH`."""
    env: Mapping[str, str] = field(default_factory=dict)
    options: Sequence[str] = ()

    def run(self, step: Step, plan: Plan, timeout: float, kept: bool = False) -> Ran:
        """`timeout` begins anew with each event. A tool that is `kept` serves the same step again."""
        package, root = step.package, self.root.resolve()
        file, events = self.folder / script_name(package.tool), self.folder / "events"
        plan = {
            "root": str(root),
            "events": str(events),
            **({"order": step.order} if step.order else {}),
            **plan,
        }
        self.session.run(Program(("rm", "-f", str(events)), root))
        self.session.write(file, script(package.tool, plan))
        cwd = root / package.folder
        above = (each for each in (cwd, *cwd.parents) if each.is_relative_to(self.tree.resolve()))
        path = os.pathsep.join([*(f"{each}/node_modules/.bin" for each in above), self.path])
        program, *args = step.command(str(file), self.options)
        env = {"PATH": path, **dict(package.env), **self.env}
        session = self.session
        if kept:
            server = file.with_stem("serve")
            session.write(server, server_script(package.tool, str(file)))
            args.append(f"--{'runner' if package.tool is Tool.JEST else 'reporter'}={server}")
            session = session.keeping((cwd, program, *args, *env.items()))
        result = session.run(
            Program((program,), cwd),
            args,
            env,
            timeout=timeout,
            progress=events,
            startup=STARTUP_SECONDS,
            kept=kept,
        )
        # The launcher's own process reads it, so a link in its place gains nothing.
        written = self.session.run(Program(("cat", str(events)), root), timeout=60, keep=MAX_EVENTS)
        if result.status in NOT_STARTED and written.status:
            raise CannotRun(f"{program} is not installed; install the project's packages, as with `npm ci`")
        return Ran(list(filter(None, (_event(line, root) for line in written.output.split("\n")))), result)


def _event(line: str, root: Path) -> Event | None:
    """It was written beside the project's code, and can be anything."""
    try:
        facts = json.loads(line)
        file = facts["file"].removeprefix(f"{root}/")
        error, seconds = COLOUR.sub("", facts.get("error", "")), float(facts.get("seconds", 0))
        return Event(
            str(facts["event"]), file, str(facts["name"]), error, seconds, dict(facts.get("seen", {}))
        )
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None
