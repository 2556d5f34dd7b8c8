"""The JUnit entries of every tool that has no runner of its own."""

import re

from flakebot.model.failure import CRASH, HANG, Failure, Signature
from flakebot.reports.format import Entry, Format, Problem
from flakebot.reports.report import clip

JAVA_CLASS = re.compile(r"(?:[a-z_]\w*\.)+[A-Z][\w$]*")
JAVA_METHOD = re.compile(r"(\w+)(?:[(\[{].*)?")
EXCEPTION = re.compile(r"(?:[\w$]+\.)*(\w*(?:Error|Exception|Failure))")
CTEST_KINDS = {"Timeout": HANG, "SEGFAULT": CRASH, "Subprocess aborted": CRASH}


class CommandFormat(Format):
    name = ""

    def identify(self, entry: Entry) -> tuple[str, str, str]:
        return _id(entry), entry.classname, entry.name.strip()

    def failure(self, test: str, entry: Entry, problem: Problem) -> Failure:
        exception = EXCEPTION.fullmatch(problem.type)
        kind = exception[1] if exception else CTEST_KINDS.get(problem.message, "")
        return Failure(Signature(test, kind), clip(problem.text))


def _id(entry: Entry) -> str:
    """As `--gtest_filter`, Surefire's `-Dtest`, Vitest's list, Jest's `-t` and `ctest -R` spell it."""
    classname, name = entry.classname, entry.name.strip()
    if classname == entry.name or not classname:
        return name or entry.suite or "unnamed"
    if entry.has_result or entry.title == "AllTests":  # Only GoogleTest writes either.
        return f"{classname}.{name}"
    if entry.title == "vitest tests":
        return f"{classname} > {name}"
    if JAVA_CLASS.fullmatch(classname) and (method := JAVA_METHOD.fullmatch(name)):
        return f"{classname}#{method[1]}"
    return name or classname
