"""`flakebot diverge`"""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from flakebot.model.errors import UserError

# With no --budget, a slow test still gets its one pair.
GRACE_SECONDS = 3600.0


class Level(StrEnum):
    FUNCTION = "function"
    MODULE = "module"
    OPERATION = "operation"


class Reference(StrEnum):
    FP32 = "fp32"
    FP64 = "fp64"


def diverge(
    test: Annotated[str, typer.Argument(help="A pytest id, such as tests/test_train.py::test_repeats.")],
    base: Annotated[
        str | None, typer.Option(metavar="REF", help="Compare head with this commit, not with itself.")
    ] = None,
    level: Annotated[
        Level, typer.Option(case_sensitive=False, help="How finely to trace.")
    ] = Level.OPERATION,
    name: Annotated[
        list[str] | None,
        typer.Option(metavar="PATTERN", help="Trace only these modules, operations or functions."),
    ] = None,
    reference: Annotated[
        Reference | None,
        typer.Option(case_sensitive=False, help="Rank operations by their error against this precision."),
    ] = None,
    pairs: Annotated[int, typer.Option(min=1, metavar="N", help="Stop once so many pairs agree.")] = 300,
    budget: Annotated[float | None, typer.Option(metavar="SECONDS", help="Wall-clock time.")] = None,
    python: Annotated[str | None, typer.Option(metavar="PATH", help="The tests' interpreter.")] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw both curves and their gap: PNG, SVG or PDF.")
    ] = None,
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write the report as a page.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Trace a test twice, and name the first operation whose result differs."""
    from dataclasses import replace

    from flakebot.precision import diverge as experiment
    from flakebot.render.divergence.json import divergence_json
    from flakebot.render.divergence.outline import of_divergence
    from flakebot.render.divergence.plot import check_plot, write_plot
    from flakebot.render.divergence.terminal import print_outline
    from flakebot.runners.protocol import Checkout
    from flakebot.soak.checkouts import Repository, find_python, snapshots

    if plot:
        check_plot(plot)
    if reference and level is not Level.OPERATION:
        raise UserError("--reference recomputes operations, so it needs --level operation")
    here = Path.cwd()
    repository = Repository(here)
    like = Checkout(here, here, root=str(here.relative_to(repository.top)), python=find_python(python, here))
    options = experiment.DivergeOptions(
        level, tuple(name or ()), reference, pairs, 0 if budget else GRACE_SECONDS
    )
    with snapshots(repository, base and repository.commit(base), like) as trees:
        result = experiment.diverge(trees.head, trees.base, test, budget or 60, options)
    if base and not trees.base:
        result = replace(
            result, notes=(f"Head is the same as `{base}`, so it was compared with itself.", *result.notes)
        )
    outline = of_divergence(result)
    if as_json:
        print(divergence_json(result))
    else:
        print_outline(outline)
    if plot:
        write_plot(result.comparison, plot)
    if html:
        from flakebot.render.divergence.html import to_html
        from flakebot.render.html import write_page

        write_page(to_html(outline, result.comparison), html)
    raise typer.Exit(1 if result.first else 0)
