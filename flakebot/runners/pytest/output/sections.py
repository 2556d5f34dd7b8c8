"""The tracebacks and the summary that pytest prints at the end, and the tests that they belong to."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from flakebot.reports.transcript import MAX_FAILURES, Excerpt, Transcript
from flakebot.runners.pytest.ids import without_group
from flakebot.runners.pytest.output.traceback import ONE_LINE, read_frames

HEADING = re.compile(r"_+ (?!_ )(ERROR collecting |ERROR at \w+ of )?(.+?) _+")
SUMMARY = re.compile(
    r"(FAILED|ERROR|RERUN|SUBFAIL(?:ED)?)(?: ?[\[(].*?[\])])* ([^\s:][^:]*?\.\w+(?:::| - |$).*)"
)


@dataclass
class Sections:
    transcript: Transcript
    summaries: dict[str, str] = field(default_factory=dict)
    listed: dict[str, set[str]] = field(default_factory=lambda: {"FAILED": set(), "ERROR": set()})
    """The tests in the summary, which `-r` may limit to one of the two kinds."""
    tracebacks: dict[str, list[tuple[str, Excerpt]]] = field(default_factory=dict)
    """By heading: the words before it, which only errors have, and its text."""
    one_liners: list[str] = field(default_factory=list)
    kinds: list[str] = field(default_factory=list)
    """The words before each heading."""
    excerpt: Excerpt | None = None

    def feed_traceback(self, part: str, line: str) -> None:
        if line[:1] == "_" and (heading := HEADING.fullmatch(line)) and heading[2].strip("_ "):
            self.excerpt = Excerpt()
            if len(self.kinds) >= MAX_FAILURES:
                self.transcript.overflow()
            else:
                self.kinds.append(heading[1] or "")
                self.tracebacks.setdefault(heading[2], []).append((heading[1] or "", self.excerpt))
        elif part == "FAILURES" and "" not in self.kinds:
            if ONE_LINE.fullmatch(line) and len(self.one_liners) < MAX_FAILURES:
                self.one_liners.append(line)
        elif line.startswith("---") and line.endswith("---"):
            self.excerpt = None
        elif self.excerpt:
            self.excerpt.add(line)

    def feed_summary(self, line: str) -> None:
        found = SUMMARY.fullmatch(line)
        if not found or found[1] == "RERUN":
            return
        if len(self.summaries) >= MAX_FAILURES:
            self.transcript.overflow()
            return
        # A parameter may hold " - " too, so prefer the split that gives a name seen above.
        text = found[2]
        ends = [dash.start() for dash in re.finditer(" - |$", text)][:20]
        whole = [end for end in ends if "[" not in text[:end] or without_group(text[:end]).endswith("]")]
        end = next((e for e in whole if _heading(text[:e]) in self.tracebacks), (whole or ends)[0])
        self.summaries.setdefault(without_group(text[:end]), text[end + 3 :])
        self.listed["ERROR" if found[1] == "ERROR" else "FAILED"].add(without_group(text[:end]))

    def failures(self, seen_failing: Iterable[str]) -> Iterator[tuple[str, str, str]]:
        """Each failed test, with its traceback and its line of the summary. It uses up the tracebacks."""
        tests = list(dict.fromkeys([*self.summaries, *seen_failing]))
        # `--tb=line` has no headings, but keeps the order.
        failed = [test for test in tests if test in self.listed["FAILED"] or not self.summaries]
        if len(failed) == len(self.one_liners):
            for test, line in zip(failed, self.one_liners, strict=True):
                self.tracebacks.setdefault(_heading(test), []).append(("", excerpt := Excerpt()))
                excerpt.add(line)
        for test in tests:
            tracebacks = self.tracebacks.get(_heading(test), [])
            file = test.partition("::")[0]
            # Files may share a test's name. Tracebacks that do not mention this one come in order.
            own = [t for t in tracebacks if file in str(t[1])] or tracebacks[:1] or [("", Excerpt())]
            for traceback in own[:2]:  # The test's own, and its teardown's.
                if traceback in tracebacks:
                    tracebacks.remove(traceback)
                yield test, str(traceback[1]), self.summaries.get(test, "")
        for heading, tracebacks in self.tracebacks.items():
            for kind, excerpt in tracebacks:
                if not self.listed["ERROR" if kind else "FAILED"]:
                    whole = kind == "ERROR collecting "
                    yield heading if whole else _guess(heading, str(excerpt)), str(excerpt), ""


def _heading(test: str) -> str:
    file, _, name = without_group(test).partition("::")
    path, bracket, parameters = name.partition("[")
    return path.replace("::", ".") + bracket + parameters if name else file


def _guess(heading: str, text: str) -> str:
    """With neither a summary nor `-v`, only the traceback names the file."""
    if crashed := re.search(r"crashed while running '(.+)'", text):
        return crashed[1]
    frames = read_frames(text.split("\n"))
    path, bracket, parameters = heading.partition("[")
    function = path.rpartition(".")[2]
    file = next((f.file for f in frames if f.function == function), frames[0].file if frames else "")
    return f"{file}::{path.replace('.', '::')}{bracket}{parameters}"
