"""The nightly's section of the one digest issue."""

from collections.abc import Iterator

from flakebot.model.result import Result, Verdict
from flakebot.model.scan import Scan
from flakebot.render import escape
from flakebot.render.scan import wording
from flakebot.render.text import clip, duration, excerpt, number, plural
from flakebot.server.issues.text import day
from flakebot.server.nightly.plan import Log, Row, Why

SECTION = "nightly"
MOST_ROWS = 30
MOST_MARGINS = 15

_HEADING = "### Nightly triage"


def has_news(log: Log) -> bool:
    found = log.sweep and (log.sweep.entries or log.sweep.always_fail or log.sweep.margins)
    return bool(log.problem or found or any(failing(row) or row.issue for row in log.rows))


def failing(row: Row) -> bool:
    return row.candidate.why is Why.SWEPT or bool(row.soak and row.soak.head.failures)


def failed(why: str) -> str:
    return f"{_HEADING}\n\n**It could not be run** (`error`).\n\n{escape.block(excerpt(why))}"


def summary(log: Log) -> str:
    """Plain text."""
    said = f"{sum(map(failing, log.rows)):,} of {plural(len(log.rows), 'test')} failed."
    if log.sweep and log.sweep.margins:
        said += f" {plural(len(log.sweep.margins), 'check')} came near the bound."
    return said


def night(log: Log) -> str:
    return "\n\n".join(filter(None, _parts(log)))


def _parts(log: Log) -> Iterator[str]:
    yield _HEADING
    took = f"{duration(log.spent)} of {duration(log.budget)}"
    yield f"**{summary(log)}** {day(log.began)}, on {log.tip}, in {took}."
    rows = sorted(log.rows, key=lambda row: not failing(row))
    if rows:
        header = ("Test", "Chosen because", "CI time lost", "Tonight", "Verdict", "Issue")
        several = len({row.candidate.environment for row in rows}) > 1
        yield escape.table(header, [_cells(row, several) for row in rows[:MOST_ROWS]], "llrrll")
    if rows[MOST_ROWS:]:
        yield f"…and {len(rows) - MOST_ROWS:,} more."
    if log.waiting:
        yield f"The budget ended before {plural(len(log.waiting), 'more test')}."
    unfiled = (row.triage for row in rows if row.triage and not row.issue)
    if any(
        each.verdict is not Verdict.FLAKE and 0 < each.head.failures == each.head.runs for each in unfiled
    ):
        yield "What always fails here but passes in CI gets no issue. It may need what the sandbox lacks."
    if log.problem:
        yield f"**The suite could not be run** (`error`).\n\n{escape.block(excerpt(log.problem))}"
    elif log.sweep:
        yield from _scan(log.sweep, log.environment)


def counted(row: Row) -> Result | None:
    return row.soak or row.triage


def _cells(row: Row, with_environment: bool) -> tuple[str, ...]:
    candidate, result, verdict = row.candidate, counted(row), ""
    if row.triage:
        verdict = ", ".join(f"`{word}`" for word in (row.triage.verdict, *row.triage.causes))
    elif result and result.verdict is Verdict.ERROR:
        verdict = f"`error`: {escape.prose(clip(result.reason, 120))}"
    return (
        _name(candidate.test) + f" in {_name(candidate.environment)}" * with_environment,
        candidate.why,
        duration(candidate.lost) if candidate.lost else "",
        str(result.head) if result and result.head.runs else "",
        verdict,
        f"#{row.issue}" if row.issue else "",
    )


def _scan(scan: Scan, environment: str) -> Iterator[str]:
    yield f"**The scan** in {_name(environment)}. {wording.summary(scan)}"
    if scan.entries:
        found = [
            (_name(row.test), row.seen, row.verdict, escape.prose(row.why)) for row in wording.rows(scan)
        ]
        yield escape.table(("Test", "Failed", "Verdict", "Cause"), found[:MOST_ROWS], "lrll")
    if scan.always_fail:
        tests = ", ".join(_name(each.signature.test) for each in scan.always_fail[:MOST_MARGINS])
        yield f"What always fails here gets no issue, since it may need what the sandbox lacks: {tests}."
    yield "\n".join(f"- {escape.prose(clip(gap, 1000))}" for gap in wording.not_covered(scan))
    if scan.margins:
        yield "**Near their bound.** These checks passed, but their value varies and has come close."
        rows = [
            (
                _name(each.test),
                _name(each.site),
                number(each.error),
                _name(f"{each.parameter}={number(each.bound)}"),
                f"{each.runs:,}",
            )
            for each in scan.margins[:MOST_MARGINS]
        ]
        yield escape.table(("Test", "Check", "Worst value", "Bound", "Runs"), rows, "llrlr")


def _name(untrusted: str) -> str:
    return escape.code(clip(untrusted, 200))
