"""The TAP reporter of `node --test`, which versions before 23 use where the output is no terminal."""

import re
import textwrap

from flakebot.reports.transcript import Excerpt
from flakebot.runners.node.ids import LEVEL
from flakebot.runners.node.output.tool import ToolLog

SUBTEST = re.compile(r"( *)# Subtest: (.*)")
NOT_OK = re.compile(r"( *)not ok \d+ - .*")
FIELD = re.compile(r"^(\w+): ?(.*(?:\n(?: .*)?)*)", re.MULTILINE)
# Such a test failed only through another.
ECHOES = ("subtestsFailed", "cancelledByParent")


class TapLog(ToolLog):
    tool = "node --test"
    _path: tuple[str, ...] = ()
    _block: Excerpt | None = None
    _margin = ""
    _failed = 0

    def feed(self, line: str) -> None:
        if line.startswith("TAP version "):
            self.close()
            self.running, self._failed = True, 0
        elif not self.running:
            return
        elif self._block and line != f"{self._margin}  ...":
            self._block.add(line)
        elif self._block:
            self._read(textwrap.dedent(str(self._block)))
        elif subtest := SUBTEST.fullmatch(line):
            self._path = (*self._path[: len(subtest[1]) // 4], re.sub(r"\\([#\\])", r"\1", subtest[2]))
        elif (result := NOT_OK.fullmatch(line)) and not re.search(r"(?<!\\)# (TODO|SKIP)", line):
            self._margin, self._block = result[1], Excerpt()
            self._path = self._path[: len(result[1]) // 4 + 1]
        elif re.fullmatch(r"# cancelled [1-9]\d*", line):
            self._cancelled()
        elif line.startswith("# duration_ms "):
            self._finish(0)

    def _cancelled(self) -> None:
        """A test that ran out of its own time counts as cancelled too, and has been read."""
        if self._failed:
            self._transcript.cut("node --test cancelled tests whose parent had ended")

    def _read(self, block: str) -> None:
        fields = {name: _value(text) for name, text in FIELD.findall(block)}
        kind, self._block = fields.get("failureType"), None
        self._failed += kind == ECHOES[1]
        if kind is None or kind in ECHOES:
            return
        file = fields.get("location", "").rsplit(":", 2)[0]
        self._open(file, "" if "exitCode" in fields else LEVEL.join(self._path))
        assert self.text
        self.text.add(": ".join(filter(None, (fields.get("name"), fields.get("error")))))
        for frame in fields.get("stack", "").splitlines():
            self.text.add(f"    at {frame}")
        self.text = None


def _value(text: str) -> str:
    first, _, rest = text.partition("\n")
    return textwrap.dedent(rest).strip() if first == "|-" else first.strip("'\"`")
