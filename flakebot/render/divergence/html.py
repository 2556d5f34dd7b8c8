"""A report on two runs, as a page that needs no other file."""

import base64

from flakebot.diverge.results import RunComparison
from flakebot.render.divergence.outline import ReportOutline
from flakebot.render.divergence.plot import draw
from flakebot.render.html import templates


def to_html(outline: ReportOutline, comparison: RunComparison) -> str:
    has_plot = len(comparison.growth) > 1 or any(len(curve.steps) > 1 for curve in comparison.curves)
    plot = base64.b64encode(draw(comparison, "svg")).decode() if has_plot else ""
    return templates().get_template("divergence.html").render(outline=outline, plot=plot)
