"""The spec reporter of `node --test`. Its tree has the suites, and its closing list has the files."""

import re

from flakebot.reports.transcript import MAX_FAILURES
from flakebot.runners.node.ids import LEVEL
from flakebot.runners.node.output.tool import ToolLog

ENTRY = re.compile(r"((?:  )*)([▶✖]) (.*?)( \([\d.]+ms\))?( # .*)?")
PLACE = re.compile(r"test at (.*):\d+:\d+")
LIST = "✖ failing tests:"
CANCELLED = "test did not finish before its parent"


class SpecLog(ToolLog):
    tool = "node --test"
    _suites: tuple[str, ...] = ()
    _seen: tuple[tuple[str, str], ...] = ()
    """For each failure in the tree, how the list will show it, and its full name."""
    _file = ""

    def feed(self, line: str) -> None:
        if line == LIST:
            self.running = True
        elif self.running:
            self._listed(line)
        elif entry := ENTRY.fullmatch(line):
            margin, mark, name, time, _ = entry.groups()
            path = (*self._suites[: len(margin) // 2], name)
            if mark == "▶" and not time:
                self._suites = path
            elif len(self._seen) < MAX_FAILURES:
                self._seen += ((name + (time or ""), LEVEL.join(path)),)

    def close(self) -> None:
        self._finish(0)
        self._seen = ()

    def _listed(self, line: str) -> None:
        if place := PLACE.fullmatch(line):
            self._file, self.text = place[1], None
        elif (entry := ENTRY.fullmatch(line)) and not entry[1]:
            shown, name = entry[3] + (entry[4] or ""), entry[3]
            full = next((full for each, full in self._seen if each == shown), name)
            if not entry[5]:  # It is marked as to do.
                self._open(self._file, "" if self._file and name.endswith(self._file) else full)
        elif line and not line.startswith("  "):
            self.close()
        elif self.text and CANCELLED in line and not str(self.text):
            self.text = None
            self._failures.pop()
            self._transcript.cut("node --test cancelled tests whose parent had ended")
        elif self.text:
            self.text.add(line)
