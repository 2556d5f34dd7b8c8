"""`flakebot compare`"""

from pathlib import Path
from typing import Annotated

import typer

from flakebot.cli import options


def compare(
    a: Annotated[Path, typer.Argument(help="A trace, a training log, or a folder of logs.")],
    b: Annotated[Path, typer.Argument(help="The same, from another run.")],
    atol: Annotated[float, typer.Option(metavar="X", help="The absolute difference to allow.")] = 0.0,
    rtol: Annotated[float, typer.Option(metavar="X", help="The relative difference to allow on top.")] = 0.0,
    metric: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Compare only these metrics. Takes wildcards.")
    ] = None,
    plot: options.Plot = None,
    html: options.Html = None,
    as_json: options.AsJson = False,
) -> None:
    """Find the first and the worst mismatch between two traces or two training logs."""
    from flakebot.diverge.compare import compare_paths
    from flakebot.diverge.results import Tolerance
    from flakebot.render.divergence.files import check_plot, write_files
    from flakebot.render.divergence.json import comparison_json
    from flakebot.render.divergence.outline import of_comparison
    from flakebot.render.divergence.terminal import print_outline

    check_plot(plot)
    comparison, errors = compare_paths(a, b, Tolerance(atol, rtol), metric or ())
    outline = of_comparison(comparison, errors)
    if as_json:
        print(comparison_json(comparison, errors))
    else:
        print_outline(outline)
    write_files(outline, comparison, plot, html)
    raise typer.Exit(int(outline.differs))
