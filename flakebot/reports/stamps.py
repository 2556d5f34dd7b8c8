"""Taking off what CI systems, containers and terminals add to a runner's output."""

import re
from datetime import UTC, datetime
from functools import lru_cache

CLOCK = r"\d\d:\d\d:\d\d(?:[.,]\d{1,9})?"
DATE = r"(?:\d{4}[-/]\d\d[-/]\d\d[T ]|\d\d?[-/.]\w{2,3}[-/.]\d{4} |[A-Z][a-z]{2} [ \d]\d )"
TIME = rf"{DATE}?{CLOCK}(?: ?(?:Z|UTC|[+-]\d\d:?\d\d(?: UTC)?)\b)?"
FORMS = (
    rf"{TIME}(?: [0-9a-f]{{2}}[OE]\+|(?: [0-9a-f]{{2}}[OE]|:| \|)?(?!\S))",  # GitLab adds a stream's number.
    rf"\[{CLOCK}\][ A-Zi]:(?:[ \t]+\[[^\]\n]{{1,100}}\]|\t*)",  # TeamCity, with a level and a step.
    rf"(?:\[{TIME}\]|\[?\d{{10}}\.\d{{1,9}}\]?)(?::| \|)?(?!\S)",
    rf"[^\t\n]{{1,200}}+\t[^\t\n]{{1,200}}+\t{DATE}{CLOCK}Z",  # `gh run view --log`: job, step and time.
    r"#\d{1,4} \d+\.\d{1,3}(?!\S)",  # docker build
    r"[a-z][\w.-]{0,80}[-_]\d+ +\|",  # docker compose
    r"\[pod/[\w./-]{1,200}\]",  # kubectl logs --prefix
)
STAMP = f"(?:{'|'.join(FORMS)})"
ONE_STAMP = re.compile(rf"{STAMP}([ \t]*)")
MOST_STAMPS = 3
ISO_TIME = re.compile(r"2\d{3}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?(?:[+-]\d\d:?\d\d)?", re.ASCII)

# Lines that a runner starts in the first column. They show what stands before every line.
LANDMARKS = (
    "= test session starts", "= FAILURES", "= ERRORS", "= short test summary", "Using --randomly-seed",
    "Current thread 0x", "Thread 0x", "~ Stack of ", "running ", "error[E", "─" * 12,
    "=== RUN ", "=== FAIL:", "--- FAIL: ", "ok  \t", "FAIL\t", "panic: test", '{"Time"', '{"Action"',
)  # fmt: skip
LANDMARK = re.compile(
    rf"\n((?:{STAMP}[ \t]*){{0,{MOST_STAMPS}}}+)[=~]*"
    rf"(?:{'|'.join(map(re.escape, LANDMARKS))})(?:(?<!running )|\d+ test)"
)
# Until a landmark comes, any line that is one space from its stamps shows that the gap is no wider.
NARROW_GAP = re.compile(rf"\n{STAMP}(?:[ \t]{{1,2}}{STAMP}){{0,{MOST_STAMPS - 1}}}+ \S")
SAMPLE = 2**16
# cargo has no landmark at a failure, so the start of its tests has to do.
FAILED = re.compile("FAIL|ERRORS|short test summary|running ")

CONTINUED = re.compile(rf"\n{DATE}{CLOCK}Z [0-9a-f]{{2}}[OE]\+")
# Colours, titles and links, and the times that Buildkite and the notes that Jenkins hide.
ESCAPE = re.compile(
    r"\x1b(?:\[8mha:[^\x1b\n]*|\[[0-9;?]*[A-Za-z]|\(B|[_\]][^\x07\x1b\n]{0,500}(?:\x07|\x1b\\))"
)
SECTION = re.compile(r"section_(?:start|end):\d+:[\w.-]+(?:\[[\w=,]*\])?\r?")
MARK = re.compile(r"^(?:##\[\w+\]|::(?:end)?group::)", re.MULTILINE)


def join_continued(text: str) -> str:
    """GitLab ends a line whenever the runner pauses, as it does after each dot, and marks the next."""
    return CONTINUED.sub("", text) if "+" in text else text


def seconds_of(text: str) -> float | None:
    """The first date and time in it, as seconds since 1970. One with no zone is taken to be in UTC."""
    try:
        time = datetime.fromisoformat(found[0]) if (found := ISO_TIME.search(text)) else None
    except ValueError:
        return None
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp() if time else None


class Stamps:
    """Tests print times too, and CI systems differ in the gap that they leave. Landmarks settle both."""

    def __init__(self) -> None:
        self._layout = MOST_STAMPS, 2
        """How many stamps a line has, and the width of the gap after the last."""
        self._gaps: dict[int, int] = {}
        self.failed_at: float | None = None
        """When a runner first reported a failure, if the stamps have dates."""

    def strip(self, lines: str) -> str:
        text = "\n" + ESCAPE.sub("", lines).replace("\ufeff", "")
        text = SECTION.sub("", text) if "section_" in text else text
        if not self._gaps and NARROW_GAP.search(text, 0, SAMPLE):
            self._layout = MOST_STAMPS, 1
        parts, start = [], 0
        # Most blocks of a large log have none, and a search for plain text shows that far sooner.
        for landmark in LANDMARK.finditer(text) if any(mark in text for mark in LANDMARKS) else ():
            if not self.failed_at and FAILED.search(landmark[0]):
                self.failed_at = seconds_of(landmark[1])
            if (layout := self._read(landmark[1])) != self._layout:
                parts.append(self._without_stamps(text[start : landmark.start()]))
                self._layout, start = layout, landmark.start()
        text = "".join([*parts, self._without_stamps(text[start:])])[1:]
        return MARK.sub("", text) if "##[" in text or "group::" in text else text

    def _read(self, prefix: str) -> tuple[int, int]:
        gaps = ONE_STAMP.findall(prefix)
        # The narrowest, since a subtest's line is a landmark too, and is indented.
        gap = len(gaps[-1]) if gaps else 0
        self._gaps[len(gaps)] = min(gap, self._gaps.get(len(gaps), gap))
        return len(gaps), self._gaps[len(gaps)]

    def _without_stamps(self, text: str) -> str:
        # A carriage return ends a line only now: what follows one may lack its stamp.
        text = text.replace("\r", "\n")
        return _prefix(*self._layout).sub("\n", text) if self._layout[0] else text


@lru_cache(16)
def _prefix(stamps: int, gap: int) -> re.Pattern[str]:
    return re.compile(rf"\n{STAMP}(?:[ \t]{{1,2}}{STAMP}){{0,{stamps - 1}}}[ \t]{{0,{gap}}}")
