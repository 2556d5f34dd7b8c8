"""Writes what `--plot` and `--html` ask for."""

from importlib.util import find_spec
from pathlib import Path

from flakebot.diverge.results import RunComparison
from flakebot.model.errors import UserError
from flakebot.render.divergence.charts import chart_columns
from flakebot.render.divergence.outline import ReportOutline


def check_plot(path: Path | None) -> None:
    """Before the work, so that a wrong name or a missing library loses none."""
    if path and path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise UserError(f"cannot plot to {path}: the name must end in .png, .svg or .pdf")
    if path and path.suffix.lower() != ".svg" and not find_spec("matplotlib"):
        raise UserError(
            f"cannot plot to {path}: PNG and PDF need matplotlib. "
            "Run `pip install matplotlib` where flakebot is installed, or end the name in .svg"
        )


def write_files(
    outline: ReportOutline, comparison: RunComparison, plot: Path | None, html: Path | None
) -> None:
    if plot:
        try:
            plot.write_bytes(_draw(comparison, plot.suffix[1:].lower()))
        except OSError as error:
            raise UserError(f"cannot write the plot to {plot}: {error.strerror}") from None
    if html:
        from flakebot.render.divergence.html import to_html
        from flakebot.render.html import write_page

        write_page(to_html(outline, comparison), html)


def _draw(comparison: RunComparison, kind: str) -> bytes:
    if kind == "svg":
        from flakebot.render.divergence.svg import to_svg

        return to_svg(chart_columns(comparison)).encode()
    from flakebot.render.divergence.plot import to_image

    return to_image(chart_columns(comparison), kind)
