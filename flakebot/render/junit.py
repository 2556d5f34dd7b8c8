"""A step's tests as a JUnit file, in which what was excused is no failure."""

import re
from collections.abc import Iterable
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from flakebot.model.result import Verdict
from flakebot.model.step import StepReport, Triaged
from flakebot.model.trial import Outcome
from flakebot.render.text import clip, one_line

_NOT_IN_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def step_junit(report: StepReport, tests: Iterable[tuple[str, Outcome, float]]) -> bytes:
    """`tests` are those of the command's last run. A flake is a `flakyFailure`, as Surefire writes one."""
    failures: dict[str, list[Triaged]] = {}
    for each in report.failures:
        failures.setdefault(each.failure.signature.test, []).append(each)
    ran = {test: (outcome, seconds) for test, outcome, seconds in tests}
    suite = Element("testsuite", name="flakebot")
    for test in dict.fromkeys([*ran, *failures]):
        outcome, seconds = ran.get(test, (Outcome.FAILED, 0.0))
        classname, name = _names(_text(test))
        case = SubElement(suite, "testcase", classname=classname, name=name, time=f"{seconds:.3f}")
        for each in failures.get(test, ()):
            _add_failure(case, each)
        if test not in failures and outcome is not Outcome.PASSED:
            SubElement(case, "skipped" if outcome in (Outcome.SKIPPED, Outcome.NOT_RUN) else "failure")
    suite.set("tests", str(len(suite)))
    for attribute, tag in (("failures", "failure"), ("skipped", "skipped"), ("flakes", "flakyFailure")):
        suite.set(attribute, str(len(suite.findall(f"testcase[{tag}]"))))
    suites = Element("testsuites")
    suites.append(suite)
    indent(suites)
    written: bytes = tostring(suites, "utf-8", xml_declaration=True)
    return written


def _add_failure(case: Element, triaged: Triaged) -> None:
    result, failure = triaged.result, triaged.failure
    tag = "failure"
    if result and not result.blocks:
        tag = "skipped" if result.verdict is Verdict.BROKEN else "flakyFailure"
    said = f"{result.verdict}: " if result else ""
    message = _text(said + clip(one_line(failure.message), 300))
    element = SubElement(case, tag, message=message, type=_text(failure.signature.kind))
    (SubElement(element, "stackTrace") if tag == "flakyFailure" else element).text = _text(failure.message)


def _names(test: str) -> tuple[str, str]:
    """As pytest splits an id."""
    path, bracket, parameters = test.partition("[")
    *parents, name = path.split("::")
    dotted = ".".join(part.removesuffix(".py").replace("/", ".") for part in parents)
    return dotted, name + bracket + parameters


def _text(text: str) -> str:
    return _NOT_IN_XML.sub("\ufffd", text)
