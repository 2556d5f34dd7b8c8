"""`flakebot triage`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from flakebot.cli import options


def triage(
    tests: options.Tests = None,
    base: Annotated[
        str | None,
        typer.Option(
            metavar="REF", help="The commit to compare with. Default: the merge base with the default branch."
        ),
    ] = None,
    junit: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="Triage the failures in this report or log.")
    ] = None,
    python: options.Python = None,
    profile: options.ProfileName = "default",
    environment: options.EnvironmentName = None,
    budget: options.Budget = None,
    timeout: options.Timeout = None,
    jobs: options.Jobs = None,
    seed: options.Seed = None,
    as_json: options.AsJson = False,
    html: options.Html = None,
) -> None:
    """Say whether a failure is a regression or a flake, and why.

    With no test and no report, run the suite once and triage what fails.
    """
    from flakebot import api
    from flakebot.cli.running import finish, on_terminal

    with on_terminal() as terminal:
        results = api.triage(
            *tests or (),
            base=base,
            reports=junit or (),
            python=python,
            profile=profile,
            environment=environment,
            budget=budget,
            timeout=timeout,
            jobs=jobs,
            seed=seed,
            **terminal,
        )
    if not results and not terminal["stop"].is_set():
        print("No test failed.", file=sys.stderr)
    finish(results, terminal, as_json, html)
