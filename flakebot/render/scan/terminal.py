"""A scan on a terminal: the ranked table, what stands apart, what was covered, and commands to copy."""

from collections.abc import Sequence

from rich.console import Console, Group
from rich.table import Table
from rich.text import Text

from flakebot.model.scan import Scan
from flakebot.render.scan import wording
from flakebot.render.terminal import bullets, prose
from flakebot.render.text import harmless, one_line

MOST_ROWS, MOST_LISTED, MOST_REPROS = 40, 10, 10
_ELSEWHERE = "`--json` and `--html` have them all."


def print_scan(scan: Scan, console: Console | None = None) -> None:
    console = console or Console(highlight=False)
    rows = wording.rows(scan)
    if rows:
        console.print(_table(rows[:MOST_ROWS]))
    if rows[MOST_ROWS:]:
        console.print(prose(f"…and {len(rows) - MOST_ROWS:,} more. {_ELSEWHERE}", "dim"))
    repros = [(number, row.test, repro) for number, row in enumerate(rows, 1) for repro in row.repros]
    if repros:
        console.print(Text("\nMake them fail, from the root of the checkout", "bold"))
    for number, test, repro in repros[:MOST_REPROS]:
        console.print(Text(f"\n# {number}. {one_line(test)}", "dim"), soft_wrap=True)
        # Past Rich, which would wrap long lines and expand tabs.
        print(harmless(repro.command).rstrip(), file=console.file)
    if repros[MOST_REPROS:]:
        console.print(prose(f"\n…and {len(repros) - MOST_REPROS:,} more. {_ELSEWHERE}", "dim"))
    for heading, items in wording.lists(scan).items():
        more = [f"…and {len(items) - MOST_LISTED:,} more."] * (len(items) > MOST_LISTED + 2)
        console.print(Text(f"\n{heading}", "bold"), bullets([*items[:MOST_LISTED], *more] if more else items))
    console.print(Text(f"\n{wording.summary(scan)}", "bold"))


def _table(rows: Sequence[wording.Row]) -> Table:
    table = Table(box=None, pad_edge=False, header_style="dim")
    table.add_column("", justify="right", no_wrap=True)
    table.add_column("failed", justify="right", no_wrap=True)
    table.add_column("verdict", no_wrap=True)
    table.add_column("test and cause", overflow="fold")
    for number, row in enumerate(rows, 1):
        why = Text.assemble((f"{row.causes}: " if row.causes else "", "yellow"), prose(row.summary))
        table.add_row(str(number), row.seen, row.verdict, Group(Text(one_line(row.test), "bold"), why))
    return table
