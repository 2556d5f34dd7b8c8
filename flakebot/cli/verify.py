"""`flakebot verify`."""

from typing import Annotated

import typer

from flakebot.cli import options


def verify(
    base: Annotated[str, typer.Option(metavar="REF", help="The commit from before the fix.")],
    tests: options.Tests = None,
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
    """Prove that a change fixes a flaky test, or say that it does not."""
    from flakebot import api
    from flakebot.cli.running import finish, on_terminal

    with on_terminal() as terminal:
        results = api.verify(
            *tests or (),
            base=base,
            python=python,
            profile=profile,
            environment=environment,
            budget=budget,
            timeout=timeout,
            jobs=jobs,
            seed=seed,
            **terminal,
        )
    finish(results, terminal, as_json, html)
