"""Flaky tests with what they cost, as a table on a terminal and as JSON."""

from collections.abc import Sequence
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from flakebot.model.trial import Tally
from flakebot.render.json import counts, rate_interval
from flakebot.render.text import duration, one_line
from flakebot.store.flaky_tests import FlakeSign, FlakyTest

_SIGNS: dict[FlakeSign | None, str] = {
    None: "quarantined",
    FlakeSign.RERUN: "passed on a rerun",
    FlakeSign.RECURS: "comes and goes",
}


def print_ranking(rows: Sequence[tuple[FlakyTest, Tally]], console: Console | None = None) -> None:
    """Each row comes with its count in the default branch's CI."""
    console = console or Console(highlight=False)
    table = Table(box=None, pad_edge=False, header_style="dim")
    for heading in ("pulls\nblocked", "CI time\nlost", "failures on\ndefault branch"):
        table.add_column(heading, justify="right")
    table.add_column("evidence")
    table.add_column("test")
    several = len({each.repo for each, _ in rows}) > 1
    for each, ci in rows:
        issue = f", #{each.case.number}" if each.case and each.case.number else ""
        evidence = _SIGNS.get(each.evidence, f"{each.verdict}{issue}")
        costs = (str(len(each.pulls)), duration(each.seconds), str(ci) if ci.runs else "–")
        table.add_row(
            *costs, evidence, Text.assemble((one_line(each.test), "bold"), f"  in {each.repo}" * several)
        )
    # As wide as it needs: a test's id is there to be copied, and must not be wrapped.
    for line in console.render_lines(table, console.options.update(width=10_000), pad=False):
        text = Text.assemble(*((piece.text, piece.style or "") for piece in line))
        text.rstrip()
        console.print(text, soft_wrap=True)


def flaky_test_object(each: FlakyTest, ci: Tally) -> dict[str, Any]:
    case = each.case
    return {
        "repo": each.repo,
        "test": each.test,
        "state": each.state,
        "evidence": each.evidence,
        "verdict": each.verdict,
        "causes": list(each.causes),
        "issue": {"number": case.number, "url": case.url} if case and case.number else None,
        "blocked_pulls": list(each.pulls),
        "lost_seconds": round(each.seconds, 1),
        "failed_jobs": each.failures,
        "let_through_by_quarantine": each.quarantined,
        "last_failed": each.last_failed and each.last_failed.isoformat(),
        "ci": counts(ci),
        "ci_interval": rate_interval(ci),
    }
