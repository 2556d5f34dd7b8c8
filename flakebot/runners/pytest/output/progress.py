"""What pytest prints while tests run: their order, and whether all of them did."""

import re
from collections import Counter
from dataclasses import dataclass, field

from flakebot.probe.distribution import SERIAL
from flakebot.reports.transcript import MAX_PASSES

COLLECTED = re.compile(r"(?:collecting \.\.\. )?collected (\d{1,9}) items?((?: / \d{1,9} \w+)*)")
ON_WORKERS = re.compile(r"(?:\d+ workers?|gw\d+) \[(\d{1,9})(?: items?)?\]")
SCHEDULING = re.compile(r"scheduling tests via (Load(?:File|Scope|Group))Scheduling")
COUNT = re.compile(r"(\d{1,9}) ([a-z]+)")
ALL_DONE = re.compile(r"\[(?:100%|(\d+)/\1)\]$|^\[gw\d+\] \[(?:100%|(\d+)/\2)\] ")
MARKS = re.compile(r"([.FEsxXRu,-]*)(?: *\[[ \d%/]+\]| +[\d.]+\w?s)?")
FILE = re.compile(r"((?:[^\s:]*/)?[^\s:/]*test[^\s:/]*\.py)(?: (.*))?")


@dataclass
class PytestProgress:
    selected: int | None = None
    """How many tests were to run."""
    distribution: str = ""
    """As in `Replay`. Only a verbose run names xdist's mode."""
    all_done: bool = False
    ended: int = 0
    """At least this many tests have ended."""
    _uncollected: Counter[str] = field(default_factory=Counter)
    """Modules that were skipped or did not import. The totals count them as they count tests."""
    _files: list[tuple[str, str]] = field(default_factory=list)
    """Each with the first two marks after its name."""

    def feed(self, line: str) -> bool:
        """Whether the line shows a test ending, in the default style."""
        if line.endswith("]") or line.startswith("[gw"):
            self.all_done = self.all_done or bool(ALL_DONE.search(line))
        if line.startswith("collect") and (collected := COLLECTED.fullmatch(line)):
            self._uncollected = counts(collected[2])
            self.selected = int(collected[1]) - self._uncollected["deselected"]
            self.distribution = SERIAL
        elif workers := ON_WORKERS.match(line):
            self.selected = int(workers[1])
            self.distribution = SERIAL if line.startswith("1 worker") else "load"
        elif self.distribution == "load" and (mode := SCHEDULING.fullmatch(line)):
            self.distribution = mode[1].lower()
        elif file := FILE.fullmatch(line) if ".py" in line else None:
            marks = self._marks(file[2] or "")
            if len(self._files) < MAX_PASSES:
                self._files.append((file[1], marks[:2]))
            return bool(marks)
        else:
            return bool(self._marks(line))
        return False

    def as_printed(self, test: str) -> str:
        """A stack gives a file's whole path."""
        path, colons, name = test.partition("::")
        return next((f + colons + name for f, _ in self._files[-1:] if path.endswith("/" + f)), test)

    def files_before(self, test: str, only_failure: bool) -> list[str]:
        """The test's own file comes last, unless the test is known to have been its first."""
        own = test.partition("::")[0]
        places = [n for n, (file, _) in enumerate(self._files) if file == own]
        if not places:
            return []
        first = only_failure and len(places) == 1 and self._files[places[0]][1][:1] == "F"
        return list(dict.fromkeys(file for file, _ in self._files[: places[-1] + (not first)]))

    def unrun(self, totals: Counter[str]) -> int:
        """At least this many tests never ran. A test that fails in its teardown is counted twice."""
        ran = sum(totals[word] for word in ("passed", "failed", "skipped", "xfailed", "xpassed", "error"))
        ran -= self._uncollected["skipped"] + self._uncollected["error"]
        return 0 if self.all_done or self.selected is None else max(self.selected - ran, 0)

    def complete(self, totals: Counter[str], failed: int) -> bool:
        """Whether every test surely ran. `failed` counts tests, where the totals count subtests too."""
        ran = sum(totals[word] for word in ("passed", "skipped", "xfailed", "xpassed")) + failed
        return self.all_done or 0 < ran - self._uncollected["skipped"] == self.selected

    def _marks(self, text: str) -> str:
        marks = found[1] if (found := MARKS.fullmatch(text)) else ""
        self.ended += sum(map(marks.count, ".FsxX"))
        return marks.strip("-,")


def counts(text: str) -> Counter[str]:
    return Counter({word.removesuffix("s"): int(number) for number, word in COUNT.findall(text)})
