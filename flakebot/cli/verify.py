"""`flakebot verify`."""

from typing import Annotated

import typer

from flakebot.cli import options
from flakebot.model.errors import UserError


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
    from flakebot.cli.local import Local

    if not tests:
        raise UserError("name the test that the change should fix")
    local = Local(tests, profile, python, environment)
    local.override(budget=budget, timeout=timeout, jobs=jobs, seed=seed)
    with local.engine(local.repository.commit(base)) as engine:
        # The change may have deleted the test.
        results = local.each_test(lambda names: engine.tests(names, on_base=True), engine.verify)
    local.finish(results, as_json, html)
