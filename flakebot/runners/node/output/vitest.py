"""Vitest's default and verbose reporters."""

import posixpath
import re

from flakebot.runners.node.ids import EXTENSION
from flakebot.runners.node.output.tool import ToolLog

START = re.compile(r" ?RUN +v\d\S* (.*)")
# A project's name stands between bars or, with colours, between spaces.
FAIL = re.compile(rf" ?FAIL +(?:\|[^|]*\| +|\S+(?: \(\w+\))?  +)?(\S.*?{EXTENSION})(?: > (.*)| \[ .* \])?")
TOTALS = re.compile(r" *(Test Files|Tests)  (.*) \((\d{1,9})\)")
COUNT = re.compile(r"(\d{1,9}) (\w+)")


class VitestLog(ToolLog):
    tool = "Vitest"
    _root = ""
    _failed = 0

    def feed(self, line: str) -> None:
        if start := START.fullmatch(line):
            self.close()
            self.running, self._root, self._failed = True, start[1], 0
        elif not self.running:
            return
        elif fail := FAIL.fullmatch(line):
            # Tests with the same error are listed together, above it.
            shared = self.text if self.text and not str(self.text) else None
            self._open(posixpath.join(self._root, fail[1]), fail[2] or "", shared)
        elif line.startswith("⎯"):
            self.text = None
            if "Unhandled" in line:
                self._transcript.cut("Vitest met errors that belong to no test")
        elif totals := TOTALS.fullmatch(line):
            counts = {word: int(number) for number, word in COUNT.findall(totals[2])}
            self.text, self._failed = None, counts.get("failed", 0)
            if sum(counts.values()) < int(totals[3]):
                self._transcript.cut("Vitest stopped early; without `--bail` it runs the rest")
        elif self.text:
            self.text.add(line)
        elif line.startswith("   Duration  "):
            self._finish(self._failed)
