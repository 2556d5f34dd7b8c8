"""JUnit XML, in the many ways that runners write it."""

import math
import re
from collections.abc import Sequence
from typing import IO

from lxml import etree

from flakebot.model.failure import Failure
from flakebot.model.question import Replay
from flakebot.model.trial import Outcome
from flakebot.reports.format import Entry, Format, Problem
from flakebot.reports.report import Case, Report, Unreadable, outcome_of
from flakebot.reports.stamps import seconds_of

MAX_BYTES = 256 * 2**20
MAX_DEPTH = 64
MAX_CASES = 1_000_000

SKIP_MARKS = frozenset({"skipped", "notrun", "disabled", "ignored", "suppressed"})
THOUSANDS = re.compile(r"\d{1,3}(,\d{3})+\.\d*")
# pytest writes the escape character, which XML forbids, as text.
COLOUR = re.compile(r"(?:\x1b|#x1B)\[[0-9;]*m")


class _NotAccepted(Exception):
    def __init__(self, reason: str, foreign: bool = False) -> None:
        super().__init__(reason)
        self.foreign = foreign


def junit_report(stream: IO[bytes], name: str, formats: Sequence[Format]) -> Report:
    """A file that breaks off gives no cases at all, so that it is never taken for a complete run."""
    reader = _CaseCollector(formats)
    # The reader refuses any DOCTYPE, so the only entities left to resolve are XML's own five.
    parser = etree.XMLParser(target=reader, resolve_entities="internal", huge_tree=True)  # type: ignore[call-overload]
    size = 0
    try:
        while chunk := stream.read(2**16):
            # Shell redirection leaves blank lines before the declaration, where XML allows none.
            parser.feed(chunk if size else chunk.lstrip())
            size += len(chunk)
            if size > MAX_BYTES:
                raise _NotAccepted(f"larger than the limit of {MAX_BYTES // 2**20} MiB")
        if not size:
            raise _NotAccepted("the file is empty")
        parser.close()
    except _NotAccepted as refusal:
        return Report(unreadable=(Unreadable(name, str(refusal), refusal.foreign),))
    except etree.XMLSyntaxError as error:
        return Report(unreadable=(Unreadable(name, f"truncated, or not XML: {error.msg}"),))
    report = Report(tuple(reader.cases))
    for format in formats:
        report = format.finish_file(report)
    return report


class _CaseCollector:
    """Receives the parser's events, so that no tree is built."""

    def __init__(self, formats: Sequence[Format]) -> None:
        self._formats = formats
        self.cases: list[Case] = []
        self._open: list[str] = []
        self._suites: list[tuple[str, set[str]]] = []
        """Each open suite's name, and the names of its properties."""
        self._title = ""
        self._time: float | None = None
        """When the next case began, if the suite has a time and ran its cases one after another."""
        self._ends = math.inf
        self._finished = 0
        self._case: dict[str, str] | None = None
        self._children: list[tuple[str, dict[str, str], list[str]]] = []
        self._case_depth = 0

    def doctype(self, name: str, *_: object) -> None:
        raise _NotAccepted(
            "has a DOCTYPE, which can define entities", foreign=not name.startswith("testsuite")
        )

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        tag = tag.rpartition("}")[2]
        if not self._open:
            if tag not in ("testsuites", "testsuite"):
                raise _NotAccepted(f"not a JUnit report: its root is <{tag[:40]}>", foreign=True)
            self._title = attributes.get("name", "")
        self._open.append(tag)
        if len(self._open) > MAX_DEPTH:
            raise _NotAccepted(f"nested deeper than the limit of {MAX_DEPTH}")
        if self._case is not None:
            if len(self._open) == self._case_depth + 1:
                self._children.append((tag, attributes, []))
        elif tag == "testcase":
            self._case, self._children, self._case_depth = attributes, [], len(self._open)
        elif tag == "testsuite":
            self._suites.append((attributes.get("name", ""), set()))
            if began := seconds_of(attributes.get("timestamp", "")):
                self._time, self._ends = began, began + (duration(attributes.get("time", "")) or math.inf)
        elif tag == "property" and self._suites:
            self._suites[-1][1].add(attributes.get("name", ""))

    def data(self, text: str) -> None:
        if self._case is not None and len(self._open) > self._case_depth:
            self._children[-1][2].append(text)

    def end(self, _: str) -> None:
        if self._case is not None and len(self._open) == self._case_depth:
            self.cases.append(self._finish(self._case))
            self._case = None
            if len(self.cases) > MAX_CASES:
                raise _NotAccepted(f"has more than the limit of {MAX_CASES:,} cases")
        elif self._case is None and self._open[-1] == "testsuite":
            self._suites.pop()
            for format in self._formats:
                self.cases[self._finished :] = format.finish_suite(self.cases[self._finished :])
            self._finished = len(self.cases)
        self._open.pop()

    def close(self) -> None:
        pass

    def _finish(self, case: dict[str, str]) -> Case:
        suite, properties = self._suites[-1] if self._suites else ("", set())
        entry = Entry(
            self._title, suite, case.get("classname", ""), case.get("name", ""), properties, "result" in case
        )
        format, (test, group, name) = self._identify(entry)
        seconds, began = duration(case.get("time", "")), self._time
        self._time = began and min(began + seconds, self._ends)
        if not self._children and "status" not in case and "result" not in case:
            return Case(test, Outcome.PASSED, seconds, runner=format.name, group=group, name=name)
        tags = {tag for tag, _, _ in self._children}
        marks = {case.get("status", "").lower(), case.get("result", "").lower()}
        outcome, failure, flaky = Outcome.PASSED, None, False
        if tags & {"failure", "error"} or marks & {"fail", "failed"}:
            failure = self._failure(format, test, entry, ("failure", "error"))
            outcome = outcome_of(failure)
        elif "skipped" in tags or marks & SKIP_MARKS:
            outcome = Outcome.SKIPPED
        elif tags & {"flakyFailure", "flakyError"}:
            failure, flaky = self._failure(format, test, entry, ("flakyFailure", "flakyError")), True
        replay = Replay(time=seconds_of(case.get("timestamp", "")) or began)
        return Case(test, outcome, seconds, failure, flaky, replay, format.name, group, name)

    def _identify(self, entry: Entry) -> tuple[Format, tuple[str, str, str]]:
        for format in self._formats:
            if identity := format.identify(entry):
                return format, identity
        raise _NotAccepted(f"no runner knows its entry {entry.name[:80]}", foreign=True)

    def _failure(self, format: Format, test: str, entry: Entry, tags: tuple[str, ...]) -> Failure:
        attributes, text = next(((a, t) for tag, a, t in self._children if tag in tags), ({}, []))
        output = "\n".join("".join(t) for tag, _, t in self._children if tag.startswith("system-"))
        message, body, output = (
            COLOUR.sub("", part).replace("\r\n", "\n")
            for part in (attributes.get("message", ""), "".join(text), output)
        )
        problem = Problem(attributes.get("type", ""), message, body, output)
        return format.failure(test, entry, problem)


def duration(text: str) -> float:
    """Seconds. A comma is a thousands separator beside a point, and otherwise the decimal mark."""
    if "," in text:
        text = text.replace(",", "" if THOUSANDS.fullmatch(text.strip()) else ".")
    try:
        seconds = float(text)
    except ValueError:
        return 0.0
    return seconds if math.isfinite(seconds) and seconds > 0 else 0.0
