"""`flakebot diverge`"""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from flakebot.cli import options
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
    python: options.Python = None,
    profile: options.ProfileName = "default",
    environment: options.EnvironmentName = None,
    budget: options.Budget = None,
    seed: options.Seed = None,
    plot: options.Plot = None,
    html: options.Html = None,
    as_json: options.AsJson = False,
) -> None:
    """Trace a test twice, and name the first operation whose result differs.

    Without --budget, the first pair may take an hour. The search and the explanation then get the profile's
    budget each.
    """
    from dataclasses import replace

    from flakebot.cli.running import INTERRUPTED, on_terminal
    from flakebot.diverge import diverge as experiment
    from flakebot.render.divergence.files import check_plot, write_files
    from flakebot.render.divergence.json import divergence_json
    from flakebot.render.divergence.outline import of_divergence
    from flakebot.render.divergence.terminal import print_outline
    from flakebot.workspaces.local import LocalProject

    check_plot(plot)
    if reference and level is not Level.OPERATION:
        raise UserError("--reference recomputes operations, so it needs --level operation")
    grace = 0 if budget else GRACE_SECONDS
    with on_terminal() as terminal:
        local = LocalProject.at(
            Path.cwd(), [test], profile, python, environment, terminal["say"], terminal["stop"]
        )
        local = local.overridden(budget=budget, seed=seed)
        settings = experiment.DivergeOptions(level, tuple(name or ()), reference, pairs, grace, local.profile)
        with local.copies(base and local.repository.commit(base)) as copies:
            result = experiment.diverge(
                copies.head,
                copies.base,
                local.tests[0],
                local.profile.budget or GRACE_SECONDS,
                settings,
                watch=terminal["watch"],
                stop=local.stop,
            )
    if base and not copies.base:
        same = f"Head is the same as `{base}`, so it was compared with itself."
        result = replace(result, notes=(same, *result.notes))
    sides = [side for side in (copies.head, copies.base) if side]
    flaws = [f"{flaw.missing} {flaw.remedy}" for side in sides for flaw in side.flaws]
    result = replace(result, notes=(*result.notes, *dict.fromkeys([*flaws, *copies.head.notes])))
    outline = of_divergence(result)
    if as_json:
        print(divergence_json(result))
    else:
        print_outline(outline)
    write_files(outline, result.comparison, plot, html)
    raise typer.Exit(INTERRUPTED if result.interrupted else int(outline.differs))
