"""`flakebot fix`."""

from typing import Annotated

import typer

from flakebot.cli import options


def fix(
    test: Annotated[str, typer.Argument(help="The test's id.", metavar="TEST", show_default=False)],
    apply: Annotated[bool, typer.Option("--apply", help="Write the patch to your files.")] = False,
    base: Annotated[
        str | None,
        typer.Option(metavar="REF", help="The commit without your change. Default: the merge base."),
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
    """Write a small patch for a flaky test, and prove it."""
    from flakebot import api
    from flakebot.cli.running import finish, on_terminal

    with on_terminal() as terminal:
        result = api.fix(
            test,
            apply=apply,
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
    finish([result], terminal, as_json, html)
