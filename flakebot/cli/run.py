"""`flakebot run`."""

from pathlib import Path
from typing import Annotated

import typer

from flakebot.cli import options


def run(
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...", help="Your own test command.")],
    base: Annotated[
        str | None,
        typer.Option(metavar="REF", help="The commit to compare with. Default: from CI's variables."),
    ] = None,
    budget: options.Budget = None,
    time_limit: Annotated[
        float,
        typer.Option(metavar="SECONDS", min=0.1, max=604_800, help="Wall-clock time for all the triage."),
    ] = 600,
    timeout: options.Timeout = None,
    seed: options.Seed = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE", dir_okay=False, help="Write the answer as JSON.")
    ] = None,
    junit: Annotated[
        Path | None,
        typer.Option(metavar="FILE", dir_okay=False, help="Write a JUnit file with flakes marked as such."),
    ] = None,
) -> None:
    """Run your tests in CI, and pass if all that failed is shown not to be the change's fault."""
    from flakebot.step import run as step

    raise typer.Exit(
        step.run(command, step.StepOptions(base, budget, timeout, seed, time_limit, report, junit))
    )
