"""Jest's default reporter."""

import re

from flakebot.runners.node.ids import EXTENSION, LEVEL
from flakebot.runners.node.output.tool import ToolLog

# A project's name may come first, and the time and the heap's size last.
FILE = re.compile(rf" ?(PASS|FAIL) +(?:[^/\s]+ +)??(\S+{EXTENSION})(?: \(.*\))?")
HEADING = "  ● "
LONGEST_NAME = 2000
NOT_LOADED = "Test suite failed to run"
FAILED = re.compile(r"Tests: +(?:(\d{1,9}) failed)?.*total")


class JestLog(ToolLog):
    tool = "Jest"
    _file = ""
    """The file that failed, while its failures follow."""
    _heading = ""
    """A test's name, which may have line breaks, and so ends only at an empty line."""

    def feed(self, line: str) -> None:
        if self._heading:
            self._read_heading(line)
        elif file := FILE.fullmatch(line):
            self._file, self.text = file[2] if file[1] == "FAIL" else "", None
            self.running = self.running or bool(self._file)
        elif not self.running:
            return
        elif line.startswith(HEADING):
            self._heading, self.text = line.removeprefix(HEADING), None
        elif line.startswith("Test Suites: "):
            self._file, self.text = "", None
            if " of " in line and "skipped" not in line:
                self._transcript.cut("Jest stopped early; without `--bail` it runs the rest")
        elif totals := FAILED.fullmatch(line):
            self._finish(int(totals[1] or 0))
        elif line and not line.startswith("    "):
            self.text = None
        elif self.text:
            self.text.add(line)

    def _read_heading(self, line: str) -> None:
        if line and len(self._heading) < LONGEST_NAME:
            self._heading += f" {line.strip()}"
            return
        name, self._heading = self._heading, ""
        if self._file and name != "Console":
            self._open(self._file, "" if name == NOT_LOADED else name.replace(" › ", LEVEL))
