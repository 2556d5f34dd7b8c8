"""JUnit XML, in the many ways that runners write it."""

import math
import re
from typing import IO

from lxml import etree

from flakebot.model.failure import Failure
from flakebot.model.trial import Outcome
from flakebot.reports import dialects
from flakebot.reports.dialects import Entry
from flakebot.reports.report import Case, Report, Unreadable, outcome_of

MAX_BYTES = 256 * 2**20
MAX_DEPTH = 64
MAX_CASES = 1_000_000

SKIP_MARKS = frozenset({"skipped", "notrun", "disabled", "ignored", "suppressed"})
THOUSANDS = re.compile(r"\d{1,3}(,\d{3})+\.\d*")
# pytest writes the escape character, which XML forbids, as text.
COLOUR = re.compile(r"(?:\x1b|#x1B)\[[0-9;]*m")


class Refused(Exception):
    def __init__(self, reason: str, foreign: bool = False) -> None:
        super().__init__(reason)
        self.foreign = foreign


def parse_junit(stream: IO[bytes], name: str) -> Report:
    """A file that breaks off gives no cases at all, so that it is never taken for a complete run."""
    reader = _Reader()
    # The reader refuses any DOCTYPE, so the only entities left to resolve are XML's own five.
    parser = etree.XMLParser(target=reader, resolve_entities="internal", huge_tree=True)  # type: ignore[call-overload]
    size = 0
    try:
        while chunk := stream.read(2**16):
            # Shell redirection leaves blank lines before the declaration, where XML allows none.
            parser.feed(chunk if size else chunk.lstrip())
            size += len(chunk)
            if size > MAX_BYTES:
                raise Refused(f"larger than the limit of {MAX_BYTES // 2**20} MiB")
        if not size:
            raise Refused("the file is empty")
        parser.close()
    except Refused as refusal:
        return Report(unreadable=(Unreadable(name, str(refusal), refusal.foreign),))
    except etree.XMLSyntaxError as error:
        return Report(unreadable=(Unreadable(name, f"truncated, or not XML: {error.msg}"),))
    return Report(dialects.without_echoes(reader.cases), cut_short=dialects.cut_short(reader.cases))


class _Reader:
    """Receives the parser's events, so that no tree is built."""

    def __init__(self) -> None:
        self.cases: list[Case] = []
        self._open: list[str] = []
        self._suites: list[tuple[str, bool]] = []
        """Each open suite's name, and whether Go wrote it."""
        self._title = ""
        self._ordered = 0
        self._case: dict[str, str] | None = None
        self._children: list[tuple[str, dict[str, str], list[str]]] = []
        self._case_depth = 0

    def doctype(self, name: str, *_: object) -> None:
        raise Refused("has a DOCTYPE, which can define entities", foreign=not name.startswith("testsuite"))

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        tag = tag.rpartition("}")[2]
        if not self._open:
            if tag not in ("testsuites", "testsuite"):
                raise Refused(f"not a JUnit report: its root is <{tag[:40]}>", foreign=True)
            self._title = attributes.get("name", "")
        self._open.append(tag)
        if len(self._open) > MAX_DEPTH:
            raise Refused(f"nested deeper than the limit of {MAX_DEPTH}")
        if self._case is not None:
            if len(self._open) == self._case_depth + 1:
                self._children.append((tag, attributes, []))
        elif tag == "testcase":
            self._case, self._children, self._case_depth = attributes, [], len(self._open)
        elif tag == "testsuite":
            self._suites.append((attributes.get("name", ""), False))
        elif tag == "property" and attributes.get("name") == "go.version" and self._suites:
            self._suites[-1] = self._suites[-1][0], True

    def data(self, text: str) -> None:
        if self._case is not None and len(self._open) > self._case_depth:
            self._children[-1][2].append(text)

    def end(self, _: str) -> None:
        if self._case is not None and len(self._open) == self._case_depth:
            self.cases.append(self._finish(self._case))
            self._case = None
            if len(self.cases) > MAX_CASES:
                raise Refused(f"has more than the limit of {MAX_CASES:,} cases")
        elif self._case is None and self._open[-1] == "testsuite":
            self._suites.pop()
            self.cases[self._ordered :] = dialects.with_order(self.cases[self._ordered :])
            self._ordered = len(self.cases)
        self._open.pop()

    def close(self) -> None:
        pass

    def _finish(self, case: dict[str, str]) -> Case:
        suite, by_go = self._suites[-1] if self._suites else ("", False)
        entry = Entry(
            self._title, suite, case.get("classname", ""), case.get("name", ""), by_go, "result" in case
        )
        runner, test, group, name = dialects.identify(entry)
        seconds = duration(case.get("time", ""))
        if not self._children and "status" not in case and "result" not in case:
            return Case(test, Outcome.PASSED, seconds, runner=runner, group=group, name=name)
        tags = {tag for tag, _, _ in self._children}
        marks = {case.get("status", "").lower(), case.get("result", "").lower()}
        outcome, failure, flaky = Outcome.PASSED, None, False
        if tags & {"failure", "error"} or marks & {"fail", "failed"}:
            failure = self._failure(runner, test, entry, ("failure", "error"))
            outcome = outcome_of(failure)
        elif "skipped" in tags or marks & SKIP_MARKS:
            outcome = Outcome.SKIPPED
        elif tags & {"flakyFailure", "flakyError"}:
            failure, flaky = self._failure(runner, test, entry, ("flakyFailure", "flakyError")), True
        return Case(test, outcome, seconds, failure, flaky, runner=runner, group=group, name=name)

    def _failure(self, runner: str, test: str, entry: Entry, tags: tuple[str, ...]) -> Failure:
        attributes, text = next(((a, t) for tag, a, t in self._children if tag in tags), ({}, []))
        output = "\n".join("".join(t) for tag, _, t in self._children if tag.startswith("system-"))
        message, body, output = (
            COLOUR.sub("", part).replace("\r\n", "\n")
            for part in (attributes.get("message", ""), "".join(text), output)
        )
        problem = dialects.Problem(attributes.get("type", ""), message, body, output)
        return dialects.failure_of(runner, test, entry, problem)


def duration(text: str) -> float:
    """Seconds. A comma is a thousands separator beside a point, and otherwise the decimal mark."""
    if "," in text:
        text = text.replace(",", "" if THOUSANDS.fullmatch(text.strip()) else ".")
    try:
        seconds = float(text)
    except ValueError:
        return 0.0
    return seconds if math.isfinite(seconds) and seconds > 0 else 0.0
