"""What a scan says, in words that every view shares. Strings here are prose: `backticks` mark code."""

from collections import Counter
from dataclasses import dataclass

from flakebot.model.failure import Failure
from flakebot.model.result import Repro, Verdict
from flakebot.model.scan import Entry, Margin, Scan
from flakebot.render import wording
from flakebot.render.text import bound, clip, duration, number, one_line, plural, sentence
from flakebot.stats.intervals import percent

WEAKNESS = "weakness"
"""In place of a verdict, for a test that no ordinary run failed."""


@dataclass(frozen=True, slots=True)
class Row:
    test: str
    seen: str
    verdict: str
    causes: str
    summary: str
    repros: tuple[Repro, ...]

    @property
    def why(self) -> str:
        return f"{self.causes}: {self.summary}" if self.causes else self.summary


def summary(scan: Scan) -> str:
    if not scan.tests:
        return "There is no test to scan."
    verdicts = Counter(row.verdict for row in rows(scan))
    found = [
        (verdicts[Verdict.FLAKE], "flaked"),
        (verdicts[Verdict.BROKEN], "failed as usual but can pass"),
        (verdicts[Verdict.INCONCLUSIVE], "failed with no verdict yet"),
        (verdicts[WEAKNESS], "failed only on a second run"),
        (len(scan.always_fail), "always failed"),
    ]
    said = ", ".join(f"{count:,} {what}" for count, what in found if count) or "none was shown to be flaky"
    stopped = " Stopped early: this is what was known by then." * scan.interrupted
    return f"Of {plural(scan.tests, 'test')}, {said}. The scan took {duration(scan.seconds)}.{stopped}"


def rows(scan: Scan) -> list[Row]:
    return [_row(entry) for entry in scan.entries]


def _row(entry: Entry) -> Row:
    result = entry.result
    findings = wording.findings(result) or result.weakness_findings
    repros = (result.repro, *(each.repro for each in result.weakness_findings))
    return Row(
        result.test,
        str(entry.seen),
        str(result.verdict) if result.failure else WEAKNESS,
        ", ".join([*(each.cause for each in wording.findings(result)), *result.weaknesses]),
        sentence(findings[0].summary) if findings else gist(result.failure),
        tuple(filter(None, repros)),
    )


def gist(failure: Failure | None) -> str:
    """One line of its message. A module that does not import ends with its error."""
    lines = [line for line in failure.message.splitlines() if line.strip()] if failure else []
    errors = [line[1:] for line in lines if line.startswith("E ")]
    return clip(one_line(next(iter([*errors[-1:], *lines]), "")), 160).replace("`", "'")


def margin(each: Margin) -> str:
    return f"`{each.test}`: {_reached(each)}"


def _reached(each: Margin) -> str:
    reached = f"came to {number(each.error)} against `{each.parameter}={bound(each.bound)}`"
    return f"the check at `{each.site}` {reached}, in {plural(each.runs, 'run')}."


def about(scan: Scan, test: str) -> list[str]:
    """What it found out about one test."""
    said = [f"It failed {row.seen}. {row.summary}" for row in rows(scan) if row.test == test]
    said += [f"It always failed: {gist(each)}" for each in scan.always_fail if each.signature.test == test]
    return said + [sentence(_reached(each)) for each in scan.margins if each.test == test]


def _covered(scan: Scan) -> list[str]:
    said = [
        f"{plural(each.tests, 'test')} {each.words}{f', {each.runs:,} times' * (each.runs > 1)}"
        f"{'' if each.complete else ' (unfinished)'}."
        for each in scan.covered
        if each.tests
    ]
    if scan.neighbours is not None:
        near = scan.neighbours_in_files
        within = f", and {percent(near)} within files" if near is not None and near != scan.neighbours else ""
        said.append(f"Pairs of tests that ran one right after the other: {percent(scan.neighbours)}{within}.")
    return said


def not_covered(scan: Scan) -> list[str]:
    unrun = [each.words for each in scan.covered if not each.tests and not each.complete]
    return [
        *([f"There was no time to run the tests {'; '.join(unrun)}."] if unrun else []),
        *scan.not_covered,
    ]


def lists(scan: Scan) -> dict[str, list[str]]:
    """What stands beside the table, by heading."""
    gone = [f"`{each.result.test}` failed {each.seen} in the scan." for each in scan.not_reproduced]
    found = {
        "Near their bound": [margin(each) for each in scan.margins],
        "Always fail here": [f"`{each.signature.test}`: {gist(each)}" for each in scan.always_fail],
        "Failed, but not in a triage": gone,
        "Covered": _covered(scan),
        "Not covered": not_covered(scan),
    }
    return {heading: items for heading, items in found.items() if items}
