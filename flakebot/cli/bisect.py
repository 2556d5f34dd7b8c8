"""`flakebot bisect`."""

from typing import Annotated

import typer

from flakebot.cli import options


def bisect(
    test: Annotated[str, typer.Argument(metavar="TEST", help="Its id, as the runner prints it.")],
    good: Annotated[
        str | None,
        typer.Option(
            metavar="REF", help="A commit from before it began. Default: step back until one is found."
        ),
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
    """Name the commit that made a test flaky, or flakier."""
    from flakebot import api
    from flakebot.cli.running import finish, on_terminal

    with on_terminal() as terminal:
        result = api.bisect(
            test,
            good=good,
            python=python,
            profile=profile,
            environment=environment,
            budget=budget,
            timeout=timeout,
            jobs=jobs,
            seed=seed,
            **terminal,
        )
    finish([result], terminal, as_json, html)
