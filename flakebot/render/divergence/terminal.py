"""A report on two runs, on a terminal."""

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from flakebot.render.divergence.outline import OutlineSection, ReportOutline
from flakebot.render.text import clip, one_line, spans

_WIDEST = 120


def print_outline(outline: ReportOutline, console: Console | None = None) -> None:
    console = console or Console(highlight=False)
    if not console.is_terminal:
        console.width = max(console.width, _WIDEST)

    def show(part: RenderableType) -> None:
        console.print(Padding.indent(part, 2), width=min(console.width, _WIDEST))

    badge = Text(f" {outline.badge} ", f"bold reverse {'red' if outline.differs else 'green'}")
    console.print(Text.assemble(badge, " ", (one_line(outline.title), "bold")), soft_wrap=True)
    show(_prose(outline.answer))
    for section in outline.sections:
        console.print()
        if section.heading:
            show(Text(one_line(section.heading), "bold"))
        if section.rows:
            show(_table(section))
        for line in section.prose:
            show(_prose(line))


def _table(section: OutlineSection) -> Table:
    table = Table(box=None, pad_edge=False, show_header=bool(section.columns), header_style="dim")
    for heading in section.columns or ("", ""):
        table.add_column(heading, overflow="fold")
    for row in section.rows:
        table.add_row(*map(_prose, row))
    return table


def _prose(prose: str) -> Text:
    return Text.assemble(
        *((piece, "cyan" if code else "") for piece, code in spans(clip(one_line(prose), 2000)))
    )
