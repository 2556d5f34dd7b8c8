"""A report on two runs, as a page that needs no other file."""

from markupsafe import Markup

from flakebot.diverge.results import RunComparison
from flakebot.render.divergence.charts import chart_columns
from flakebot.render.divergence.outline import ReportOutline
from flakebot.render.divergence.svg import to_svg
from flakebot.render.html import templates


def to_html(outline: ReportOutline, comparison: RunComparison) -> str:
    has_plot = len(comparison.growth) > 1 or any(len(curve.steps) > 1 for curve in comparison.curves)
    plot = Markup(to_svg(chart_columns(comparison), in_page=True)) if has_plot else ""
    return templates().get_template("divergence.html").render(outline=outline, plot=plot)
