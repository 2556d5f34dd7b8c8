"""Writes what `--plot` and `--html` ask for."""

from pathlib import Path

from flakebot.diverge.results import RunComparison
from flakebot.model.errors import UserError
from flakebot.render.divergence.outline import ReportOutline
from flakebot.render.divergence.plot import draw


def check_plot(path: Path | None) -> None:
    """Before the work, so that a wrong name loses none."""
    if path and path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise UserError(f"cannot plot to {path}: the name must end in .png, .svg or .pdf")


def write_files(
    outline: ReportOutline, comparison: RunComparison, plot: Path | None, html: Path | None
) -> None:
    if plot:
        try:
            plot.write_bytes(draw(comparison, plot.suffix[1:].lower()))
        except OSError as error:
            raise UserError(f"cannot write the plot to {plot}: {error.strerror}") from None
    if html:
        from flakebot.render.divergence.html import to_html
        from flakebot.render.html import write_page

        write_page(to_html(outline, comparison), html)
