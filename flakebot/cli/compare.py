"""`flakebot compare`"""

from pathlib import Path
from typing import Annotated

import typer


def compare(
    a: Annotated[Path, typer.Argument(help="A trace, a training log, or a folder of logs.")],
    b: Annotated[Path, typer.Argument(help="The same, from another run.")],
    atol: Annotated[float, typer.Option(metavar="X", help="The absolute difference to allow.")] = 0.0,
    rtol: Annotated[float, typer.Option(metavar="X", help="The relative difference to allow on top.")] = 0.0,
    metric: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Compare only these metrics. Takes wildcards.")
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw both curves and their gap: PNG, SVG or PDF.")
    ] = None,
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write the report as a page.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Find the first and the worst mismatch between two traces or two training logs."""
    from flakebot.precision.compare import compare_paths
    from flakebot.precision.results import Tolerance
    from flakebot.render.divergence.json import comparison_json
    from flakebot.render.divergence.outline import of_comparison
    from flakebot.render.divergence.plot import check_plot, write_plot
    from flakebot.render.divergence.terminal import print_outline

    if plot:
        check_plot(plot)
    comparison, errors = compare_paths(a, b, Tolerance(atol, rtol), metric or ())
    outline = of_comparison(comparison, errors)
    if as_json:
        print(comparison_json(comparison, errors))
    else:
        print_outline(outline)
    if plot:
        write_plot(comparison, plot)
    if html:
        from flakebot.render.divergence.html import to_html
        from flakebot.render.html import write_page

        write_page(to_html(outline, comparison), html)
    raise typer.Exit(1 if comparison.first else 0)
