"""The output of Vitest, Jest and `node --test`, as npm, pnpm or Turborepo pass it on."""

import posixpath
import re

from flakebot.reports.report import Case, outcome_of
from flakebot.reports.transcript import Transcript
from flakebot.runners.node.failures import does_not_load, read_failure
from flakebot.runners.node.ids import node_id
from flakebot.runners.node.output.jest import JestLog
from flakebot.runners.node.output.spec import SpecLog
from flakebot.runners.node.output.tap import TapLog
from flakebot.runners.node.output.tool import ToolLog
from flakebot.runners.node.output.vitest import VitestLog

# Where packages run side by side, each line begins with the folder or the name of its own.
PREFIX = re.compile(r"(?:([\w@./-]+) |[\w@./-]+:)test(?::[\w-]+)*(?:: ?|(\$) )")
SCRIPT = re.compile(r"> (?:\S+@\S* )?([\w:.-]+)(?: (/.*))?")
RUNS_A_TOOL = re.compile(r"\b(vitest|jest)\b|--test\b")
MAX_PACKAGES = 256
# These make the command fail, or keep it from going on, and name no test.
UNSEEN = {
    "ERR_PNPM_RECURSIVE_RUN_FIRST_FAIL": "pnpm stopped at one package; `--no-bail` runs the rest",
    "coverage threshold for": "a coverage threshold was not met",
    "ERROR: Coverage for": "a coverage threshold was not met",
}


class NodeLog:
    openings: tuple[str, ...] = ("> ", "Jest: ", "ERROR: Coverage", "TAP version ")
    cues: tuple[str, ...] = ("FAIL", "RUN ", "▶", "✖", " test$ ", ": TAP version ")

    def __init__(self, transcript: Transcript) -> None:
        self._transcript = transcript
        self._streams: dict[str, _Stream] = {}

    @property
    def idle(self) -> bool:
        return not self._streams or not any(each.running for each in self._streams.values())

    @property
    def quoting(self) -> bool:
        return bool(self._streams) and any(
            tool.text for each in self._streams.values() for tool in each.tools
        )

    def feed(self, line: str) -> None:
        prefix = PREFIX.match(line)
        key = prefix[0].rstrip(":$ ") if prefix else ""
        if key not in self._streams:
            cued = line.startswith(self.openings) or any(cue in line for cue in self.cues)
            if not cued or len(self._streams) == MAX_PACKAGES:
                return
            self._streams[key] = _Stream(self._transcript, (prefix and prefix[1]) or "")
        for sign, reason in UNSEEN.items():
            if sign in line:
                self._transcript.cut(reason)
        self._streams[key].feed(("> " if prefix[2] else "") + line[prefix.end() :] if prefix else line)

    def close(self) -> None:
        for stream in self._streams.values():
            for tool in stream.tools:
                tool.close()


class _Stream:
    """The lines of one package, or those that have no prefix."""

    def __init__(self, transcript: Transcript, folder: str) -> None:
        self._transcript, self._folder = transcript, folder
        self._commands: list[str] = []
        """What is left of the scripts that npm has echoed."""
        kinds = (VitestLog, JestLog, TapLog, SpecLog)
        self.tools: list[ToolLog] = [kind(transcript, self._fail) for kind in kinds]

    @property
    def running(self) -> bool:
        return any(tool.running for tool in self.tools)

    def feed(self, line: str) -> None:
        # Jest's `FAIL` looks like Vitest's.
        for tool in self.tools[: 1 if self.tools[0].running else None]:
            tool.feed(line)
        if line.startswith("> ") and not self.running:
            self._echoed(line)

    def _echoed(self, line: str) -> None:
        script = SCRIPT.fullmatch(line)
        if script and ("@" in line or not RUNS_A_TOOL.search(line)):
            called = [at for at, command in enumerate(self._commands) if script[1] in command.split()]
            self._commands = self._commands[called[0] + 1 :] if called else []
            self._folder = script[2] or ""
        else:
            self._commands = [*line[2:].split("&&"), *self._commands][:50]

    def _fail(self, file: str, name: str, text: str) -> None:
        if self._commands and not RUNS_A_TOOL.search(self._commands[-1]):
            self._transcript.cut(f"the package's script never got to `{self._commands[-1].strip()[:80]}`")
        elif sum(bool(RUNS_A_TOOL.search(command)) for command in self._commands) > 1:
            self._transcript.cut(
                "the package's script has several test commands, and stops at one that fails"
            )
        file = posixpath.normpath(posixpath.join(self._folder, file.removeprefix("file://")))
        test = node_id(file, name)
        failure = read_failure(test, file, text) if name else does_not_load(test, text)
        self._transcript.add(
            Case(test, outcome_of(failure), 0.0, failure, runner="node", group=file, name=name)
        )
